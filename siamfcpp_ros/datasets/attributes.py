"""What makes each sequence hard, from the benchmarks' files of one flag an attribute, in their toolkits' order."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.datasets.tables import read_table
from siamfcpp_ros.errors import UserError

FOLDERS = ("att", "attributes", "anno/att", "annos/att")
NAMES = {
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


def with_attributes(clips: Iterable[Clip], benchmark: str, root: Path) -> list[Clip]:
    """A sequence without a file has none."""
    names = NAMES[benchmark].split(", ")
    files = {
        path.stem.lower().removesuffix("_att").removesuffix("_attr"): path
        for folder in FOLDERS
        for path in (root / folder).glob("*.txt")
    }

    def read(path: Path | None) -> tuple[str, ...]:
        if path is None:
            return ()
        flags = read_table(path).values.ravel()
        if len(flags) != len(names):
            raise UserError(f"{path} holds {len(flags)} flags, but {benchmark} has {len(names)} attributes")
        return tuple(name for name, flag in zip(names, flags, strict=True) if flag > 0)

    return [replace(clip, attributes=read(files.get(clip.name.lower()))) for clip in clips]
