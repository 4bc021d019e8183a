import contextlib
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from encodings_support import encode

from siamfcpp_ros import UserError
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import LAYOUTS, decode_compressed, decode_raw

ENCODINGS = [*LAYOUTS, "yuv422", "yuv422_yuy2"]
FILL = (10, 200, 90)


@pytest.fixture(scope="module")
def picture():
    """Smooth enough to survive any subsampling, and steep enough that a shift of half a pixel shows."""
    coarse = np.random.default_rng(0).integers(40, 216, (10, 13, 3), np.uint8)
    return cv2.resize(coarse, (240, 180), interpolation=cv2.INTER_CUBIC)


def difference(one, other):
    return np.abs(one.astype(int) - other)


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if not name.endswith("16") and name != "nv24"])
def test_whole_frames_match_an_independent_conversion(picture, encoding):
    arguments = encode(picture, encoding)
    if encoding.startswith("nv"):
        planes = np.frombuffer(arguments[-1], np.uint8).reshape(270, 240)
        expected = cv2.cvtColor(planes, getattr(cv2, f"COLOR_YUV2BGR_{encoding.upper()}"))
    else:
        convert = pytest.importorskip("rosbags.image").image_to_cvimage
        fields = zip(("encoding", "width", "height", "step", "is_bigendian", "data"), arguments, strict=True)
        expected = convert(SimpleNamespace(**dict(fields)), "bgr8")
    assert np.array_equal(decode_raw(*arguments).bgr(), expected)
    assert encoding == "mono8" or difference(expected, picture).mean() < 3


@pytest.mark.parametrize("encoding", ["rgb16", "bgr16", "rgba16", "bgra16", "nv16", "nv24"])
def test_deep_colour_and_finer_yuv_give_the_picture(picture, encoding):
    errors = difference(decode_raw(*encode(picture, encoding)).bgr(), picture)
    assert errors.mean() < 1 if encoding.startswith("nv") else not errors.any()


@pytest.mark.parametrize("encoding", ["nv12", "nv16", "nv24"])
def test_a_step_that_counts_all_the_planes(picture, encoding):
    _, width, height, _, _, data = arguments = encode(picture, encoding)
    frame = decode_raw(encoding.upper(), width, height, len(data) // height, 0, data)
    assert np.array_equal(frame.bgr(), decode_raw(*arguments).bgr())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (16, True), (3, False)])
def test_samples_match_the_converted_frame(picture, encoding, padding, big_endian):
    frame = decode_raw(*encode(picture, encoding, padding, big_endian))
    assert np.array_equal(frame.bgr(), decode_raw(*encode(picture, encoding)).bgr())
    yuv = encoding[0] in "uyn"  # OpenCV repeats their colour in blocks, where a sample interpolates it
    whole, random = BgrFrame(picture if yuv else frame.bgr()).exact(), np.random.default_rng(1)
    for step in (0.3, 1, 1.25, 1.4, 1.6, 2.7, 3.6):
        size = tuple(random.integers(40, 48, 2).tolist())
        left, top = random.uniform(3, 8, 2)
        sample = frame.sample(left, top, step, size, FILL)
        assert sample.shape == (size[1], size[0], 3) and sample.dtype == np.uint8 and sample.flags.c_contiguous
        errors = {
            (x, y): difference(sample, whole.sample(left + x, top + y, step, size, FILL)).mean()
            for x, y in [(0, 0), (0.6, 0), (-0.6, 0), (0, 0.6), (0, -0.6)]
        }
        assert errors[0, 0] < (1.5 if step < 1.3 and not yuv else 2 + 1.7 * step), step
        assert min(errors, key=errors.get) == (0, 0), step


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_sample_is_filled_outside_the_frame(encoding):
    random = np.random.default_rng(2)
    for _ in range(60):
        width, height = (2 * random.integers(2, 12, 2)).tolist()
        frame = decode_raw(*encode(np.full((height, width, 3), 120, np.uint8), encoding, big_endian=True))
        (left, top), step = random.uniform(-40, 30, 2), float(np.exp(random.uniform(-3, 3)))
        size = tuple(random.integers(1, 30, 2).tolist())
        sample = frame.sample(left, top, step, size, FILL)
        x, y = np.meshgrid(left + step * np.arange(size[0]), top + step * np.arange(size[1]))
        assert (sample[(x < -1) | (x > width) | (y < -1) | (y > height)] == FILL).all()
        inside = sample[(x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)]
        assert (difference(inside, frame.bgr()[0, 0]) <= 1).all()


@pytest.mark.parametrize("encoding", LAYOUTS)
def test_a_4k_frame_is_neither_copied_nor_converted(encoding):
    data = np.zeros(3840 * 2160 * 8 + 2160 * 64, np.uint8)
    layout = LAYOUTS[encoding]
    tracemalloc.start()
    frame = decode_raw(encoding, 3840, 2160, 3840 * layout.channels * layout.depth + 64, 1, data)
    for step in (1, 1.5, 8, 30):
        frame.sample(-5.0, -5.0, step, (255, 255), FILL)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize(
    "view",
    [
        lambda pixels: pixels[..., ::-1],
        lambda pixels: pixels[::-1],
        lambda pixels: pixels[:, ::-1],
        lambda pixels: pixels.transpose(1, 0, 2),
        lambda pixels: np.broadcast_to(pixels[:, :1], pixels.shape),
    ],
)
def test_a_view_of_an_array_gives_the_samples_of_its_copy_without_being_copied(view):
    pixels = view(np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8))
    packed = BgrFrame(pixels.copy())
    tracemalloc.start()
    for step in (0.5, 2, 9):
        arguments = -4.25, 7.25, step, (99, 99), FILL
        assert np.array_equal(BgrFrame(pixels).sample(*arguments), packed.sample(*arguments))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.size / 10


