import shutil
import sqlite3
import tracemalloc
import zlib
from contextlib import closing

import numpy as np
import pytest
from bags_support import FOOTAGE, image, scripted, stamp_of, types, write_bag
from rosbags.typesys import get_types_from_msg

from siamfcpp_ros import UserError
from siamfcpp_ros.bags.flight import Flight

COUNT = 30
# Bags of released messages may carry no definitions. Before one changes, the reader must learn to try its old layout.
RELEASED = {
    "Track": """std_msgs/Header header, uint8 state, uint32 target_id, float32 x, float32 y, float32 width,
        float32 height, uint32 image_width, uint32 image_height, float32 confidence, float32 quality, float32 offset_x,
        float32 offset_y, float32 velocity_x, float32 velocity_y, float32 azimuth, float32 elevation,
        float32 azimuth_rate, float32 elevation_rate, float32 latency, uint64 dropped_frames, uint64 sequence,
        bool updated""",
    "TargetChoice": """std_msgs/Header header, uint8 action, uint32 target_id, uint64 sequence, float64 x, float64 y,
        float64 width, float64 height, builtin_interfaces/Time[] catch_up, string[] setting_names,
        float64[] setting_values, bool plain, string model, string engine""",
    "TrackerInput": """std_msgs/Header header, uint32 target_id, uint64 sequence, bool catch_up, bool after_gap,
        float64 zoom, float64[] candidates""",
    "Prediction": """std_msgs/Header header, uint8 state, uint32 target_id, float32 azimuth, float32 elevation,
        float32 azimuth_rate, float32 elevation_rate, float32 age, float32 uncertainty, bool attitude_measured""",
    "CameraEstimate": """std_msgs/Header header, float32 delay, float32 focal_length, float32 zoom, uint8 lens_source,
        bool frozen""",
}


@pytest.fixture(scope="module")
def records():
    return scripted("T" * COUNT)


def check(flight, count=COUNT):
    """The flight is the first `count` frames, to the pixel."""
    assert flight.images["stamp"].tolist() == [stamp_of(index) for index in range(count)]
    assert len(flight.tracks) in (count, count - 1) and flight.track_frames.tolist() == list(range(len(flight.tracks)))
    assert np.allclose(flight.published["box"], FOOTAGE.truth()[: len(flight.tracks)], atol=1e-4)
    order = [count - 1, 0, count - 1]
    for index, frame in zip(order, flight.frames(np.array(order)), strict=True):
        assert np.array_equal(frame.bgr(), FOOTAGE.picture(index))


def storage_file(bag):
    (file,) = (path for path in bag.iterdir() if path.name != "metadata.yaml")
    return file


@pytest.mark.parametrize(
    ("storage", "compression"),
    [(storage, mode) for storage in ("MCAP", "SQLITE3") for mode in (None, "FILE", "MESSAGE")] + [("MCAP", "STORAGE")],
)
def test_every_kind_of_bag_as_a_folder_or_a_bare_file(tmp_path, records, storage, compression):
    bag = write_bag(tmp_path / "flight", records, storage, compression)
    for path in (bag, storage_file(bag), bag / "metadata.yaml"):
        flight = Flight(path)
        check(flight)
        assert flight.notes == [] and flight.fps == 20


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_split_bag_is_read_in_order_and_a_missing_part_is_named(tmp_path, records, storage):
    bag, names = tmp_path / "flight #1?", []
    bag.mkdir()
    for part in range(15):
        file = storage_file(write_bag(tmp_path / f"flight_{part}", records[4 * part : 4 * part + 4], storage))
        names.append(file.rename(bag / file.name).name)
    (bag / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths: {names}\n")
    flight = Flight(bag)
    check(flight)
    assert flight.notes == []
    (bag / names[3]).unlink()
    flight = Flight(bag)
    assert len(flight.images) == COUNT - 2 and flight.notes[0].startswith(f"{names[3]} is missing")


def test_a_humble_bag_has_no_definitions(tmp_path, records):
    bag = write_bag(tmp_path / "flight", records, "SQLITE3")
    with closing(sqlite3.connect(storage_file(bag))) as database:
        database.executescript(
            """DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash;
            UPDATE schema SET schema_version = 3, ros_distro = 'humble'; VACUUM"""
        )
    assert b"azimuth" not in storage_file(bag).read_bytes()
    check(Flight(bag))


@pytest.mark.parametrize("name", RELEASED)
def test_released_messages_keep_their_layouts(name):
    type_ = f"siamfcpp_ros/msg/{name}"
    assert get_types_from_msg(RELEASED[name].replace(",", "\n"), type_)[type_][1] == types().fielddefs[type_][1]


def test_a_chunk_whose_checksum_is_wrong_ends_the_bag(tmp_path, records):
    file = storage_file(write_bag(tmp_path / "flight", records))
    content = bytearray(file.read_bytes())
    start = 8
    while content[start] != 6:  # the first chunk
        start += 9 + int.from_bytes(content[start + 1 : start + 9], "little")
    end = start + 9 + int.from_bytes(content[start + 1 : start + 9], "little")
    content[start + 33 : start + 37] = zlib.crc32(content[start + 49 : end]).to_bytes(4, "little")
    file.write_bytes(content)
    check(Flight(file))
    content[end - 1] ^= 1
    file.write_bytes(content)
    with pytest.raises(UserError, match="cut short or damaged"):
        Flight(file)


def test_reading_writes_nothing_beside_a_bag(tmp_path, records):
    bag = write_bag(tmp_path / "flight", records, "SQLITE3")
    with closing(sqlite3.connect(storage_file(bag))) as database:
        database.execute("PRAGMA journal_mode = WAL")
    check(Flight(bag))
    assert len(list(bag.iterdir())) == 2


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", None), ("MCAP", "STORAGE"), ("MCAP", "FILE"), ("MCAP", "MESSAGE"), ("SQLITE3", None)],
)
def test_a_bag_cut_short_gives_what_is_readable(tmp_path, records, storage, compression):
    bag = write_bag(tmp_path / "flight", records, storage, compression)
    (bag / "metadata.yaml").unlink()
    file = storage_file(bag)
    content = file.read_bytes()
    for share in np.random.default_rng(0).uniform(0.3, 0.9, 5):
        file.write_bytes(content[: int(share * len(content))])
        flight = Flight(bag)
        count = len(flight.images)
        assert share * COUNT - 4 < count < COUNT
        check(flight, count)
        assert f"{file.name} is cut short or damaged: it ends {(count - 1) / 20:.2f}"[:-1] in flight.notes[1]


