import av
import cv2
import numpy as np
import pytest
from encodings_support import encode
from video_support import packets

from siamfcpp_ros.imaging.frame import BgrFrame, as_frame
from siamfcpp_ros.imaging.packets import PacketDecoder
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.sources.images import decode_image
from siamfcpp_ros.tracking.encodings import LAYOUTS, decode_compressed, decode_raw

COARSE = np.random.default_rng(0).integers(256, size=(10, 13, 1), dtype=np.uint8).repeat(3, axis=2)
SCENE = cv2.resize(COARSE, (240, 180))
DIM, DEEP = SCENE // 20 + 90, SCENE.astype(np.uint16) + 22000


def check(frame, scene=SCENE):
    """Both the whole frame and a crop show the scene with its contrast, and they agree."""
    whole, crop = frame.bgr(), frame.sample(40, 30, 1, (120, 120), (0, 0, 0))
    assert whole.std(axis=(0, 1)).min() > 25 and np.corrcoef(whole[..., 1].ravel(), scene[..., 1].ravel())[0, 1] > 0.85
    assert np.abs(crop.astype(int) - whole[30:150, 40:160]).mean() < 6


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_every_raw_encoding(encoding):
    check(decode_raw(*encode(DIM, encoding)))


@pytest.mark.parametrize(
    "pixels", [DIM, DIM[..., 0], DIM + np.uint8([60, 20, 0]), SCENE // 20, DEEP, DEEP[..., 0], 16 * (DEEP - 22000)]
)
def test_images_of_any_depth_level_and_cast(pixels):
    content = cv2.imencode(".png", pixels)[1].tobytes()
    check(decode_compressed(content))
    check(decode_image(content, "a.png"))


@pytest.mark.parametrize("size", [(240, 180), (1280, 960)])
def test_a_jpeg_with_only_a_few_levels(size):
    scene = cv2.resize(SCENE, size)
    check(decode_compressed(cv2.imencode(".jpg", scene // 64 + 85)[1]), scene)


def test_arrays_videos_and_packets(tmp_path):
    check(as_frame(DIM))
    check(as_frame(DIM).exact())
    with VideoWriter(tmp_path / "a.mp4", 20) as video:
        video.write(DIM)
    check(next(iter(open_source(tmp_path / "a.mp4")))[1])
    for picture, pixels in [(DIM, "yuv420p"), (8 * DEEP % 2**15, "yuv420p10le")]:
        decoder = PacketDecoder("h264")
        check(
            [*decoder.decode(packets([picture], pixels=pixels, quality=1)[0][1], lambda: (0, 0)), *decoder.flush()][0][
                1
            ]
        )


@pytest.mark.parametrize("pixels", ["gray16le", "gray12le", "gbrp16le", "yuv444p16le"])
def test_a_deep_video_keeps_its_depth(tmp_path, pixels):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 240, 180, pixels
        for picture in [av.VideoFrame.from_ndarray(DEEP, "rgb48le") for _ in range(3)] + [None]:
            container.mux(stream.encode(picture))
    stamps, frames = zip(*open_source(tmp_path / "a.mkv"), strict=True)
    assert stamps == (0, 0.04, 0.08)
    check(frames[2])


def test_ordinary_and_flat_pictures_are_left_alone_and_noise_is_not_blown_up():
    for picture in (SCENE, SCENE // 4, np.full_like(SCENE, 7)):
        assert BgrFrame(picture).bgr() is picture
    noise = np.random.default_rng(0).normal(20, 1.5, SCENE.shape).round().astype(np.uint8)
    assert BgrFrame(noise).bgr().std() < 5


def test_the_stretch_fades_in_without_a_step():
    contrasts = [BgrFrame((SCENE * share + 90).astype(np.uint8)).bgr().std() for share in np.arange(0.06, 0.3, 0.002)]
    assert np.abs(np.diff(contrasts)).max() < 4 and min(contrasts) > 9


def test_a_small_target_far_outside_the_band_keeps_its_detail():
    sky = DIM + 110
    sky[50:60, 50:55], sky[50:60, 55:60] = 20, 100
    picture = BgrFrame(sky).bgr()
    assert picture[55, 52, 0] + 15 < picture[55, 57, 0] < picture[70:].min()
