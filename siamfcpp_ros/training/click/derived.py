"""Targets that the data sets do not label as such: heads, since a click on a face means the face, and walkers."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from siamfcpp_ros.datasets.objects import Dataset, Sighting

PEOPLE = "person", "pedestrian"
WALKER_HEIGHT = 2.1  # in widths
SMALLEST_HEAD = 15
# In head widths.
WIDEST_NECK = 0.88
NARROWEST_SHOULDERS = 1.6
NECK_DEPTHS = 0.9, 1.6
JAW = 1.05  # the chin hangs a little below the outline's narrowest row


def with_derived(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Adds the data sets `heads` and `walkers`, if the outlines show any."""
    firsts = [track[0] for dataset in datasets for track in dataset.tracks]
    heads = [[head] for each in firsts if (head := head_of(each))]
    walkers = [[replace(each, category="walker")] for each in firsts if _is_walker(each)]
    return [*datasets, *(Dataset(name, tracks) for name, tracks in (("heads", heads), ("walkers", walkers)) if tracks)]


def _is_walker(whole: Sighting) -> bool:
    """Most people in photographs sit, or are cut off. From the air they are seen whole."""
    return whole.outline is not None and whole.category in PEOPLE and whole.box[3] > WALKER_HEIGHT * whole.box[2]


def head_of(whole: Sighting) -> Sighting | None:
    """The bulge at the top of the outline, if a neck and then shoulders lie under it."""
    if whole.outline is None:
        return None
    corner = whole.outline.min(axis=0)
    points = np.round(whole.outline - corner).astype(np.int32)
    mask = np.zeros(points.max(axis=0)[::-1] + 1, np.uint8)
    cv2.fillPoly(mask, [points], (1,))
    lefts, rights = mask.argmax(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1)
    widths = rights - lefts
    above, rows = np.maximum.accumulate(widths), np.arange(len(widths))
    shoulders = widths[np.minimum(rows + above * 2 // 3, len(rows) - 1)]
    necks = np.flatnonzero(
        (above >= SMALLEST_HEAD)
        & (widths <= WIDEST_NECK * above)
        & (shoulders >= NARROWEST_SHOULDERS * above)
        & (rows >= NECK_DEPTHS[0] * above)
        & (rows <= NECK_DEPTHS[1] * above)
    )
    if not len(necks):
        return None
    neck = necks[widths[necks].argmin()]
    left, right = lefts[:neck].min(), rights[:neck].max()
    return replace(whole, box=(corner[0] + left, corner[1], float(right - left), JAW * neck), outline=None)
