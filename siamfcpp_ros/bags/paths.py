"""Which files make up a bag. This needs none of the libraries that read one."""

import re
from pathlib import Path

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import natural_key

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
METADATA = "metadata.yaml"
JOURNAL = re.compile("-(wal|shm|journal)$")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        return any(map(_is_storage, path.iterdir()))
    return path.is_file() and (path.name == METADATA or _is_storage(path))


def bag_name(path: Path) -> str:
    path = path.resolve()
    return path.parent.name if path.name == METADATA else re.sub(r"(?i)\.(mcap|db3)(\.zstd)?$", "", path.name)


def bag_parts(path: Path) -> list[Path]:
    """All that belongs to the recording, even if `path` names only one of its files."""
    folders = [path] if path.is_dir() else {path.parent, path.resolve().parent}
    files = [file for folder in folders for file in folder.iterdir()]
    return [f for f in files if f.name == METADATA or _is_storage(f.with_name(JOURNAL.sub("", f.name)))]


def storage_files(folder: Path) -> list[Path]:
    """Not from the metadata, which is written last. A file that was being packed is there twice."""
    files = [file for file in folder.iterdir() if _is_storage(file)]
    files = [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]
    if len({re.sub(r"_\d+(?=\.[a-zA-Z])|\.zstd$", "", file.name) for file in files}) > 1:
        raise UserError(f"{folder} holds several recordings: name one of {', '.join(sorted(f.name for f in files))}")
    return sorted(files, key=lambda file: natural_key(file.name))


def _is_storage(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".")
