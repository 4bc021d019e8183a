import subprocess

import av
import cv2
import numpy as np
import pytest
from stream_support import needs
from video_support import packets

from siamfcpp_ros import UserError
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources import list_images, open_source
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import decode_raw


def test_a_folder_is_read_in_natural_order(tmp_path):
    names = ["img2.JPG", "IMG10.png", "img011.Jpeg", "img100.bmp"]
    for level, name in enumerate(names):
        cv2.imwrite(str(tmp_path / name), np.full((8, 8), 50 * level, np.uint8))
    for name in ("._img2.JPG", "groundtruth.txt"):
        (tmp_path / name).write_text("not an image")
    assert [path.name for path in list_images(tmp_path)] == names
    source = open_source(tmp_path, fps=10)
    assert source.length == 4
    assert [(stamp, frame.bgr()[0, 0, 2]) for stamp, frame in source] == [(0, 0), (0.1, 50), (0.2, 100), (0.3, 150)]


@pytest.mark.parametrize("name", ["1.png", "1.tiff"])
def test_a_thermal_image_is_stretched_as_the_node_stretches_it(tmp_path, name):
    counts = np.random.default_rng(0).integers(7000, 7150, (48, 64), np.uint16)
    cv2.imwrite(str(tmp_path / name), counts)
    ((_, frame),) = open_source(tmp_path)
    assert frame.bgr().std() > 20
    assert np.array_equal(frame.bgr(), decode_raw("mono16", 64, 48, 128, 0, counts.astype("<u2").tobytes()).bgr())


@pytest.mark.parametrize(
    ("channels", "dtype", "level"), [(4, np.uint8, 100), (3, np.uint16, 25700), (4, np.uint16, 25700)]
)
def test_colour_of_any_depth_becomes_bgr(tmp_path, channels, dtype, level):
    cv2.imwrite(str(tmp_path / "1.png"), np.full((8, 8, channels), level, dtype))
    ((_, frame),) = open_source(tmp_path)
    assert np.array_equal(frame.bgr(), np.full((8, 8, 3), 100))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("", "holds no images"),
        ("absent.mp4", "does not exist"),
        ("x/a.mp4", "not a video"),
        ("x/a.png", "not an image"),
    ],
)
def test_what_is_no_footage_is_refused_by_name(tmp_path, name, message):
    (tmp_path / "x").mkdir()
    (tmp_path / "x/a.mp4").write_text("nothing")
    (tmp_path / "x/a.png").touch()
    with pytest.raises(UserError, match=message):
        list(open_source(tmp_path / name))


@pytest.mark.parametrize("name", ["12:30.mp4", "a.MKV", "a.mov", "a.avi"])
def test_a_video_is_h264_and_reads_back(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    footage = Footage((161, 121), 6)
    with VideoWriter(name, 25) as video:
        for _, frame in footage:
            video.write(frame)
        video.write(np.full((480, 640, 3), 200, np.uint8))
    with av.open(str(tmp_path / name)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 162, 122)
    frames = list(open_source(name))
    assert [stamp for stamp, _ in frames] == [index / 25 for index in range(7)]
    assert np.abs(frames[5][1].bgr()[:121, :161].astype(int) - footage.picture(5)).mean() < 8
    assert abs(frames[6][1].bgr().mean() - 200) < 8


def ffmpeg(words):
    subprocess.run(["ffmpeg", "-v", "error", *words.split()], check=True)


@pytest.fixture
def plain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with VideoWriter("plain.mp4", 25) as video:
        for _, frame in Footage((160, 120), 6):
            video.write(frame)
    return [frame.bgr() for _, frame in open_source("plain.mp4")]


@needs("ffmpeg")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cover_picture_and_sound_in_front_are_passed_over(plain, name):
    cv2.imwrite("cover.jpg", np.zeros((480, 640, 3), np.uint8))
    ffmpeg(f"-i cover.jpg -f lavfi -i sine=d=1 -i plain.mp4 -map 0 -map 1 -map 2 -c:v copy {name}")
    assert np.array_equal([frame.bgr() for _, frame in open_source(name)], plain)


@needs("ffmpeg")
def test_a_turned_video_is_upright(plain):
    ffmpeg("-i plain.mp4 -c copy -metadata:s:v rotate=90 a.mp4")
    ffmpeg("-i a.mp4 -frames:v 1 shown.png")
    assert cv2.PSNR(next(iter(open_source("a.mp4")))[1].bgr(), cv2.imread("shown.png")) > 35


@needs("ffmpeg")
@pytest.mark.parametrize("stated", ["-c copy -aspect 16:9 a.mp4", "-c copy -aspect 16:9 a.mkv", "-vf setsar=4/3 a.ts"])
@pytest.mark.parametrize("name", ["b.mp4", "b.mkv", "b.avi"])
def test_pixels_that_are_not_square_keep_their_shape(plain, stated, name):
    ffmpeg(f"-i plain.mp4 {stated}")
    with VideoWriter(name, 25) as video:
        for _, frame in open_source(stated.split()[-1]):
            video.write(frame)
    with av.open(name) as container:
        assert float(container.streams.video[0].display_aspect_ratio) == pytest.approx(16 / 9, abs=0.01)


def test_each_frame_has_its_own_size(tmp_path):
    parts = [packets([np.full((48, width, 3), 90, np.uint8)] * 3) for width in (64, 96)]
    (tmp_path / "a.h264").write_bytes(b"".join(data for part in parts for _, data in part))
    assert [frame.width for _, frame in open_source(tmp_path / "a.h264")] == [64] * 3 + [96] * 3


@pytest.mark.parametrize("size", [(320, 240), (1280, 720), (300, 500)])
def test_generated_boxes_fit_the_vehicle_and_the_trees_hide_it(size):
    footage, empty = Footage(size, seed=1), Footage(size, seed=1)
    empty._vehicle = np.zeros_like(empty._vehicle)
    for index in (0, 40, 110):
        changed = np.abs(footage.picture(index).astype(int) - empty.picture(index)).max(axis=2) > 10
        box = footage.box(index)
        assert np.allclose(cv2.boundingRect(changed.astype(np.uint8)), box, atol=0.13 * box.width)
    hidden, empty = Footage(size, seed=1, occluder=True), Footage(size, seed=1, occluder=True)
    empty._vehicle = np.zeros_like(empty._vehicle)
    assert np.array_equal(hidden.picture(75), empty.picture(75))
    assert 25 <= np.isnan(hidden.truth()[:, 0]).sum() <= 33
