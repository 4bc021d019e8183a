"""What the names in a box file's header mean."""

import itertools
import re

FILLERS = {
    "bb", "bbox", "box", "bounding", "rect", "roi", "corner", "coord", "coordinate", "pos", "position",
    "in", "px", "pix", "pixel", "pixels",
    "gt", "true", "truth", "target", "obj", "object", "track", "tracker", "pred", "predicted", "det", "is",
}  # fmt: skip
NEAR_CORNER = "min start tl ul topleft lefttop upperleft"
FAR_CORNER = "max end br lr bottomright rightbottom lowerright"
CENTRE = "c ctr center centre mid"


def _along(axis: str, qualifiers: str) -> str:
    return " ".join(f"{axis}{each} {each}{axis}" for each in qualifiers.split())


BOX_SPELLINGS = {
    "x": f"x left {_along('x', f'left {NEAR_CORNER}')}",
    "y": f"y top {_along('y', f'top {NEAR_CORNER}')}",
    "right": f"right {_along('x', f'right {FAR_CORNER}')}",
    "bottom": f"bottom {_along('y', f'bottom {FAR_CORNER}')}",
    "cx": _along("x", CENTRE),
    "cy": _along("y", CENTRE),
    "width": f"width w bw {_along('x', 'size')}",
    "height": f"height h bh {_along('y', 'size')}",
    **{axis + index: axis + index for axis, index in itertools.product("xy", "01234")},
}
OTHER_SPELLINGS = {
    "angle": "angle rotation theta",
    "confidence": "confidence conf score notignored",
    "seconds": "seconds",
    "frame": "frame frameindex frameidx framenumber framenum frameno framenr frameid",
    "index": "index",
    "stamp": "stamp timestamp headerstamp stampns timestampns",
    "time": "time t",
    "sec": "sec",
    "nanosec": "nanosec nsec",
    "absent": "absent absence outside outofview lost",
    "present": "present presence visible exist exists",
    "id": "id",
}
MEANINGS = {word: name for name, words in (BOX_SPELLINGS | OTHER_SPELLINGS).items() for word in words.split()}
FRAME_COLUMNS = ("frame", "index")
STAMP_COLUMNS = ("stamp", "time", "seconds", "sec")
FLAG_COLUMNS = ("absent", "present")
UNKNOWN = "?"


def meaning(cell: str) -> str:
    """A key of the tables above, UNKNOWN, or nothing for an empty cell. `BBox Left (px)` means `x`."""
    if not cell:
        return ""
    if name := MEANINGS.get(_letters(cell)):
        return name
    # A remark in brackets may change what a box's column means, as in `x (%)`. Elsewhere it is only a unit.
    name = MEANINGS.get(_letters(re.sub(r"[(\[].*", "", cell)), UNKNOWN)
    return UNKNOWN if name in BOX_SPELLINGS else name


def says_pixels(cell: str) -> bool:
    return not _letters(cell)


def _letters(cell: str) -> str:
    words = re.findall(r"[^\W_]+|%", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return "".join(word for word in words if word not in FILLERS)
