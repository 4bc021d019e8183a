"""Tells which layout a folder has, and reads it. One's own footage, like MOT's, has a folder for each sequence."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from siamfcpp_ros.datasets.boxes import check_fit, may_be_corners
from siamfcpp_ros.datasets.boxfiles import frame_numbers, open_labels, row_boxes
from siamfcpp_ros.datasets.indexed import ARCHIVE, is_indexed, read_indexed
from siamfcpp_ros.datasets.labels import Labels, label_scale, listed, only_object
from siamfcpp_ros.datasets.layouts import Subsets, any_case, benchmark_subsets, found
from siamfcpp_ros.datasets.sequence import Clip, ClipSet
from siamfcpp_ros.datasets.tables import Table
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import Source, list_images

VIDEO_SUFFIXES = {".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v", ".ts"}
IMAGE_FOLDERS = ("img", "color")
OTHER_IMAGE_FOLDERS = ("img1", "images")  # as MOT and CVAT name them; a video beside one comes first
PLAIN_LABELS = "groundtruth.txt"
OTHER_LABELS = ("groundtruth.csv", "groundtruth.xml", "groundtruth.zip", "annotations.xml", "gt/gt.txt")
UNLABELLED = np.empty((0, 4))


def open_dataset(
    path: str | Path, subset: str | None = None, fps: float | None = None, object_id: int | None = None
) -> ClipSet:
    """`path` may also be only ground truth: a file, or a folder of them. `fps` overrides the data set's rate."""
    root = Path(path).expanduser().absolute()
    root = root.resolve() if ".." in root.parts else root
    if not root.exists():
        raise UserError(f"{path} does not exist")
    subsets = _subsets(root, object_id)
    if not subsets:
        raise UserError(
            f"{path} is not a data set: expected NAME/groundtruth.txt beside a video or img/, an index.jsonl, or the "
            "folder of MOT, OTB, UAV123, DTB70, UAVDT (with its toolkit's anno/), VisDrone-SOT, LaSOT, "
            "GOT-10k or TrackingNet"
        )
    chosen = [name for name in subsets if subset is None or _plain(name) == _plain(subset)]
    if not chosen:
        raise UserError(f"{path} has no subset {subset!r}: it has {', '.join(subsets)}")
    dataset = subsets[chosen[0]]()
    if not dataset.clips:
        raise UserError(f"{path} holds no ground truth for {dataset.name}")
    if twice := [name for name, count in Counter(clip.name.lower() for clip in dataset).items() if count > 1]:
        raise UserError(f"{path} has more than one sequence named {listed(twice)}: choose one of its folders")
    return dataset if fps is None else replace(dataset, clips=[replace(clip, fps=fps) for clip in dataset])


def _subsets(root: Path, chosen: int | None) -> Subsets:
    # Archives often unpack into one more folder.
    inside = [folder for folder in found(root, "*") if folder.is_dir()]
    if subsets := benchmark_subsets(root) or (len(inside) == 1 and benchmark_subsets(inside[0])):
        return subsets
    name = root.name.removesuffix(ARCHIVE)
    if label_files(root):
        clips = list(_own_sequences(root, chosen))
    elif is_indexed(root):
        if not (clips := read_indexed(root)[1]):
            raise UserError(f"{root} holds only still images, which can be trained on but not tracked")
    elif root.is_file():
        clips = _lone_file(root, chosen)
        name = clips[0].name
    elif files := found(root, any_case("*.txt")):  # truth without footage
        clips = [c for file in files for c in labelled_clips(Clip(file.stem, UNLABELLED), file, chosen, True)]
    else:
        return {}
    return {name: lambda: ClipSet(name, clips)}


def _plain(name: str) -> str:
    return name.lower().replace("@", "_").replace("-", "_")


def label_files(root: Path) -> dict[Path, list[Path]]:
    """By the sequence's folder, which is `root` or [GROUP/]NAME in it."""

    def at(*depths: str) -> dict[Path, list[Path]]:
        files: dict[Path, list[Path]] = {}
        for depth, name in itertools.product(depths, (PLAIN_LABELS, *OTHER_LABELS)):
            for file in found(root, depth + any_case(name)):
                files.setdefault(file.parents[name.count("/")], []).append(file)
        return files

    return at("") if found(root, any_case(PLAIN_LABELS)) else at("*/", "*/*/") or at("")


