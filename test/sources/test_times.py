from datetime import datetime, timedelta
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources import ImageFiles, VideoFile, list_images, open_source
from siamfcpp_ros.sources.ahead import read_ahead
from siamfcpp_ros.sources.decoding import StreamDecoder
from siamfcpp_ros.sources.timeline import steps, with_gaps

MILLISECONDS = [900, 950, 1000, 1025, 1050, 1100, 1500, 1550]
EPOCH = 1_700_000_000


def dated(form):
    return lambda ms: (datetime(2026, 12, 31, 23, 59, 59) + timedelta(milliseconds=ms)).strftime(form)


@pytest.mark.parametrize(
    "name",
    [
        lambda ms: EPOCH + ms / 1000,
        lambda ms: f"cam0_{EPOCH + ms / 1000:.6f}_left",
        lambda ms: EPOCH * 1000 + ms,
        lambda ms: (EPOCH * 1000 + ms) * 10**6,
        lambda ms: f"{EPOCH + ms // 1000}_{ms % 1000 * 10**6}",
        lambda ms: f"{EPOCH + ms // 1000}.{ms % 1000 * 10**6}",
        lambda ms: f"{EPOCH + ms // 1000}-{ms % 1000 * 10**6:09}",
        lambda ms: ms / 1000,
        lambda ms: f"t_{9 + ms / 1000:g}s",
        dated("%Y-%m-%d_%H-%M-%S.%f"),
        dated("IMG_%Y%m%d_%H%M%S_%f"),
        dated("%Y%m%dT%H%M%S%f"),
    ],
)
def test_images_named_by_time_have_that_order_and_those_stamps(tmp_path, caplog, name):
    for index, ms in enumerate(MILLISECONDS):
        cv2.imwrite(str(tmp_path / f"{name(ms)}.png"), np.full((4, 4), index, np.uint8))
    stamps, frames = zip(*open_source(tmp_path), strict=True)
    assert [frame.bgr()[0, 0, 0] for frame in frames] == list(range(8)) and not caplog.text
    assert stamps == pytest.approx([(ms - 900) / 1000 for ms in MILLISECONDS], abs=1e-6)
    assert [stamp for stamp, _ in open_source(tmp_path, fps=10)] == [index / 10 for index in range(8)]


@pytest.mark.parametrize(
    "form", ["{}", "{:010}", "img.{:04}", "cam1.{:04}", "cam1.{}", "20270102_170527_{:02}", f"{EPOCH}_{{}}", "v1.5_{}"]
)
def test_images_named_by_a_count_say_which_rate_is_assumed(tmp_path, caplog, form):
    names = [f"{form.format(index)}.png" for index in range(1, 13)]
    for name in names:
        cv2.imwrite(str(tmp_path / name), np.zeros((4, 4), np.uint8))
    assert [path.name for path in list_images(tmp_path)] == names
    assert [stamp for stamp, _ in open_source(tmp_path)] == [index / 30 for index in range(12)]
    assert "30 frames a second are assumed" in caplog.text
    assert not ImageFiles([Path(name) for name in names], 10).assumed_fps


def numbered(number):
    """A picture that shows its number in binary, and is noisy enough that each packet has some size."""
    bits = np.unpackbits(np.array([number], np.uint8)).repeat(8) * 200
    return (
        (bits[None, :, None] + np.random.default_rng(number).integers(50, size=(48, 64, 1))).repeat(3, 2).astype("u1")
    )


def number_of(frame):
    return int(np.packbits(frame.bgr().reshape(48, 8, 24).mean(axis=(0, 2)) > 128)[0])


def video(path, stamps):
    with VideoWriter(path, 30) as writer:
        for number, stamp in stamps.items():
            writer.write(numbered(number), stamp=stamp)
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    "periods",
    [[1 / 30] * 20 + [0.1] * 8 + [1 / 30] * 20, np.random.default_rng(0).uniform(0.02, 0.12, 40), [0.04, 0.08] * 20],
)
def test_a_varying_rate_gives_true_stamps_and_no_extra_rows(tmp_path, suffix, periods):
    stamps = np.append(0, np.cumsum(periods))
    rows = list(open_source(video(tmp_path / f"a{suffix}", dict(enumerate(stamps)))).rows())
    assert [stamp for stamp, _ in rows] == pytest.approx(stamps, abs=2e-3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("gap", [[1, 2], [20], [*range(20, 130)], [9, 11, 12, 30], [148]])
def test_a_gap_in_a_constant_rate_has_its_rows(tmp_path, suffix, gap):
    kept = [number for number in range(150) if number not in gap]
    path = video(tmp_path / f"a{suffix}", {number: number / 30 for number in kept})
    stamps, frames = zip(*VideoFile(path).rows(), strict=True)
    assert [frame and number_of(frame) for frame in frames] == [None if n in gap else n for n in range(150)]
    assert stamps == pytest.approx(np.arange(150) / 30, abs=2e-3)
    counts = [len(list(VideoFile(path, labelled=rows))) for rows in (None, len(kept), 150)]
    assert counts == [len(kept), len(kept), 150]


def as_a_camera_writes(path, numbers, b_frames, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 30, options={"g": "10", "bf": str(b_frames), "crf": "12", **options})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(numbered(number), "bgr24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".h264"])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_later_start_keeps_every_row_and_stamp(tmp_path, monkeypatch, suffix, b_frames):
    numbers = [*range(20), *range(25, 120)]
    source = open_source(
        as_a_camera_writes(tmp_path / f"a{suffix}", numbers, b_frames, **{"x264-params": "open-gop=1"})
    )
    whole = [(stamp, frame and number_of(frame)) for stamp, frame in source.rows()]
    assert [number for _, number in whole if number is not None] == numbers
    for first in 1, 22, 64, 65, 66, len(whole) - 1:
        decoded, pictures = [], StreamDecoder.pictures
        with monkeypatch.context() as patch:
            patch.setattr(StreamDecoder, "pictures", lambda *given: decoded.append(1) or pictures(*given))  # noqa: B023
            rows = [(stamp, frame and number_of(frame)) for stamp, frame in source.rows(whole[first][0])]
        assert rows == [(stamp, None) for stamp, _ in whole[:first]] + whole[first:]
    assert len(decoded) < 20 or suffix in (".avi", ".h264")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_frames_after_damage_keep_their_rows(tmp_path, caplog, suffix, b_frames):
    path = as_a_camera_writes(tmp_path / f"a{suffix}", range(120), b_frames)
    content = np.fromfile(path, np.uint8)
    content[len(content) // 3 : len(content) // 2] = 0
    content.tofile(path)
    frames = [frame for _, frame in open_source(path).rows()]
    assert len(frames) == 120 and [number_of(frame) for frame in frames[90:]] == list(range(90, 120))
    assert f"{frames.count(None)} of its 120 frames are missing" in caplog.text


def test_reading_ahead_keeps_the_order_and_raises_in_place():
    def failing():
        yield from range(10)
        raise OSError

    seen = []
    with pytest.raises(OSError), read_ahead(failing()) as items:
        seen.extend(items)
    assert seen == list(range(10))


def test_a_picture_that_comes_late_after_damage_moves_no_row():
    numbers = [*range(10), 18, 10, *range(19, 30)]
    found = with_gaps(steps(((number / 30, number == 9, number) for number in numbers), 1 / 30))
    assert [row for _, missing, number in found for row in [*[None] * missing, number]][9:20] == [
        9,
        *[None] * 8,
        18,
        19,
    ]
