"""Tells which benchmark a folder holds, and reads it.

for clip in open_dataset(path):
    for (stamp, frame), true_box in zip(clip.open(), clip.truth): ...
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from siamfcpp_ros.datasets import layouts
from siamfcpp_ros.datasets.boxfiles import read_boxes
from siamfcpp_ros.datasets.layouts import Subsets, any_case, found
from siamfcpp_ros.datasets.sequence import Clip, ClipSet, listed
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import list_images

VIDEO_SUFFIXES = {".mp4", ".mkv", ".mov", ".avi", ".webm", ".m4v"}
IMAGE_FOLDERS = ("img", "color")
BENCHMARKS = (
    layouts.uav123,
    layouts.uavdt,
    layouts.visdrone,
    layouts.trackingnet,
    layouts.got10k,
    layouts.lasot,
    layouts.otb,
)


def open_dataset(path: str | Path, subset: str | None = None, fps: float | None = None) -> ClipSet:
    """`path` may also be only ground truth: a file, or a folder of them. `fps` overrides the data set's rate."""
    root = Path(path).expanduser().absolute()
    root = root.resolve() if ".." in root.parts else root
    if not root.exists():
        raise UserError(f"{path} does not exist")
    subsets = _subsets(root)
    if not subsets:
        raise UserError(
            f"{path} is not a data set: expected NAME/groundtruth.txt beside a video or img/, or the folder of OTB, "
            "UAV123, DTB70, UAVDT (with its toolkit's anno/), VisDrone-SOT, LaSOT, GOT-10k or TrackingNet"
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


def _subsets(root: Path) -> Subsets:
    if root.is_file():
        name = root.parent.name if root.stem.lower().startswith("groundtruth") else root.stem
        return {name: lambda: ClipSet(name, [Clip(name, read_boxes(root), _footage(root.parent, alone=False))])}
    offers = [subsets for layout in BENCHMARKS if (subsets := layout(root))]
    if len(offers) > 1:
        raise UserError(f"{root} holds several benchmarks: choose the folder of one")
    if offers:
        return offers[0]
    # Archives often unpack into one more folder.
    inside = [folder for folder in found(root, "*") if folder.is_dir()]
    if len(inside) == 1 and (offers := [subsets for layout in BENCHMARKS if (subsets := layout(inside[0]))]):
        return offers[0]
    return _own_sequences(root) or _truth_files(root)


def _own_sequences(root: Path) -> Subsets:
    """NAME/groundtruth.txt, perhaps in groups, which then count as attributes."""
    name = any_case("groundtruth.txt")
    files = found(root, name) or found(root, f"*/{name}") + found(root, f"*/*/{name}")

    def clip(file: Path) -> Clip:
        group = file.relative_to(root).parts[:-2]
        return Clip(file.parent.name, read_boxes(file), _footage(file.parent), attributes=group)

    return {root.name: lambda: ClipSet(root.name, list(map(clip, files)))} if files else {}


def _truth_files(root: Path) -> Subsets:
    files = found(root, any_case("*.txt"))
    if not files:
        return {}
    return {root.name: lambda: ClipSet(root.name, [Clip(file.stem, read_boxes(file)) for file in files])}


def _footage(folder: Path, alone: bool = True) -> Path | None:
    """Unless the sequence is `alone` in its folder, only a customary name shows that footage belongs to it."""
    videos = [file for file in found(folder, "*") if file.suffix.lower() in VIDEO_SUFFIXES]
    customary = [path for name in IMAGE_FOLDERS for path in found(folder, any_case(name)) if path.is_dir()]
    customary += [video for video in videos if video.stem.lower() == "video"]
    if customary or not alone:
        return customary[0] if customary else None
    if len(videos) > 1:
        raise UserError(f"{folder} holds several videos: name the sequence's one video{videos[0].suffix}")
    return videos[0] if videos else folder if list_images(folder) else None


def _plain(name: str) -> str:
    return name.lower().replace("@", "_").replace("-", "_")
