"""Tells which layout a folder has, and reads it.

for clip in open_dataset(path):
    for (stamp, frame), true_box in zip(clip.open(), clip.truth): ...
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from siamfcpp_ros.datasets import layouts, own
from siamfcpp_ros.datasets.indexed import ARCHIVE, is_indexed, read_indexed
from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.datasets.layouts import Subsets, found
from siamfcpp_ros.datasets.sequence import ClipSet
from siamfcpp_ros.errors import UserError

BENCHMARKS = (
    layouts.uav123,
    layouts.uavdt,
    layouts.visdrone,
    layouts.trackingnet,
    layouts.got10k,
    layouts.lasot,
    layouts.otb,
)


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


def benchmark_subsets(root: Path) -> Subsets:
    offers = [subsets for layout in BENCHMARKS if (subsets := layout(root))] if root.is_dir() else []
    if len(offers) > 1:
        raise UserError(f"{root} holds several benchmarks: choose the folder of one")
    return offers[0] if offers else {}


def _subsets(root: Path, object_id: int | None) -> Subsets:
    if root.is_file():
        return _indexed(root) or own.lone_file(root, object_id)
    # Archives often unpack into one more folder.
    inside = [folder for folder in found(root, "*") if folder.is_dir()]
    return (
        benchmark_subsets(root)
        or (benchmark_subsets(inside[0]) if len(inside) == 1 else {})
        or own.own_sequences(root, object_id)
        or _indexed(root)
        or own.truth_files(root, object_id)
    )


def _indexed(root: Path) -> Subsets:
    name = root.name.removesuffix(ARCHIVE)

    def load() -> ClipSet:
        if not (clips := read_indexed(root)[1]):
            raise UserError(f"{root} holds only still images, which can be trained on but not tracked")
        return ClipSet(name, clips)

    return {name: load} if is_indexed(root) else {}


def _plain(name: str) -> str:
    return name.lower().replace("@", "_").replace("-", "_")