@pytest.mark.parametrize("encoding", [*LAYOUTS, "jpeg"])
def test_a_deep_copy_outlives_the_buffer(picture, encoding):
    if encoding == "jpeg":
        frame = decode_compressed(data := cv2.imencode(".jpg", cv2.resize(picture, (1280, 720)))[1])
    else:
        *fields, content = encode(picture, encoding, padding=16)
        frame = decode_raw(*fields, data := np.frombuffer(content, np.uint8).copy())
    crop, kept = frame.sample(3, 4, 2, (50, 50), FILL), frame.copy()
    data[:] = 0
    assert np.array_equal(kept.sample(3, 4, 2, (50, 50), FILL), crop)


def thermal(counts):
    return decode_raw("mono16", counts.shape[1], counts.shape[0], 2 * counts.shape[1], 0, counts.astype("<u2"))


def test_a_thermal_band_fills_the_range_and_ignores_something_small_and_hot(picture):
    counts = 7000 + 2 * picture[..., 0].astype(np.uint16)
    before = thermal(counts).bgr()
    assert np.ptp(before) > 140 and np.corrcoef(before[..., 0].ravel(), counts.ravel())[0, 1] > 0.999
    counts[:20, :20] = 60000
    after = thermal(counts).bgr()
    assert (after[:20, :20] == 255).all() and difference(before, after)[20:].max() <= 3


def test_the_stretch_is_steady_as_the_camera_moves():
    footage = Footage((320, 240), 40)
    levels = []
    for index in range(40):
        counts = 7000 + 5 * footage.picture(index)[..., 1].astype(np.uint16)
        counts[0, 0] = 7600
        levels.append(int(thermal(counts).bgr()[0, 0, 0]))
    assert np.abs(np.diff(levels)).max() <= 5


def test_a_flat_thermal_scene_is_not_blown_up():
    assert np.ptp(thermal(np.random.default_rng(0).integers(7000, 7004, (40, 40))).bgr()) <= 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("32FC1", 8, 8, 32, 0, bytes(256)), "'32FC1' is not one of bgr8"),
        (("bgr8", 0, 0, 0, 0, b""), "each side"),
        (("bgr8", 8, 8, 8, 0, bytes(192)), "24 bytes a row"),
        (("bgr8", 8, 8, 24, 0, bytes(191)), "needs 192 bytes, but has 191"),
        (("nv12", 8, 8, 8, 0, bytes(64)), "needs 96 bytes"),
        (("yuyv", 7, 8, 14, 0, bytes(112)), "2x1 blocks"),
    ],
)
def test_malformed_raw_frames_are_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        decode_raw(*arguments)


def test_compressed_frames(picture):
    def round_trip(suffix, pixels, format_="", options=()):
        return decode_compressed(cv2.imencode(suffix, pixels, options)[1].tobytes(), format_).bgr()

    assert difference(round_trip(".jpg", picture, "rgb8; jpeg compressed bgr8"), picture).mean() < 3
    assert difference(round_trip(".jpg", picture, "jpeg", (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)), picture).mean() < 3
    for pixels in (picture, cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), picture.astype(np.uint16) * 257):
        assert np.array_equal(round_trip(".png", pixels), picture)
    for encoding, dtype in [("mono8", np.uint8), ("mono16", "<u2"), ("bayer_grbg8", np.uint8)]:
        raw = encode(picture, encoding)
        pixels = np.frombuffer(raw[-1], dtype).reshape(180, 240)
        assert np.array_equal(round_trip(".png", pixels, f"{encoding}; png compressed "), decode_raw(*raw).bgr())


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_damaged_compressed_frames_raise_nothing_but_user_errors(picture, suffix):
    content, random = cv2.imencode(suffix, picture[:32, :32])[1], np.random.default_rng(3)
    for length in (0, 1, 3, 17, 23, 100):
        with pytest.raises(UserError):
            decode_compressed(content[:length])
    for _ in range(100):
        damaged = content.copy()
        damaged[random.integers(len(content), size=3)] = random.integers(256, size=3)
        with contextlib.suppress(UserError):
            assert decode_compressed(damaged).sample(0, 0, 1.0, (8, 8), FILL).shape == (8, 8, 3)


UNDER_A_CAP = """
import pathlib, resource, sys
from siamfcpp_ros import UserError
from siamfcpp_ros.tracking.encodings import decode_compressed, decode_raw
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 50_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
calls = [(decode_compressed, pathlib.Path(name).read_bytes()) for name in sys.argv[1:]]
for call, *arguments in [*calls, (decode_raw, "bgr8", 30000, 30000, 90000, 0, bytes(99))]:
    try:
        call(*arguments)
    except UserError as error:
        print(error)
"""


def test_huge_claims_are_refused_under_a_memory_cap(picture, tmp_path):
    png, jpeg = (bytearray(cv2.imencode(suffix, picture)[1]) for suffix in (".png", ".jpg"))
    struct.pack_into(">II", png, 16, 30000, 30000)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 30000, 30000)
    (tmp_path / "png").write_bytes(png)
    (tmp_path / "jpeg").write_bytes(jpeg)
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path / "png", tmp_path / "jpeg"]
    lines = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2]).splitlines()
    assert len(lines) == 3 and all("past the limit" in line for line in lines[:2]) and "but has 99" in lines[2]
