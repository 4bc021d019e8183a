"""The messages in a rosbag2 bag's files, still serialised, whether or not the recorder closed them."""

import os
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw
import yaml

from siamfcpp_ros.bags.formats import BagRecord, Wanted, read_mcap, read_sqlite, zstd
from siamfcpp_ros.bags.paths import METADATA, is_bag, storage_files
from siamfcpp_ros.errors import UserError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no serialised message starts so
# What the libraries raise on damaged bytes; lz4's is RuntimeError.
DAMAGE = (
    *(apsw.Error, zstd.ZstdError, struct.error, EOFError, RuntimeError),
    *(ValueError, LookupError, TypeError, AssertionError, OverflowError, MemoryError),
)


class Bag:
    """A bag's folder, or one of its files."""

    def __init__(self, path: Path) -> None:
        if not is_bag(path):
            cause = "a ROS 1 bag: use rosbags-convert" if path.suffix == ".bag" else "not a bag"
            raise UserError(
                f"{path} is {cause if path.exists() else 'missing'}. Expected an .mcap or .db3 file, or their folder"
            )
        self.path = path.parent if path.name == METADATA else path
        self.files = storage_files(self.path) if self.path.is_dir() else [path]
        self.damage: dict[str, str] = {}  # by file name; complete once the bag has been read through
        if self.path.is_dir():
            self._check_metadata()

    def records(self, wanted: Wanted) -> Iterator[BagRecord]:
        """File by file, and so each topic in order."""
        first = None
        for file in self.files:
            last = None
            try:
                with _unpacked(file) as (plain, whole):
                    read = read_mcap if plain.suffix.lower() == ".mcap" else read_sqlite
                    for topic, time, data in read(plain, wanted):
                        yield BagRecord(topic, time, zstd.decompress(data) if data[:4] == ZSTD_MAGIC else data)
                        first, last = time if first is None else first, time
                if not whole:
                    raise EOFError
            except DAMAGE:
                where = "nothing in it can be read"
                if last is not None and first is not None:
                    where = f"it ends {(last - first) / 1e9:.2f} s into the recording, at bag time {last / 1e9:.3f}"
                self.damage.setdefault(file.name, f"{file.name} is cut short or damaged: {where}")

    def _check_metadata(self) -> None:
        try:
            metadata = yaml.safe_load((self.path / METADATA).read_bytes())
            listed = [Path(name).name for name in metadata["rosbag2_bagfile_information"]["relative_file_paths"]]
        except (OSError, yaml.YAMLError, TypeError, KeyError):
            self.damage[METADATA] = f"{METADATA} is missing or damaged, as it is when the recorder is cut off"
            return
        present = {file.name.removesuffix(".zstd") for file in self.files}
        for name in listed:
            if name.removesuffix(".zstd") not in present:
                self.damage[name] = f"{name} is missing, and its part of the recording with it"


@contextmanager
def _unpacked(file: Path) -> Iterator[tuple[Path, bool]]:
    """The file without its compression, and whether all of it was there."""
    if file.suffix != ".zstd":
        yield file, True
        return
    # Not /tmp, which many systems keep in memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as scratch:
        plain, whole = Path(scratch, file.stem), False
        with zstd.open(file) as packed, plain.open("wb") as output, suppress(EOFError, zstd.ZstdError):
            shutil.copyfileobj(packed, output)
            whole = True
        yield plain, whole
