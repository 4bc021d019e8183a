"""Training data: any data set, as tracks of boxed objects."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.datasets.discovery import label_files, open_dataset
from siamfcpp_ros.datasets.indexed import ARCHIVE, Sighting, Track, is_indexed, read_indexed
from siamfcpp_ros.datasets.layouts import benchmark_subsets, found, lasot
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import ImageFiles
from siamfcpp_ros.tracking.matcher import context_side

SMALLEST_SIDE = 4
# A video cannot be read at random, so some of its frames are kept in memory, cut down to the object's surroundings.
MOST_KEPT_FRAMES, MOST_KEPT_OF_A_CLIP = 60_000, 600
# In context sides, the size of a template's crop: as far as a search crop can reach, and as fine as it can resolve.
KEPT_REACH, KEPT_PIXELS = 3, 200


@dataclass(frozen=True)
class Dataset:
    name: str
    tracks: list[Track]  # an object in a still image is a track of length one
    clips: list[Clip] = field(default_factory=list)  # its videos, as `eval` would read them


def find_datasets(paths: Iterable[Path]) -> list[Dataset]:
    """Each path is a data set, or a folder of them."""
    datasets: list[Dataset] = []
    for path in paths:
        read = [dataset for each in _members(path) if (dataset := _read(each)).tracks]
        if not read:
            raise UserError(
                f"{path} holds no training data: expected labelled sequences as for `eval`, COCO, or images with an "
                "index.jsonl (docs/datasets.md shows each layout)"
            )
        datasets += read
    return datasets


def _members(path: Path) -> list[Path]:
    if path.is_file() or is_indexed(path):
        return [path]
    children = sorted(found(path, "*"))
    if not any(map(is_indexed, children)) and benchmark_subsets(path):
        return [path]
    if any(is_indexed(child) or benchmark_subsets(child) for child in children):
        return [each for each in children if is_indexed(each) or benchmark_subsets(each) or label_files(each)]
    return [path] if label_files(path) else []


def _read(path: Path) -> Dataset:
    if is_indexed(path):
        tracks, clips = read_indexed(path)
    else:
        public = bool(benchmark_subsets(path))
        clips = _training_clips(path) if public else open_dataset(path).clips
        most = int(np.clip(MOST_KEPT_FRAMES // max(len(clips), 1), 2, MOST_KEPT_OF_A_CLIP))
        progress = tqdm(clips, desc=f"reading {path.name}", unit=" sequences", delay=2, leave=False)
        tracks = [_track(clip, most, public) for clip in progress]
    tracks = [usable for track in tracks if (usable := [each for each in track if _is_usable(each.box)])]
    return Dataset(path.resolve().name.removesuffix(ARCHIVE), tracks, clips)


def _is_usable(box: tuple[float, ...]) -> bool:
    x, y, width, height = box
    return bool(np.isfinite(x + y + width + height)) and min(width, height) >= SMALLEST_SIDE


def _training_clips(path: Path) -> list[Clip]:
    """A benchmark's training split, where it has one."""
    if lasot(path) and not (path / "training_set.txt").is_file():
        raise UserError(f"{path} lacks training_set.txt: without LaSOT's list, its test sequences would be trained on")
    subsets = benchmark_subsets(path)
    names = [name for name in subsets if name.lower().startswith("train")] or list(subsets)[:1]
    clips = [clip for name in names for clip in subsets[name]()]
    if any(clip.withheld for clip in clips):
        raise UserError(f"{path} is a test set, of which only the first boxes are public")
    return clips


def _track(clip: Clip, most: int, public: bool) -> Track:
    """A benchmark's images stay on disk. Other footage is decoded as for tracking, which stretches a thermal image."""
    source, shown = clip.open(), np.flatnonzero(~np.isnan(clip.truth[:, 0])).tolist()
    if public and isinstance(source, ImageFiles):
        seen = [(row, source.paths[row], tuple(clip.truth[row].tolist())) for row in shown]
    else:
        wanted, seen, count = set(shown[:: -(-len(shown) // most) or 1]), [], 0
        for count, (_, frame) in enumerate(source, 1):
            if count - 1 in wanted and (kept := _surroundings(frame.bgr(), clip.truth[count - 1])):
                seen.append((count - 1, *kept))  # type: ignore[arg-type]
        clip.check_length(count)
    numbers, video = clip.frame_numbers, clip.video or clip.name
    return [Sighting(image, box, numbers[row], clip.category, video=video) for row, image, box in seen]


def _surroundings(picture: np.ndarray, box: np.ndarray) -> tuple[bytes, tuple[float, ...]] | None:
    """As a JPEG, with the box in it. None if the box's centre is not in the picture."""
    side, centre = context_side(*box[2:]), box[:2] + box[2:] / 2
    if (centre < 0).any() or (centre >= picture.shape[1::-1]).any():
        return None
    (left, top), (right, bottom) = np.ceil([centre - KEPT_REACH * side, centre + KEPT_REACH * side]).clip(0).astype(int)
    part, scale = picture[top:bottom, left:right], min(KEPT_PIXELS / side, 1)
    part = cv2.resize(part, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    content = cv2.imencode(".jpg", part, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
    return content, tuple(((box - (left, top, 0, 0)) * scale).tolist())
