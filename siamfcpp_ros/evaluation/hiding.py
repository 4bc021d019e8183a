"""The hidden-target trial: the target of real footage is covered for a while, and all else stays in view."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np

from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.evaluation.metrics import present
from siamfcpp_ros.imaging.frame import BgrFrame, Frame

SEEN, HIDDEN, BACK = 20, 45, 35  # frames
LENGTH = SEEN + HIDDEN + BACK
MOST_TRIALS = 3  # from one sequence
# A label is seldom exact, so the cover is wider: by this share of the box's longer side, and these pixels at least.
MARGIN, LEAST_MARGIN = 0.2, 4
INPAINTING_RADIUS = 3

Played = Iterable[tuple[float, Frame]]  # stamps and frames
Region = tuple[slice, slice]  # rows and columns
Cover = Callable[[np.ndarray, Region], None]


def inpainting(picture: np.ndarray, region: Region) -> None:
    """Smears the surroundings inward."""
    mask = np.zeros(picture.shape[:2], np.uint8)
    mask[region] = 255
    rim = 3 * INPAINTING_RADIUS
    rows, columns = (slice(max(each.start - rim, 0), each.stop + rim) for each in region)
    picture[rows, columns] = cv2.inpaint(
        picture[rows, columns], mask[rows, columns], INPAINTING_RADIUS, cv2.INPAINT_TELEA
    )


def scenery(picture: np.ndarray, region: Region) -> None:
    """Pastes a patch from the largest part of the picture that lies beside the region."""
    rows, columns = region
    height, width = picture[region].shape[:2]
    sides = picture[: rows.start], picture[rows.stop :], picture[:, : columns.start], picture[:, columns.stop :]
    patch = max(sides, key=np.size)[:height, :width]
    picture[region] = cv2.resize(patch, (width, height)) if patch.size else 128


COVERS: dict[str, Cover] = {"inpainting": inpainting, "scenery": scenery}


def trial_parts(clip: Clip) -> list[Clip]:
    """The clip's first stretches that are labelled throughout, and show the target before and after it is hidden."""
    starts = range(0, len(clip.truth) - LENGTH + 1, LENGTH)[:MOST_TRIALS]
    parts = [clip.part(start, start + LENGTH) for start in starts]
    shown = np.r_[:SEEN, LENGTH - BACK : LENGTH]
    return [part for part in parts if len(part.scored_rows) == LENGTH and present(part.truth[shown]).all()]


def hide(played: Played, part: Clip, cover: Cover) -> tuple[Played, Clip]:
    """The part's stamps and frames with the target hidden, and the part with the truth that then holds."""
    hidden = np.isin(np.arange(LENGTH), range(SEEN, SEEN + HIDDEN))
    covered = (
        (stamp, _covered(frame, box, cover) if paint else frame)
        for (stamp, frame), box, paint in zip(played, part.truth, hidden & present(part.truth), strict=False)
    )
    return covered, replace(part, truth=np.where(hidden[:, None], np.nan, part.truth))


def _covered(frame: Frame, box: np.ndarray, cover: Cover) -> Frame:
    picture, margin = frame.bgr().copy(), max(MARGIN * box[2:].max(), LEAST_MARGIN)
    corners = np.clip([box[:2] - margin, box[:2] + box[2:] + margin], 0, (frame.width, frame.height))
    (left, top), (right, bottom) = corners.astype(int).tolist()
    if right > left and bottom > top:
        cover(picture, (slice(top, bottom), slice(left, right)))
    return BgrFrame(picture)
