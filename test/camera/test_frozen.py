"""A frozen picture against a still scene, with real pixels and a real codec."""

import math
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from benchmarks.closed_loop import Following, fly, true_boxes
from siamfcpp_ros.camera.frozen import FreezeWatch, Repeat, RepeatFinder
from siamfcpp_ros.estimate import NO_BOX, Box, Estimate, State
from siamfcpp_ros.geometry.attitude import STILL, Attitude
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.simulation.gimbal import HOME, Scenario, World

SIZE = 320, 240
NOISE = np.random.default_rng(0).normal(0, 2, (7, *SIZE[::-1], 3))


def noisy():
    frames = iter(range(10**6))
    return lambda picture: (picture + NOISE[next(frames) % len(NOISE)]).clip(0, 255).astype(np.uint8)


def jpeg():
    random = np.random.default_rng(0)
    return lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [1, int(random.integers(70, 90))])[1], 1)


def h264():
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = *SIZE, "yuv420p", Fraction(1, 30)
    encoder.bit_rate, encoder.gop_size, encoder.options = 600_000, 8, {"tune": "zerolatency", "preset": "veryfast"}

    def coded(picture):
        (packet,) = encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24"))
        return decoder.decode(packet)[0].to_ndarray(format="bgr24")

    return coded


def flown(link, seconds, controller=None, off_centre=0.0, **scenario):
    """Returns the trial, and the times at which the tracker node took the picture for frozen."""
    world, controller = World(Scenario(size=SIZE, **scenario)), controller or Following()
    boxes, finder, frozen = true_boxes(world, noise=0.3), RepeatFinder(), []

    def seen(frame):
        if controller.bearings.freeze.frozen:
            frozen.append(frame.stamp_ns * 1e-9)
        frame = frame._replace(attitude=Attitude(frame.attitude.yaw - off_centre, frame.attitude.pitch))
        estimate, _ = boxes(frame)
        return estimate, finder.compare(BgrFrame(link(world.picture(frame.time, frame.attitude))), estimate.box)

    return fly(world, seen, controller, seconds), frozen


@pytest.mark.parametrize("link", [noisy, jpeg, h264])
def test_a_frozen_picture_that_is_encoded_anew_stops_the_gimbal(link):
    trial, frozen = flown(link(), 4, speed=math.radians(10), frozen_at=2.5)
    assert 2.5 < frozen[0] < 3.3 and len(frozen) > 15 and not trial.after(3.4).commands.any()


@pytest.mark.parametrize(("link", "latency"), [(noisy, 0.12), (h264, 1.0)])
def test_a_still_scene_from_a_live_camera_is_not_frozen(link, latency):
    trial, frozen = flown(link(), 4, off_centre=0.1, speed=0, shake=0, latency=latency, stamp_on_arrival=True)
    assert not frozen and trial.attitudes[-1, 0] > 0.03


def test_a_still_scene_is_not_frozen_for_a_gimbal_that_ignores_its_commands():
    controller = Following()
    rates = controller.rates
    controller.rates = lambda now: rates(now) and STILL
    assert not flown(noisy(), 4, controller, off_centre=0.1, speed=0, shake=0)[1]


def test_a_blank_sky_behind_a_crosshair_and_a_slow_drift_are_no_still_picture():
    sky, finder, link = np.full((*SIZE[::-1], 3), 200, np.uint8), RepeatFinder(), noisy()
    cv2.drawMarker(sky, (165, 125), (0, 0, 0), cv2.MARKER_CROSS, 200, 2)
    assert not any(finder.compare(BgrFrame(link(sky)), NO_BOX) for _ in range(5))
    world = World(Scenario(size=SIZE, shake=0))
    drift = [world.picture(0, HOME._replace(yaw=math.radians(0.05) * frame)) for frame in range(30)]
    repeats = [finder.compare(BgrFrame(link(picture)), NO_BOX) for picture in drift]
    assert 3 <= repeats.count(Repeat.NO) < 15


@pytest.mark.parametrize(("speed", "seconds", "frozen"), [(60, 1, True), (3, 1, False), (200, 0.2, False)])
def test_without_a_gimbal_only_a_brisk_picture_that_stops_dead_is_frozen(speed, seconds, frozen):
    watch, moving = FreezeWatch(), Estimate(State.TRACKING, velocity=(speed, 0))
    for frame, stamp in enumerate(np.arange(-seconds, 0.6, 1 / 30)):
        watch.see(stamp, moving, Repeat.EXACTLY if stamp > 0 or frame % 2 else Repeat.NO, 640)  # frames come doubled
        assert not (watch.frozen and stamp < 0.2)
    assert watch.frozen == frozen
    watch.see(0.7, moving, Repeat.NO, 640)
    assert not watch.frozen


def test_a_target_that_moves_on_while_the_middle_of_the_picture_repeats_is_no_repeat():
    finder, car = RepeatFinder(), np.random.default_rng(0).integers(0, 255, (20, 40, 3))

    def repeated(x):
        sky = np.full((480, 640, 3), 255, np.uint8)
        sky[100:120, x : x + 40] = car
        return finder.compare(BgrFrame(sky), Box(x, 100, 40, 20)) is Repeat.EXACTLY

    assert [repeated(x) for x in (500, 501, 502, 502, 502, 503)] == [False, False, False, True, True, False]