def test_rows_are_found_when_the_pages_that_lead_to_them_are_cut_off(tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(1500, 40, 40, 3), dtype=np.uint8)
    file = storage_file(write_bag(tmp_path / "flight", [image(*each) for each in enumerate(pictures)], "SQLITE3"))
    content = file.read_bytes()
    for share in (0.1, 0.3, 0.7):
        file.write_bytes(content[: int(share * len(content))])
        flight = Flight(file)
        count = len(flight.images)
        assert count / 1500 == pytest.approx(share, abs=0.02) and "cut short" in flight.notes[0]
        assert np.array_equal([frame.bgr() for frame in flight.frames(np.arange(count))], pictures[:count])


def test_a_tail_of_zeros_ends_the_bag(tmp_path, records):
    file = storage_file(write_bag(tmp_path / "flight", records))
    content = file.read_bytes()
    file.write_bytes(content[: len(content) // 2] + bytes(len(content)))
    flight = Flight(file)
    assert 12 <= len(flight.images) <= 15 and "cut short" in flight.notes[0]
    check(flight, len(flight.images))


def test_rows_that_are_only_in_the_write_ahead_log_are_read(tmp_path, records):
    bag = write_bag(tmp_path / "flight", records[:10], "SQLITE3")
    with closing(sqlite3.connect(storage_file(bag))) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")
        query = "INSERT INTO messages (topic_id, timestamp, data) SELECT id, ?, ? FROM topics WHERE name = ?"
        database.executemany(query, [(time, data, topic) for topic, _, time, data in records[10:]])
        database.commit()
        shutil.copytree(bag, tmp_path / "cut")
    check(Flight(tmp_path / "cut"))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_damage_anywhere_raises_nothing_but_user_errors(tmp_path, storage):
    small = [each for index in range(3) for each in (image(index, np.zeros((4, 4, 3), np.uint8)), scripted("T")[1])]
    file = storage_file(write_bag(tmp_path / "flight", small, storage))
    content, random, outcomes = np.fromfile(file, np.uint8), np.random.default_rng(0), set()
    for _ in range(120):
        damaged = content.copy()
        damaged[random.choice(np.flatnonzero(content), 4)] = random.integers(256, size=4)
        damaged[: random.integers(2 * len(content))].tofile(file)
        try:
            flight = Flight(file)
            list(flight.frames(np.arange(len(flight.images))))
            outcomes.add("read")
        except UserError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_several_image_topics_are_listed_and_the_overlay_is_not_one(tmp_path, records):
    overlay = image(0, topic="/track/image/compressed", encoding="jpeg")
    check(Flight(write_bag(tmp_path / "one", [*records, overlay])))
    bag = write_bag(tmp_path / "two", [*records, image(0, topic="/thermal", encoding="mono16")])
    with pytest.raises(UserError, match="--topic: /camera, /thermal"):
        Flight(bag)
    with pytest.raises(UserError, match=r"on /nose\. It has them on: /camera, /thermal"):
        Flight(bag, "/nose")
    check(Flight(bag, "camera"))


@pytest.mark.parametrize(
    "names", [("monday.mcap", "tuesday.mcap"), ("flight_am.mcap", "flight_pm.mcap"), ("flight_0.db3", "flight_0.mcap")]
)
def test_a_folder_of_unrelated_files_is_not_one_flight(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(UserError, match="several recordings"):
        Flight(tmp_path)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_memory_does_not_grow_with_the_bag(tmp_path, storage):
    def peak(count):
        bag = write_bag(tmp_path / str(count), [image(index, FOOTAGE.picture(0)) for index in range(count)], storage)
        Flight(bag)
        tracemalloc.start()
        assert sum(frame is not None for frame in Flight(bag).frames(np.arange(count))) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(400) - peak(40) < 360 * 1000  # a frame is 130,000 bytes
