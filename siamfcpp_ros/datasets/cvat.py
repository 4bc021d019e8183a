"""CVAT's two XML exports: "CVAT for video", of tracks, and "CVAT for images", of single shapes."""

import itertools
import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from siamfcpp_ros.datasets.boxes import upright_bounds
from siamfcpp_ros.datasets.labels import Labels, check_frame_range, check_spans
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX
from siamfcpp_ros.sources import natural_key

SHAPES = ("box", "polygon")
EXPORT_AS = 'Export it as "CVAT for video", "CVAT for images" or "MOT"'

log = logging.getLogger(__name__)


def cvat_objects(path: Path, content: bytes, join: bool) -> dict[str, Labels]:
    """By track id. With `join`, tracks of one label that never meet are one object, which left and came back."""
    try:
        root = fromstring(content)
        if root.tag != "annotations":
            raise ValueError(f"it begins with <{root.tag}>")
        if len(root.findall("meta//tasks/task")) > 1:
            raise UserError(f"{path} holds a project of several videos: export the one task")
        objects = _images(path, root) if root.find("image") is not None else _tracks(path, root, join)
    except UserError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(f'{path} is not a "CVAT for video" or "CVAT for images" export: {error}') from error
    if not objects:
        raise UserError(f"{path} has no such track or shape as can be read: label with boxes or polygons")
    return objects


def _tracks(path: Path, root: Element, join: bool) -> dict[str, Labels]:
    numbers = [int(shape.attrib["frame"]) for shape in root.iterfind("track/*[@frame]") if not _is_outside(shape)]
    if not numbers:
        return {}
    first = int(root.findtext("meta//start_frame") or 0)
    last = int(root.findtext("meta//stop_frame") or max(numbers))
    check_frame_range(path, min(first, *numbers), max(last, *numbers))
    keyed = ([int(shape.attrib["frame"]) for shape in track.iterfind("*[@frame]")] for track in root.findall("track"))
    check_spans(path, (np.clip(each, first, last) for each in keyed))
    step = re.search(r"step\s*=\s*(\d+)", root.findtext("meta//frame_filter") or "")
    frames = range(first, last + 1, int(step[1]) if step else 1)
    width, height = (int(root.findtext(f"meta//original_size/{side}") or 0) for side in ("width", "height"))
    tracks = {
        track.attrib["id"]: (track.get("label", ""), boxes)
        for track in root.findall("track")
        if (boxes := _track_boxes(track, frames))
    }
    # Single shapes are exported as tracks of one frame each, and say nothing about the frames between them.
    loose = all(len(boxes) == 1 for _, boxes in tracks.values())
    joined = {number: box for _, boxes in tracks.values() for number, box in boxes.items()}
    labels = {label for label, _ in tracks.values()}
    if join and len(labels) == 1 and len(joined) == sum(len(boxes) for _, boxes in tracks.values()):
        tracks = {next(iter(tracks)): (labels.pop(), joined)}
    labelled, size = np.union1d(frames, list(joined)).astype(int), (width, height) if width and height else None
    return {
        key: Labels(np.sort([*boxes]) if loose else labelled, *_arrays(boxes), size=size, category=label)
        for key, (label, boxes) in tracks.items()
    }


def _arrays(boxes: dict[int, Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    return np.array([*boxes]), np.array([*boxes.values()], float)


def _track_boxes(track: Element, frames: range) -> dict[int, Sequence[float]]:
    """Where a file keeps only key frames, the box moves evenly between them, as it does in CVAT."""
    shapes = sorted((each for each in track if each.tag in SHAPES), key=lambda each: int(each.attrib["frame"]))
    boxes: dict[int, Sequence[float]] = {}
    for shape, following in itertools.zip_longest(shapes, shapes[1:]):
        if _is_outside(shape):
            continue
        number, box = int(shape.attrib["frame"]), _box(shape)
        if number in boxes:
            raise ValueError(f"track {track.get('id')} has two boxes on frame {number}")
        boxes[number] = box
        end = number if following is None else int(following.attrib["frame"])
        for between in range(number + frames.step, min(end, frames.stop), frames.step):
            boxes[between] = (box + (np.array(_box(following)) - box) * (between - number) / (end - number)).tolist()
    return boxes


def _images(path: Path, root: Element) -> dict[str, Labels]:
    """An object for each label, numbered in the order in which they appear."""
    images = sorted(root.findall("image"), key=lambda image: natural_key(image.attrib["name"]))
    # A video's frames are named by their number. Images of other names must be all the footage, in its order.
    named = [re.fullmatch(r"frame_(\d+)(\.\w+)?", image.attrib["name"]) for image in images]
    of_video = all(name and int(name[1]) == int(image.attrib["id"]) for name, image in zip(named, images, strict=True))
    found: dict[str, dict[int, Sequence[float]]] = defaultdict(dict)
    for place, image in enumerate(images):
        number = int(image.attrib["id"]) if of_video else place
        for shape in image:
            if shape.tag in SHAPES and not _is_outside(shape):
                if number in (boxes := found[shape.get("label", "")]):
                    raise UserError(
                        f"{path} has several boxes labelled {shape.get('label')!r} on {image.get('name')}, and no "
                        'tracks to tell them apart. Export it as "CVAT for video"'
                    )
                boxes[number] = _box(shape)
    if empty := len(images) - len({number for boxes in found.values() for number in boxes}):
        log.info("%s: %d images have no box, and count as not labelled rather than as absent", path, empty)
    sizes = {(int(image.get("width", 0)), int(image.get("height", 0))) for image in images}
    size = sizes.pop() if len(sizes) == 1 and all(min(sizes)) else None
    for boxes in found.values():
        check_frame_range(path, min(boxes), max(boxes))
    return {
        str(key): Labels(np.array([*boxes]), *_arrays(boxes), None if of_video else len(images), size, label)
        for key, (label, boxes) in enumerate(found.items())
    }


def _is_outside(shape: Element) -> bool:
    return shape.get("outside") == "1"


def _box(shape: Element) -> list[float]:
    """The upright bounds. CVAT turns a box about its centre, in degrees."""
    if shape.tag == "polygon":
        points = [point.split(",") for point in shape.attrib["points"].split(";")]
        box = upright_bounds(np.array(points, float)).tolist()
    else:
        left, top, right, bottom = (float(shape.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
        angle = math.radians(float(shape.get("rotation", 0)))
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        width, height = (right - left) * cos + (bottom - top) * sin, (right - left) * sin + (bottom - top) * cos
        box = [(left + right - width) / 2, (top + bottom - height) / 2, width, height]
    if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) < 0:
        raise ValueError(f"a {shape.tag} has the bounds {box}")
    return box if min(box[2:]) > 0 else list(NO_BOX)
