"""Tells which layout a folder has, and reads it.

for clip in open_dataset(path):
    for (stamp, frame), true_box in zip(clip.open(), clip.truth): ...
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from siamfcpp_ros.datasets import own
from siamfcpp_ros.datasets.indexed import ARCHIVE, is_indexed, read_indexed
from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.datasets.layouts import Subsets, any_case, benchmark_subsets, found
from siamfcpp_ros.datasets.sequence import Clip, ClipSet
from siamfcpp_ros.errors import UserError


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
    if own.label_files(root):
        clips = list(own.own_sequences(root, chosen))
    elif is_indexed(root):
        if not (clips := read_indexed(root)[1]):
            raise UserError(f"{root} holds only still images, which can be trained on but not tracked")
    elif root.is_file():
        clips = own.lone_file(root, chosen)
        name = clips[0].name
    elif files := found(root, any_case("*.txt")):  # truth without footage
        clips = [c for file in files for c in own.labelled_clips(Clip(file.stem, own.UNLABELLED), file, chosen, True)]
    else:
        return {}
    return {name: lambda: ClipSet(name, clips)}


def _plain(name: str) -> str:
    return name.lower().replace("@", "_").replace("-", "_")
