"""The messages in a bag's MCAP or SQLite files, still serialised.

rosbags refuses a file that was never closed. The readers here go on until the damage, and raise there.
"""

import io
import os
import shutil
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import apsw
import lz4.frame
import yaml

from siamfcpp_ros.bags.paths import METADATA, is_bag, storage_files
from siamfcpp_ros.errors import UserError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # no serialised message starts so
# What the libraries raise on damaged bytes; lz4's is RuntimeError.
DAMAGE = (
    *(apsw.Error, zstd.ZstdError, struct.error, EOFError, RuntimeError),
    *(ValueError, LookupError, TypeError, AssertionError, OverflowError, MemoryError),
)


MCAP_MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK = 2, 3, 4, 5, 6
TABLE_LEAF = 13


class Topic(NamedTuple):
    name: str
    type: str
    definition: str  # empty if the bag does not carry it


class BagRecord(NamedTuple):
    topic: Topic
    time: int  # when the recorder received it, in nanoseconds
    data: bytes


Wanted = Callable[[Topic], bool]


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
                for topic, time, data in _read_file(file, wanted):
                    yield BagRecord(topic, time, zstd.decompress(data) if data[:4] == ZSTD_MAGIC else data)
                    first, last = time if first is None else first, time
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


def _read_file(file: Path, wanted: Wanted) -> Iterator[BagRecord]:
    if file.suffix.lower() != ".zstd":
        yield from (_read_mcap if file.suffix.lower() == ".mcap" else _read_sqlite)(file, wanted)
        return
    # Not /tmp, which many systems keep in memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as scratch:
        plain, whole = Path(scratch, file.stem), False
        with zstd.open(file) as packed, plain.open("wb") as output, suppress(EOFError, zstd.ZstdError):
            shutil.copyfileobj(packed, output)
            whole = True
        yield from _read_file(plain, wanted)
    if not whole:
        raise EOFError


def _read_mcap(file: Path, wanted: Wanted) -> Iterator[BagRecord]:
    """From front to back, since the index is written last."""
    schemas: dict[int, tuple[str, str]] = {}
    topics: dict[int, Topic] = {}
    with file.open("rb") as stream:
        if stream.read(len(MCAP_MAGIC)) != MCAP_MAGIC:
            raise ValueError("not an MCAP file")
        for code, content in _mcap_records(stream, file.stat().st_size):
            if code == SCHEMA:
                name, encoding, text = _strings(content, 2, 3)
                schemas[struct.unpack_from("<H", content)[0]] = name, text if encoding == "ros2msg" else ""
            elif code == CHANNEL:
                channel, schema = struct.unpack_from("<HH", content)
                topics[channel] = Topic(_strings(content, 4, 1)[0], *schemas.get(schema, ("", "")))
            elif code == MESSAGE:
                channel, _, time = struct.unpack_from("<HIQ", content)
                if wanted(topics[channel]):
                    yield BagRecord(topics[channel], time, content[22:])
            elif code == FOOTER:
                return
    raise EOFError


def _mcap_records(stream: BinaryIO, end: int) -> Iterator[tuple[int, bytes]]:
    """Whole records, with chunks opened."""
    while stream.tell() < end:
        code, claimed = struct.unpack("<BQ", stream.read(9))
        size = min(claimed, end - stream.tell())
        content, following = stream.read(size), stream.read(1)
        stream.seek(-len(following), io.SEEK_CUR)
        # A file system leaves zeros where nothing was written. If they follow a record, they may begin inside it.
        unwritten = following == b"\0"
        if code != CHUNK:
            if size < claimed or unwritten:
                raise EOFError
            yield code, content
            continue
        (checksum,), (compression,) = struct.unpack_from("<I", content, 24), _strings(content, 28, 1)
        content = content[40 + len(compression) :]
        if compression:
            unpacker = {"zstd": zstd.ZstdDecompressor, "lz4": lz4.frame.LZ4FrameDecompressor}[compression]
            content = unpacker().decompress(content)
        elif unwritten:
            content += following
        if checksum and size == claimed and not unwritten and zlib.crc32(content) != checksum:
            raise ValueError("a chunk is damaged")
        yield from _mcap_records(io.BytesIO(content), len(content))


