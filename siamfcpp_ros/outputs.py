"""The check that every command makes before it writes: no output may replace an input, or a part of one."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from siamfcpp_ros.errors import UserError

Paths = Iterable[str | Path | None]


def check_outputs(outputs: Paths, inputs: Paths, overwrite: bool = True) -> None:
    """Refuses an output that is an input under any name or link, or that is named twice. None is passed over.

    A folder stands for everything in it, so an output folder is one that will be replaced whole. Without
    `overwrite`, any output that exists is refused too.
    """
    inputs, named = [Path(each).expanduser() for each in inputs if each], set()
    read: dict[tuple[int, int], Path] | None = None
    for output in map(Path, filter(None, outputs)):
        # Resolved first, since `new/../old` leads to `old` as soon as `new` has been made.
        real = Path(os.path.realpath(output))
        if real in named:
            raise UserError(f"{output} is named twice: each output needs a file of its own")
        named.add(real)
        if not real.exists():
            continue
        read = _contents(inputs) if read is None else read
        if shared := next((read[each] for each in _contents([real]) if each in read), None):
            raise UserError(f"{output} is named twice: writing it would replace {shared}, which is an input")
        if not overwrite:
            raise UserError(f"{output} exists already: choose another name, or pass --overwrite")


def _contents(paths: list[Path]) -> dict[tuple[int, int], Path]:
    """These paths and all that they lead to, by device and inode, which no link or mount disguises."""
    found: dict[tuple[int, int], Path] = {}
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        with contextlib.suppress(OSError):  # what cannot be reached is not read either
            status = path.stat()
            if (identity := (status.st_dev, status.st_ino)) not in found:
                found[identity] = path
                waiting += path.iterdir() if path.is_dir() else ()
    return found
