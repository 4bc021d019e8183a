"""The public benchmarks' folders, as they are downloaded.

A layout looks at a folder and offers the subsets that it finds there, the default first, without reading them yet.
"""

import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from siamfcpp_ros.datasets.boxfiles import read_boxes, row_boxes
from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.datasets.sequence import Clip, ClipSet
from siamfcpp_ros.datasets.tables import read_table
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import natural_key

Subsets = dict[str, Callable[[], ClipSet]]

HIDDEN = re.compile(r"(^|/)(\.|__MACOSX)")
# The first annotated frame, from 1, of the OTB sequences that have more images than boxes.
OTB_STARTS = {"david": 300, "diving": 1, "football1": 1, "freeman3": 1, "freeman4": 1}
TIGER1_FRAMES, TIGER1_SKIPPED = 354, 5  # the target is hidden at first
# DTB70 has OTB's layout, and a few of its names. These are its alone.
DTB70_NAMES = re.compile(r"Animal|BMX|Chasing|Gull|Horse|Kiting|ManRun|Paragl|RaceCar|RcCar|Sheep|SUP|Surfing|Yacht")
# UAV123 cuts long videos into NAME_1, NAME_2 and so on: the first frames of parts 2 and up, from 1, at 30 a second.
UAV123_CUTS = {
    "bird1": (775, 1573),
    "car1": (751, 1627),
    "car6": (487, 1807, 2953, 3925),
    "car8": (1357,),
    "car16": (415,),
    "group1": (1333, 2515, 3925),
    "group2": (907, 1771),
    "group3": (1567, 2827, 4369),
    "person2": (1189,),
    "person4": (1501,),
    "person5": (877,),
    "person7": (1249,),
    "person8": (1075,),
    "person12": (601,),
    "person14": (847, 1813),
    "person17": (1501,),
    "person19": (1243, 2791),
    "truck4": (577,),
    "uav1": (1555, 2473),
}
UAV123_PARTS = {
    f"{video}_{part}": (video, first) for video, cuts in UAV123_CUTS.items() for part, first in enumerate((1, *cuts), 1)
}

ATTRIBUTE_FOLDERS = ("att", "attributes", "anno/att", "annos/att")
# What makes a sequence hard, in the order of each toolkit's flags.
ATTRIBUTES = {
    "OTB": "illumination variation, out-of-plane rotation, scale variation, occlusion, deformation, motion blur, "
    "fast motion, in-plane rotation, out of view, background clutter, low resolution",
    "UAV123": "scale variation, aspect ratio change, low resolution, fast motion, full occlusion, partial occlusion, "
    "out of view, background clutter, illumination variation, viewpoint change, camera motion, similar object",
    "DTB70": "scale variation, aspect ratio change, occlusion, deformation, fast camera motion, in-plane rotation, "
    "out-of-plane rotation, out of view, background clutter, similar object, motion blur",
    "UAVDT": "background clutter, camera motion, object motion, small object, illumination variation, object blur, "
    "scale variation, long-term tracking, large occlusion",
    "VisDrone": "aspect ratio change, background clutter, camera motion, fast motion, full occlusion, "
    "illumination variation, low resolution, out of view, partial occlusion, similar object, scale variation, "
    "viewpoint change",
    "LaSOT": "illumination variation, partial occlusion, deformation, motion blur, camera motion, rotation, "
    "background clutter, viewpoint change, scale variation, full occlusion, fast motion, out of view, "
    "low resolution, aspect ratio change",
}


def found(root: Path, *patterns: str) -> list[Path]:
    """What the first fruitful pattern matches, in natural order, without what macOS leaves in archives."""
    for pattern in patterns:
        paths = [path for path in root.glob(pattern) if not HIDDEN.search(str(path.relative_to(root)))]
        if paths:
            return sorted(paths, key=lambda path: natural_key(str(path)))
    return []


def any_case(pattern: str) -> str:
    """For names that people type. `glob` has no such option before Python 3.12."""
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)


def benchmark_subsets(root: Path) -> Subsets:
    layouts = (uav123, uavdt, visdrone, trackingnet, got10k, lasot, otb) if root.is_dir() else ()
    offers = [subsets for layout in layouts if (subsets := layout(root))]
    if len(offers) > 1:
        raise UserError(f"{root} holds several benchmarks: choose the folder of one")
    return offers[0] if offers else {}


