"""Data sets that list their images and the objects in each: an index.jsonl, loose or in an archive, and COCO."""

import json
import math
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from siamfcpp_ros.datasets.boxes import SMALLEST_IN_PIXELS
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError

INDEX = "index.jsonl"
COCO_LABELS = "annotations/instances_train*.json"
ARCHIVE = ".tar.gz"


@dataclass(frozen=True, eq=False, slots=True)
class Sighting:
    """One object in one image."""

    image: Path | bytes  # a file, or its content where it came out of an archive or a video
    box: tuple[float, ...]  # x, y, width, height
    frame: int = 0
    category: str = ""
    outline: np.ndarray | None = None
    video: str = ""  # empty for a still image

    @property
    def centre(self) -> np.ndarray:
        return np.array(self.box[:2]) + np.array(self.box[2:]) / 2


Track = list[Sighting]


def is_indexed(path: Path) -> bool:
    return path.name.endswith(ARCHIVE) or (path / INDEX).is_file() or any(path.glob(COCO_LABELS))


def read_indexed(path: Path) -> tuple[list[Track], list[Clip]]:
    """Every object's track, and a clip for each that a video shows more than once."""
    try:
        if path.name.endswith(ARCHIVE):
            tracks, clips = _archive(path)
        elif (path / INDEX).is_file():
            tracks, clips = _index(path, (path / INDEX).read_bytes(), path.joinpath)
        else:
            tracks, clips = list(_coco(max(path.glob(COCO_LABELS)), path)), []
        sides = [min(width, height) for track in tracks for _, _, width, height in (each.box for each in track)]
        if sides and 0 < max(sides) < SMALLEST_IN_PIXELS:
            raise ValueError("its boxes look normalised: give them in pixels")
    except (KeyError, TypeError, ValueError, OSError, EOFError, tarfile.TarError) as error:
        raise UserError(f"cannot read the data in {path}: {_cause(error)}") from error
    return tracks, clips


def _archive(path: Path) -> tuple[list[Track], list[Clip]]:
    with tarfile.open(path) as archive:
        files = {PurePosixPath(each.name): stream.read() for each in archive if (stream := archive.extractfile(each))}
    index = next((name for name in files if name.name == INDEX), None)
    return _index(path, files[index], lambda name: files[index.parent / name]) if index else ([], [])


def _index(path: Path, index: bytes, locate: Callable[[str], Path | bytes]) -> tuple[list[Track], list[Clip]]:
    tracks: dict[Any, Track] = defaultdict(list)
    videos: dict[str, dict[int, Path | bytes]] = defaultdict(dict)
    for number, line in enumerate(index.decode("utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            if not isinstance(entry, dict):
                raise ValueError("each line must be one image's {...}")
            image, frame = locate(entry["file"]), entry.get("frame") or 0
            video = "" if entry.get("video") is None else str(entry["video"])
            if not isinstance(frame, int | float) or frame % 1:
                raise ValueError(f"the frame {frame!r} is not a whole number")
            videos[video][int(frame)] = image
            for place, each in enumerate(entry["objects"]):
                box, category = _box(each["box"]), each.get("class") or ""
                outline = np.array(each["polygon"], np.float32) if len(each.get("polygon") or ()) > 2 else None
                key = (video, each["track"]) if video else (entry["file"], place)
                tracks[key].append(Sighting(image, box, int(frame), category, outline, video))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{INDEX}, line {number}: {_cause(error)}") from error
    for track in tracks.values():
        track.sort(key=lambda each: each.frame)
    clips = [
        _clip(f"{video}-{key}".replace("/", "_"), track, videos[video].items(), path)
        for (video, key), track in tracks.items()
        if track[0].frame < track[-1].frame
    ]
    return list(tracks.values()), clips


def _box(values: Any) -> tuple[float, ...]:
    if not (isinstance(values, list) and len(values) == 4 and all(isinstance(each, int | float) for each in values)):
        raise ValueError(f"the box {json.dumps(values):.80} is not four numbers: x, y, width and height")
    return tuple(values)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg} at character {error.pos + 1})"
    return f"{error.args[0]} is missing" if isinstance(error, KeyError) else str(error)


def _clip(name: str, track: Track, video: Iterable[tuple[int, Path | bytes]], path: Path) -> Clip:
    """From the object's first frame to its last. It is absent from those between that do not list it."""
    boxes = {each.frame: each.box for each in track if min(each.box[2:]) > 0 and math.isfinite(sum(each.box))}
    images = sorted(each for each in video if track[0].frame <= each[0] <= track[-1].frame)
    truth = np.array([boxes.get(number, [np.nan] * 4) for number, _ in images], float)
    return Clip(name, truth, path, images=tuple(images), video=track[0].video, category=track[0].category)


def _coco(labels: Path, root: Path) -> Iterator[Track]:
    content, images = json.loads(labels.read_bytes()), root / labels.stem.removeprefix("instances_")
    files = {each["id"]: images / each["file_name"] for each in content["images"]}
    categories = {each["id"]: each["name"] for each in content["categories"]}
    for each in content["annotations"]:
        if not each.get("iscrowd"):
            pieces = each.get("segmentation", [])
            outline = np.array(pieces[0], np.float32).reshape(-1, 2) if len(pieces) == 1 else None
            yield [Sighting(files[each["image_id"]], _box(each["bbox"]), 0, categories[each["category_id"]], outline)]
