"""The size of a compact recording's frames."""

import cv2
import numpy as np

from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.jpeg import CompactJpeg
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import decode_compressed


def test_every_frame_takes_under_a_tenth_of_a_raw_one_and_the_quality_returns_after_noise():
    encoder, generator, clean = CompactJpeg(), np.random.default_rng(0), Footage((320, 240)).picture(0)
    errors = []
    for noise in [0] * 3 + [10, 30, 30] + [0] * 80:
        picture = (clean + generator.normal(0, noise, clean.shape)).clip(0, 255).astype(np.uint8)
        data = encoder.encode(BgrFrame(picture))
        assert data.size < picture.size / 10
        errors.append(cv2.PSNR(cv2.imdecode(data, cv2.IMREAD_COLOR), picture))
    assert errors[6] < errors[-1] > errors[2] - 2 > 26


def test_a_copy_keeps_the_shape_of_its_pixels():
    frame = BgrFrame(Footage((320, 240)).picture(0))
    frame.pixel_aspect = 64 / 45
    assert decode_compressed(CompactJpeg().encode(frame).ravel()).pixel_aspect == 64 / 45
