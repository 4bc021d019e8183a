import contextlib

import cv2
import numpy as np
import pytest

from siamfcpp_ros import UserError
from siamfcpp_ros.imaging import jpeg
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.tracking.encodings import decode_compressed

FILL = (10, 200, 90)
WIDTH, HEIGHT = 1283, 723
PICTURE = cv2.resize(np.random.default_rng(0).integers(20, 236, (19, 33, 3), np.uint8), (WIDTH, HEIGHT))
SAMPLING = getattr(cv2, "IMWRITE_JPEG_SAMPLING_FACTOR", 7)
KINDS = [(), (SAMPLING, 0x211111), (SAMPLING, 0x111111), (SAMPLING, 0x411111), (cv2.IMWRITE_JPEG_RST_INTERVAL, 7)]


@pytest.mark.parametrize("options", KINDS)
def test_samples_are_those_of_the_whole_picture(options, capfd):
    content, random = cv2.imencode(".jpg", PICTURE, options)[1], np.random.default_rng(1)
    whole = cv2.imdecode(content, cv2.IMREAD_COLOR)
    for _ in range(12):
        frame = decode_compressed(content)
        assert isinstance(frame, jpeg.JpegFrame)
        for _ in range(4):
            step, size = float(np.exp(random.uniform(-1, 3))), tuple(random.integers(1, 120, 2).tolist())
            left, top = random.uniform(-60, WIDTH), random.uniform(-60, HEIGHT)
            errors = frame.sample(left, top, step, size, FILL).astype(int)
            errors -= BgrFrame(whole).sample(left, top, step, size, FILL)
            assert np.abs(errors).mean() < (0.5 if step < 1.3 else 1.5 + 1.6 * min(step, 8))
    assert np.array_equal(frame.bgr(), whole) and not capfd.readouterr().err


@pytest.mark.parametrize("step", [1, 2, 4, 8])
def test_a_reduced_sample_is_not_shifted(step):
    sample = decode_compressed(cv2.imencode(".jpg", PICTURE)[1]).sample(201.3, 99.6, step, (72, 72), FILL).astype(int)
    errors = {
        (x, y): np.abs(sample - BgrFrame(PICTURE).exact().sample(201.3 + x, 99.6 + y, step, (72, 72), FILL)).mean()
        for x, y in [(0, 0), (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]
    }
    assert min(errors, key=errors.get) == (0, 0)


@pytest.mark.parametrize(("step", "reductions"), [(0.5, [1]), (2, [2]), (4, [4, 2])])
def test_a_large_target_is_decoded_reduced_and_its_crops_share_that(monkeypatch, step, reductions):
    frame, read, asked = decode_compressed(cv2.imencode(".jpg", PICTURE)[1]), jpeg._read, []
    monkeypatch.setattr(jpeg, "_read", lambda content, reduction: asked.append(reduction) or read(content, reduction))
    for each in step, 1.8, 9:
        frame.sample(300, 100, each, (80, 80), FILL)
    assert asked == reductions


def test_damage_is_refused_at_once_or_not_at_all():
    content, random, refused = cv2.imencode(".jpg", PICTURE)[1], np.random.default_rng(2), 0
    with contextlib.suppress(UserError):
        assert not isinstance(decode_compressed(content[:-999]), jpeg.JpegFrame)
    for attempt in range(60):
        damaged = content.copy()
        places = random.integers(700 if attempt % 2 else len(content), size=3)
        damaged[places] = 0xFF if attempt % 4 == 0 else random.integers(256, size=3)
        try:
            frame = decode_compressed(damaged)
        except UserError:
            refused += 1
            continue
        assert frame.sample(500, 400, 2, (99, 99), FILL).shape == frame.sample(0, 0, 12, (99, 99), FILL).shape
    assert 0 < refused < 60


def test_a_probe_tells_a_repeated_frame_without_decoding():
    first, again, other = (decode_compressed(cv2.imencode(".jpg", each)[1]) for each in (PICTURE, PICTURE, PICTURE + 1))
    assert first.probe() == again.probe() != other.probe() and not first._sampled
    assert BgrFrame(PICTURE).probe() == BgrFrame(PICTURE.copy()).probe() != BgrFrame(PICTURE + 1).probe()
