import sqlite3
from contextlib import closing

import numpy as np
import pytest
from bags_support import FOOTAGE, image, record, scripted, siamfcpp, stamp_of, time_message, types, write_bag
from video_support import packets

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.messages import COMPRESSED_IMAGE, FFMPEG_PACKET, FOXGLOVE_VIDEO, IMAGE
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.sources import open_source

PICTURES = [FOOTAGE.picture(index) for index in range(16)]


def video_records(type_, codec, stream):
    records = []
    for index, (number, content) in enumerate(stream):
        data, when = np.frombuffer(content, np.uint8), (stamp_of(index), stamp_of(number))
        if type_ == FOXGLOVE_VIDEO:
            message = types().types[type_](time_message(when[1]), "camera", data, codec)
            records.append(("/camera", type_, when[0], bytes(types().serialize_cdr(message, type_))))
        else:
            named = {"format": codec} if type_ == COMPRESSED_IMAGE else {"encoding": f"libx{codec[1:]}"}
            records.append(record("/camera", type_, *when, data=data, **named))
    return records


@pytest.mark.parametrize("type_", [COMPRESSED_IMAGE, FOXGLOVE_VIDEO, FFMPEG_PACKET, IMAGE])
@pytest.mark.parametrize(("codec", "b_frames"), [("h264", 0), ("h265", 0), ("h264", 2)])
def test_video_messages_without_definitions_give_their_frames_in_any_order(tmp_path, type_, codec, b_frames):
    bag = write_bag(tmp_path / "flight", video_records(type_, codec, packets(PICTURES, codec, b_frames)), "SQLITE3")
    with closing(sqlite3.connect(bag / "flight.db3")) as database:
        database.executescript("DELETE FROM message_definitions")
    flight, order = Flight(bag), [15, 1, 2, 3, 15, 9]
    assert flight.images["stamp"].tolist() == [stamp_of(index) for index in range(16)]
    for number, frame in zip(order, flight.frames(np.array(order)), strict=True):
        assert np.argmin([np.abs(frame.bgr().astype(int) - each).mean() for each in PICTURES]) == number


def test_a_recording_that_starts_between_key_frames_is_tracked_from_the_first(tmp_path):
    bag = write_bag(tmp_path / "flight", video_records(COMPRESSED_IMAGE, "h264", packets(PICTURES, key_every=5)[2:]))
    options = "--box", ",".join(map(str, FOOTAGE.box(5))), "--out", tmp_path / "out.txt", "--video", tmp_path / "a.mp4"
    assert "frame 3 is the first that can be decoded" in siamfcpp("track", bag, *options)
    boxes = np.loadtxt(tmp_path / "out.txt", delimiter=",")[:, :4]
    assert np.isnan(boxes[:3]).all() and overlaps(boxes[3:], FOOTAGE.truth()[5:16]).min() > 0.4
    assert open_source(tmp_path / "a.mp4").length == 14


def test_a_picture_in_several_messages_is_one_frame(tmp_path):
    halves = [(number, part) for number, data in packets(PICTURES) for part in (data[:99], data[99:])]
    flight = Flight(write_bag(tmp_path / "flight", video_records(IMAGE, "h264", halves)))
    assert flight.images["stamp"].tolist() == [stamp_of(index) for index in range(16)]
    for picture, frame in zip(PICTURES, flight.frames(np.arange(16)), strict=True):
        assert np.abs(frame.bgr().astype(int) - picture).mean() < 5


def test_a_codec_that_is_not_read_is_named(tmp_path):
    bag = write_bag(tmp_path / "flight", video_records(FOXGLOVE_VIDEO, "av1", [(0, b"12345")]))
    assert "video in 'av1' cannot be read" in siamfcpp("track", bag, "--box", "1,2,3,4", fails=True)


def test_a_compact_copy_is_replayed_unless_the_camera_is_there_too(tmp_path):
    tracks = scripted("T" * 6)[1::2]
    copies = [image(index, topic="/track/frames/compressed", encoding="jpeg") for index in range(6)]
    output = siamfcpp("track", write_bag(tmp_path / "compact", tracks + copies))
    assert "near and not exact" in output and "the mean overlap is 0." in output
    assert Flight(write_bag(tmp_path / "both", [*tracks, *copies, image(0)])).image_topic == "/camera"


@pytest.mark.parametrize(
    ("stamps", "seconds"),
    [
        ([0, 40, 300, 340], [0, 0.04, 0.3, 0.34]),
        ([0, 0, 0, 0], [0, 0.05, 0.1, 0.15]),
        ([500, 540, 0, 10**7], [0, 0.04, 0.09, 0.14]),
    ],
)
def test_time_is_the_stamps_but_for_those_that_stop_or_jump(tmp_path, stamps, seconds):
    bag = write_bag(tmp_path / "flight", [image(index, stamp=ms * 10**6) for index, ms in enumerate(stamps)])
    assert Flight(bag).frame_times == pytest.approx(seconds)