def _strings(content: bytes, offset: int, count: int) -> list[str]:
    strings = []
    for _ in range(count):
        (length,) = struct.unpack_from("<I", content, offset)
        offset += 4 + length
        strings.append(content[offset - length : offset].decode(errors="replace"))
    return strings


def _read_sqlite(file: Path, wanted: Wanted) -> Iterator[BagRecord]:
    """Row by row, without the index."""
    # Unless there is a log to read, it is opened as immutable, so that SQLite writes nothing beside it.
    address = f"{file.resolve().as_uri()}?immutable={int(not Path(f'{file.resolve()}-wal').exists())}"
    with closing(apsw.Connection(address, flags=apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)) as database:
        database.execute("PRAGMA writable_schema = ON")  # or a file shorter than its header says is refused whole
        definitions = {}
        if list(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'")):
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = 'ros2msg'"
            definitions = dict(database.execute(query))
        topics = {
            key: Topic(name, type_, definitions.get(type_, ""))
            for key, name, type_ in database.execute("SELECT id, name, type FROM topics")
        }
        keys, last = [key for key, topic in topics.items() if wanted(topic)], 0
        query = f"SELECT id, topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(keys))})"
        try:
            for row, key, time, data in database.execute(f"{query} ORDER BY id", keys):
                last = row
                yield BagRecord(topics[key], time, data)
        except apsw.CorruptError:
            # The pages that lead to a row are written after it, so rows can be whole where SQLite cannot find them.
            for row, record in _leaf_rows(file, last):
                header = io.BytesIO(record[:32])
                start, _, *kinds = (_varint(header) for _ in range(5))
                if row > last and header.tell() == start and kinds[2] >= 12 and kinds[2] % 2 == 0:  # int, int, blob
                    last, body = row, io.BytesIO(record[start:])
                    key, time = (_integer(body, kind) for kind in kinds[:2])
                    if key in keys:
                        yield BagRecord(topics[key], time, body.read())
            raise


def _leaf_rows(file: Path, after: int) -> Iterator[tuple[int, bytes]]:
    """The id and record of every table's rows past `after`, page by page, as in SQLite's file format."""
    with file.open("rb") as stream:
        (size,) = struct.unpack(">16xH", stream.read(18))
        size = size if size >= 512 else 65536
        pages = file.stat().st_size // size

        def page(number: int) -> bytes:
            if not 1 <= number <= pages:
                raise EOFError
            stream.seek((number - 1) * size)
            return stream.read(size)

        most, least = size - 35, (size - 12) * 32 // 255 - 23  # of a record that stays on its leaf
        for content in map(page, range(2, pages + 1)):
            count = int.from_bytes(content[3:5], "big") if content[0] == TABLE_LEAF else 0
            for offset in struct.unpack_from(f">{count}H", content, 8):
                cell = io.BytesIO(content[offset:])
                length, row = _varint(cell), _varint(cell)
                if row <= after or length > pages * size:
                    continue
                local = length if length <= most else least + (length - least) % (size - 4)
                record, link = bytearray(cell.read(local if local <= most else least)), cell.read(4)
                while len(record) < length:
                    overflow = page(int.from_bytes(link, "big"))
                    link = overflow[:4]
                    record += overflow[4:]
                yield row, bytes(record[:length])


def _varint(stream: BinaryIO) -> int:
    value = 0
    for _ in range(8):
        byte = int.from_bytes(stream.read(1), "big")
        value = value << 7 | byte & 0x7F
        if byte < 0x80:
            break
    return value


def _integer(body: BinaryIO, kind: int) -> int:
    """Kinds 8 and 9 are the constants 0 and 1."""
    return kind - 8 if kind in (8, 9) else int.from_bytes(body.read((0, 1, 2, 3, 4, 6, 8)[kind]), "big", signed=True)