def otb(root: Path) -> Subsets:
    """And DTB70."""
    files = found(root, "groundtruth_rect*.txt", "*/groundtruth_rect*.txt")
    name = "DTB70" if any(DTB70_NAMES.match(file.parent.name) for file in files) else "OTB"

    def clip(file: Path) -> Clip:
        folder, target = file.parent.name, re.sub(r"\D", "", file.name)
        # People give their own footage this layout too.
        truth, first = row_boxes(read_table(file)), OTB_STARTS.get(folder.lower())
        if folder.lower() == "tiger1":
            truth, first = truth[TIGER1_SKIPPED:] if len(truth) == TIGER1_FRAMES else truth, 1 + TIGER1_SKIPPED
        start = None if first is None else first - 1
        return Clip(f"{folder}-{target}" if target else folder, truth, file.parent / "img", 30, start, video=folder)

    def load() -> ClipSet:
        # Human4's first target has an empty file.
        annotated = [file for file in files if file.parent.name != "Human4" or file.read_bytes().strip()]
        return ClipSet(name, with_attributes(map(clip, annotated), name, root))

    return {name: load} if files else {}


def uav123(root: Path) -> Subsets:
    """With UAV20L, which shares its frames, and UAV123@10fps, which has every third."""

    def load(subset: str, annotations: Path) -> ClipSet:
        videos, step = ("UAV123_10fps", 3) if subset == "UAV123_10fps" else ("UAV123", 1)
        clips = []
        for file in found(annotations, "*.txt"):
            video, first = UAV123_PARTS.get(file.stem, (file.stem, 1))
            footage = annotations.parents[1] / "data_seq" / videos / video
            clips.append(Clip(file.stem, read_boxes(file), footage, 30 / step, (first - 1) // step, video=video))
        return ClipSet(subset, with_attributes(clips, "UAV123", annotations))

    subsets = ("UAV123", "UAV20L", "UAV123_10fps")
    if root.parent.name == "anno" and root.name in subsets:
        return {root.name: partial(load, root.name, root)}
    folders = {name: found(root, f"anno/{name}", f"*/anno/{name}") for name in subsets}
    return {name: partial(load, name, each[0]) for name, each in folders.items() if each}


def uavdt(root: Path) -> Subsets:
    """The frames and the toolkit, which holds the truth, are two downloads: side by side, or one in the other."""
    patterns = [f"{folder}S[0-9]*_gt.txt" for folder in ("", "anno/", "*/anno/")]
    files = found(root, *patterns)
    if not files and root.name == "UAV-benchmark-S":
        files = found(root.parent, *patterns)

    def clip(file: Path) -> Clip:
        name = file.stem.removesuffix("_gt")
        places = [base / each / name for base in (root, root.parent) for each in ("UAV-benchmark-S", "", "data_seq")]
        return Clip(name, read_boxes(file), next(filter(Path.is_dir, places), places[0]), 30)

    def load() -> ClipSet:
        return ClipSet("UAVDT", with_attributes(map(clip, files), "UAVDT", files[0].parent))

    return {"UAVDT": load} if files else {}


def visdrone(root: Path) -> Subsets:
    def load(split: Path) -> ClipSet:
        withheld = not (split / "annotations").is_dir()
        clips = [
            Clip(file.stem, read_boxes(file), split / "sequences" / file.stem, 30, withheld=withheld)
            for file in found(split, "annotations/*.txt", "initialization/*.txt")
        ]
        return ClipSet(split.name, with_attributes(clips, "VisDrone", split))

    marks = "annotations/uav*_s.txt", "initialization/uav*_s.txt"
    splits = [folder for folder in (root, *found(root, "VisDrone*SOT*")) if found(folder, *marks)]
    splits.sort(key=lambda split: not split.name.endswith("test-dev"))
    return {split.name.rpartition("SOT-")[2]: partial(load, split) for split in splits}


def lasot(root: Path) -> Subsets:
    """By class, or flat as the test set's own archive is; or the `annos` of its toolkit, which has no frames."""
    flags = found(root, "out_of_view.txt", "*/out_of_view.txt", "*/*/out_of_view.txt")
    sequences = {flag.parent.name: flag.parent for flag in flags}
    sequences = sequences or {flag.stem: flag for flag in found(root, "absent/*.txt", "annos/absent/*.txt")}

    def clip(name: str) -> Clip:
        path = sequences[name]
        truth = read_boxes(path / "groundtruth.txt" if path.is_dir() else path.parents[1] / path.name)
        for file in [path / "full_occlusion.txt", path / "out_of_view.txt"] if path.is_dir() else [path]:
            _hide(truth, file)
        start = 0 if name == "monkey-17" else None  # its toolkit keeps only the first frames
        return Clip(name, truth, path / "img" if path.is_dir() else None, 30, start, category=name.rpartition("-")[0])

    def load(subset: str, listing: Path | None) -> ClipSet:
        names = _listed_in(listing, set(sequences), whole=subset != "train") if listing else list(sequences)
        return ClipSet(f"LaSOT {subset}", with_attributes(map(clip, names), "LaSOT", root), rules="lasot")

    listings = {"test": root / "testing_set.txt", "train": root / "training_set.txt"}
    subsets: Subsets = {name: partial(load, name, file) for name, file in listings.items() if file.is_file()}
    return {**subsets, "all": partial(load, "all", None)} if sequences else {}


def got10k(root: Path) -> Subsets:
    def clip(folder: Path) -> Clip:
        truth, size = read_boxes(folder / "groundtruth.txt"), None
        if flags := found(folder, "cover.label", "absence.label"):
            _hide(truth, flags[0], says_shown=flags[0].stem == "cover")
        if (folder / "meta_info.ini").is_file():
            match = re.search(rb"resolution: *\((\d+), *(\d+)\)", (folder / "meta_info.ini").read_bytes())
            size = (int(match[1]), int(match[2])) if match else None
        return Clip(folder.name, truth, folder, 10, withheld="_Test_" in folder.name and len(truth) == 1, size=size)

    def load(split: Path) -> ClipSet:
        names = [folder.name for folder in found(split, "GOT-10k_*_[0-9]*")]
        if (split / "list.txt").is_file():
            names = _listed_in(split / "list.txt", {folder.name for folder in split.iterdir()})
        clips = [clip(split / name) for name in names]
        return ClipSet(f"GOT-10k {split.name}", clips, submission="GOT-10k" if clips[0].withheld else None)

    def is_split(folder: Path) -> bool:
        imitates = (folder / "list.txt").is_file() and any(folder.glob("*/absence.label"))
        return imitates or any(folder.glob("GOT-10k_*/groundtruth.txt"))

    splits = (root, root / "test", root / "val", root / "train")
    return {split.name: partial(load, split) for split in splits if is_split(split)}


def trackingnet(root: Path) -> Subsets:
    """Its zips need not be unpacked."""

    def clip(chunk: Path, file: Path) -> Clip:
        truth, archive = read_boxes(file), chunk / "zips" / f"{file.stem}.zip"
        footage = archive if archive.is_file() else chunk / "frames" / file.stem
        return Clip(file.stem, truth, footage, 30, withheld=len(truth) == 1)

    def load(chunk: Path) -> ClipSet:
        clips = [clip(chunk, file) for file in found(chunk, "anno/*.txt")]
        submission = "TrackingNet" if any(each.withheld for each in clips) else None
        return ClipSet(f"TrackingNet {chunk.name}", clips, submission=submission)

    return {
        chunk.name: partial(load, chunk)
        for chunk in (root, root / "TEST", *found(root, "TRAIN_*"))
        if (chunk / "anno").is_dir() and ((chunk / "zips").is_dir() or (chunk / "frames").is_dir())
    }


def _hide(truth: np.ndarray, path: Path, says_shown: bool = False) -> None:
    """By a file with a flag for each frame. The first box stays, as the tracker starts on it."""
    flags = read_table(path).values.ravel()
    if len(flags) < len(truth):
        raise UserError(f"{path} holds {len(flags)} values for {len(truth)} frames")
    truth[1:][(flags[1 : len(truth)] > 0) != says_shown] = np.nan


def _listed_in(listing: Path, present: set[str], whole: bool = True) -> list[str]:
    """Unless the subset must be `whole`, as a score needs, a part of its download will do."""
    names = listing.read_text(encoding="utf-8-sig").split()
    if not names:
        raise UserError(f"{listing} names no sequence")
    if whole and (missing := [name for name in names if name not in present]):
        raise UserError(f"{listing} names sequences that are missing: {listed(missing)}")
    return [name for name in names if name in present]


def with_attributes(clips: Iterable[Clip], benchmark: str, root: Path) -> list[Clip]:
    """From each sequence's file of flags. One without a file has none."""
    names = ATTRIBUTES[benchmark].split(", ")
    paths = (path for folder in ATTRIBUTE_FOLDERS for path in (root / folder).glob("*.txt"))
    files = {re.sub("_attr?$", "", path.stem.lower()): path for path in paths}
    result = []
    for clip in clips:
        flags = read_table(path).values.ravel() if (path := files.get(clip.name.lower())) else np.zeros(len(names))
        if len(flags) != len(names):
            raise UserError(f"{path} holds {len(flags)} flags, but {benchmark} has {len(names)} attributes")
        result.append(replace(clip, attributes=tuple(itertools.compress(names, flags > 0))))
    return result
