import re
from types import SimpleNamespace

import numpy as np
import pytest
from video_support import packets

from siamfcpp_ros.imaging.packets import PacketDecoder, message_codec
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((160, 120), 24, fps=10)
PICTURES = [FOOTAGE.picture(index) for index in range(24)]


def nearest(frame):
    errors = [np.abs(frame.bgr().astype(int) - picture).mean() for picture in PICTURES]
    assert min(errors) < 5
    return int(np.argmin(errors))


def video_codec(name):
    return message_codec(SimpleNamespace(format=name))


def label(stamp):
    return lambda: (stamp, stamp)


def decoded(codec, stream):
    decoder = PacketDecoder(video_codec(codec))
    return [each for stamp, data in stream for each in decoder.decode(data, label(stamp))] + decoder.flush()


@pytest.mark.parametrize(
    ("names", "codec"),
    [
        (["h264", "H.264", "libx264", "h264_nvenc", "h264;yuv420p;bgr8;bgr8"], "h264"),
        (["h265", "hevc_nvenc", "libx265"], "hevc"),
        (["jpeg", "rgb8; jpeg compressed bgr8", "av1", "libavcodec", ""], None),
    ],
)
def test_codecs_by_the_names_that_publishers_use(names, codec):
    assert {video_codec(name) for name in names} == {codec}


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_each_packet_gives_its_picture_at_once_when_a_key_frame_has_come_whole(codec):
    decoder = PacketDecoder(video_codec(codec))
    for number, data in packets(PICTURES, codec)[3:]:
        found = [(token, nearest(frame)) for token, frame in decoder.decode(data, label(number))]
        assert found == [(n, n) for n in ([] if number <= 10 else [10, 11] if number == 11 else [number])]


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("stamped_on_arrival", [False, True])
def test_b_frames_come_in_order_with_their_own_stamps(codec, stamped_on_arrival):
    stream = packets(PICTURES, codec, b_frames=2)
    assert [number for number, _ in stream] != list(range(24))
    stream = [(index, data) for index, (_, data) in enumerate(stream)] if stamped_on_arrival else stream
    assert [(token, nearest(frame)) for token, frame in decoded(codec, stream)] == [(n, n) for n in range(24)]


def test_damage_costs_only_the_frames_up_to_the_next_key_frame():
    stream, random = packets(PICTURES), np.random.default_rng(0)
    stream[4:7] = (4, b""), (5, random.bytes(300)), (6, stream[6][1][:20])
    frames = dict(decoded("h264", stream))
    assert 4 not in frames and [nearest(frames[number]) for number in range(10, 24)] == list(range(10, 24))


def test_parameters_may_be_a_message_apart():
    (_, first), *rest = packets(PICTURES)
    cut = first.index(b"\0\0\1\x65")
    assert [token for token, _ in decoded("h264", [(-1, first[:cut]), (0, first[cut:]), *rest])] == list(range(24))


@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize("cutting", ["by unit", "by size", "anywhere"])
def test_a_picture_may_be_spread_over_several_messages(codec, cutting):
    whole = packets(PICTURES, codec, slices=2)
    if cutting == "anywhere":
        joined = b"".join(data for _, data in whole)
        stream = [(start, joined[start : start + 997]) for start in range(0, len(joined), 997)]
    else:
        pattern = rb"\0\0\x01.+?(?=\0\0\x01|\Z)" if cutting == "by unit" else rb".{1,301}"
        stream = [(number, part) for number, data in whole for part in re.findall(pattern, data, re.DOTALL)]
    found, expected = decoded(codec, stream), decoded(codec, whole)
    assert len(stream) > len(found) == 24
    assert all(np.array_equal(a.bgr(), b.bgr()) for (_, a), (_, b) in zip(found, expected, strict=True))
    assert cutting == "anywhere" or [token for token, _ in found] == list(range(24))


@pytest.mark.parametrize("pixels", ["yuvj420p", "yuv422p", "yuv444p", "yuv420p10le"])
def test_other_pixel_formats_give_the_same_picture_and_crops(pixels):
    (_, frame), *_ = decoded("h264", packets(PICTURES[:2], pixels=pixels))
    assert nearest(frame) == 0
    assert np.abs(frame.sample(20, 10, 1, (60, 60), (0, 0, 0)).astype(int) - PICTURES[0][10:70, 20:80]).mean() < 4