def _own_sequences(root: Path, chosen: int | None) -> Iterator[Clip]:
    """Each has its labels beside a video or images. Groups count as attributes. `chosen` is an object's id."""
    for folder, (file, *others) in label_files(root).items():
        if others and file.name.lower() != PLAIN_LABELS:
            raise UserError(f"{folder} holds both {file.name} and {others[0].name}: keep one file of labels")
        groups = folder.relative_to(root).parts[:-1]
        whole = Clip(folder.name, UNLABELLED, _footage_in(folder), _stated_rate(folder), attributes=groups)
        yield from labelled_clips(whole, file, chosen, several=True)


def _lone_file(file: Path, chosen: int | None) -> list[Clip]:
    """A file of labels, with the footage beside it if that has a customary name."""
    folder = file.parents[1] if (file.parent.name, file.name) == ("gt", "gt.txt") else file.parent
    customary = file.stem.lower().startswith("groundtruth") or file.name == "annotations.xml" or folder != file.parent
    name = folder.name if customary else file.stem
    return labelled_clips(Clip(name, UNLABELLED, _footage_in(folder, alone=False), _stated_rate(folder)), file, chosen)


def labelled_clips(whole: Clip, file: Path, chosen: int | None = None, several: bool = False) -> list[Clip]:
    """`whole` with the labels in `file`. With `several`, each of its objects makes a clip, named NAME-ID."""
    opened = open_labels(file, join=chosen is None)
    whole = replace(whole, labels=file, span=None, labelled=None, numbers=None)
    if isinstance(opened, Table):
        clip = replace(whole, truth=row_boxes(opened), numbers=frame_numbers(opened))
        size = None
        if clip.footage and may_be_corners(opened):
            with contextlib.suppress(UserError):  # scoring needs no frames, and tracking reports their faults itself
                size = _picture_size(_all_frames(whole))
        if size:
            check_fit(opened, size)
        return [clip]
    if chosen is not None or not several or len(opened) == 1:
        return [_clip(whole, file, only_object(file, opened, chosen), to_the_end=True)]
    return [
        _clip(replace(whole, name=f"{whole.name}-{key}", video=whole.name), file, labels, to_the_end=False)
        for key, labels in opened.items()
        if len(labels.shown)
    ]


def _clip(whole: Clip, file: Path, labels: Labels, to_the_end: bool) -> Clip:
    """From the object's first box, where the tracker is started."""
    if not len(shown := labels.shown):
        raise UserError(f"{file} never shows the target")
    span = range(shown.min(), (labels.frames if to_the_end else shown).max() + 1)
    within = (labels.frames >= span.start) & (labels.frames < span.stop)
    rows, truth = labels.frames[within] - span.start, labels.boxes_on(np.arange(span.start, span.stop))
    counted = None
    if whole.footage and (labels.size or labels.length or whole.footage.is_file()):
        source = _all_frames(whole)
        if labels.length not in (None, source.length):
            raise UserError(f"{file} labels {labels.length} images, but {whole.footage} has {source.length} frames")
        if labels.size:
            truth *= label_scale(file, labels.size, _picture_size(source))
        counted = source.length if source.length == labels.frames[-1] + 1 else None
    labelled = rows if len(rows) < len(span) else None
    return replace(whole, truth=truth, span=span, labelled=labelled, category=labels.category, counted=counted)


def _all_frames(clip: Clip) -> Source:
    return replace(clip, withheld=True, start=None).open()


def _picture_size(source: Source) -> tuple[int, int]:
    _, frame = next(iter(source))
    return frame.width, frame.height


def _footage_in(folder: Path, alone: bool = True) -> Path | None:
    """Unless the sequence is `alone` in its folder, only a customary name shows that footage belongs to it."""
    videos = [file for file in found(folder, "*") if file.suffix.lower() in VIDEO_SUFFIXES]
    names = IMAGE_FOLDERS if videos else IMAGE_FOLDERS + OTHER_IMAGE_FOLDERS
    customary = [path for name in names for path in found(folder, any_case(name)) if path.is_dir()]
    customary += [video for video in videos if video.stem.lower() == "video"]
    if customary or not alone:
        return customary[0] if customary else None
    if len(videos) > 1:
        raise UserError(f"{folder} holds several videos: name the sequence's one video{videos[0].suffix}")
    return videos[0] if videos else folder if list_images(folder) else None


def _stated_rate(folder: Path) -> float | None:
    """From MOT's seqinfo.ini."""
    info = folder / "seqinfo.ini"
    rate = re.search(rb"(?i)frameRate *= *(\d+(\.\d+)?)", info.read_bytes()) if info.is_file() else None
    return float(rate[1]) or None if rate else None
