"""Writes files and folders whole or not at all, so that a crash or a full disk leaves what was there before."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from siamfcpp_ros.errors import UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path with the same name, which becomes `path` if the block succeeds."""
    path = Path(os.path.realpath(path))  # so that a link keeps pointing at the new content
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(suffix=".partial", prefix=".", dir=path.parent) as scratch:
        partial = Path(scratch) / path.name
        yield partial
        partial.replace(path)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Text is written as UTF-8. Missing parent folders are made."""
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives an empty scratch folder, which becomes `path` if the block succeeds. `path` must be absent or empty."""
    check_unused(path)
    with replacing(path) as partial:
        partial.mkdir()
        yield partial


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already: remove it or choose another name")
