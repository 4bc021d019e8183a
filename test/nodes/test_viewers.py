"""Overlays and viewers' clicks, through real topics."""

import threading
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import rclpy
import yaml
from geometry_msgs.msg import Point, PointStamped
from picking_support import assert_is_clicked_box, read_cloud
from ros_support import image_message, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import ImageMarker

from siamfcpp_ros import Box, Estimate, State, UserError
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.pacing import Pacer
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.tracker import rviz_picture
from siamfcpp_ros.nodes.tracker.overlays import RVIZ_PICTURE, Overlays
from siamfcpp_ros.nodes.tracker.viewers import Viewers
from siamfcpp_ros.synthetic import Footage

RVIZ = yaml.safe_load((Path(__file__).parents[2] / "config/tracker.rviz").read_text())["Visualization Manager"]
TRACKED = Estimate(State.TRACKING, Box(200, 300, 160, 80), 0.9, 0.8)
RED_SPOT = 1000, 180


class Rig:
    """`Viewers` in a node of its own, with what it chooses and why it does not."""

    def __init__(self, ros):
        self.ros, self.choices, self.warnings, self.stamp = ros, [], [], 10**9
        remap = ["--ros-args", "-r", "image:=camera/raw"]
        self.node = rclpy.create_node("tracker", namespace=ros.namespace, context=ros.context, cli_args=remap)
        self.node.get_logger().warning = self.warnings.append
        ros.executor.add_node(self.node)
        self.stamps = set()
        self.overlays = Overlays(self.node)
        self.viewers = Viewers(self.node, self.overlays, self._choose, self.stamps.__contains__)
        self.pixels = np.full((720, 1280, 3), 90, np.uint8)
        cv2.circle(self.pixels, RED_SPOT, 20, (0, 0, 255), cv2.FILLED)

    def _choose(self, choice, stamp_ns, _delay=0):
        self.choices.append((*choice.box, stamp_ns))

    def header(self, stamp):
        return image_message(self.pixels[:1, :1], stamp).header

    def offer(self, estimate=TRACKED, frame=None):
        self.stamp += 10**7
        self.stamps.add(self.stamp)
        self.overlays.offer(self.header(self.stamp), frame or BgrFrame(self.pixels), estimate)

    def set(self, name, value):
        assert self.ros.set_parameter("tracker", name, value).successful

    def first(self, kind, topic):
        return self.ros.until(lambda got=self.ros.listen(kind, topic): got, self.offer)[0]  # noqa: B008

    def send(self, topic, message):
        """The choice that it makes, or the reason why it makes none."""
        self.choices.clear()
        self.warnings.clear()
        publisher = self.ros.node.create_publisher(type(message), topic, 1)
        self.ros.until(publisher.get_subscription_count)
        publisher.publish(message)
        (outcome,) = self.ros.until(lambda: self.choices + self.warnings)
        return outcome


@pytest.fixture
def rig(ros):
    rig = Rig(ros)
    yield rig
    rig.overlays.close()
    rig.node.destroy_node()


def point(x, y, z=0):
    return Point(x=float(x), y=float(y), z=float(z))


def rviz_click(x, y, z=0, frame=RVIZ["Global Options"]["Fixed Frame"]):
    click = PointStamped(header=Header(frame_id=frame), point=point(x, y, z))
    click.header.stamp.sec = 1_800_000_000
    return click


@pytest.mark.parametrize(("width", "scale"), [(0, 1), (320, 0.25), (4000, 1)])
def test_overlay_shows_the_box_and_leaves_the_frame_alone(rig, width, scale):
    rig.set("overlay.width", width)
    before = rig.pixels.copy()
    raw, jpeg = rig.first(Image, "track/image"), rig.first(CompressedImage, "track/image/compressed")
    picture = np.frombuffer(raw.data, np.uint8).reshape(raw.height, raw.width, 3)
    assert (raw.width, raw.height, raw.encoding, raw.header.frame_id) == (1280 * scale, 720 * scale, "bgr8", "camera")
    assert tuple(picture[round(300 * scale), round(280 * scale)]) == STATE_COLOURS[State.TRACKING]
    decoded = cv2.imdecode(np.frombuffer(jpeg.data, np.uint8), cv2.IMREAD_COLOR)
    assert cv2.absdiff(decoded, picture).mean() < 3
    assert np.array_equal(rig.pixels, before)


def test_marker_follows_the_box_and_goes_with_the_camera(rig):
    markers = rig.ros.listen(ImageMarker, "track/marker")
    rig.ros.until(lambda: markers, rig.offer)
    assert [(each.x, each.y) for each in markers[0].points] == [(200, 300), (360, 300), (360, 380), (200, 380)]
    rig.overlays.offer(rig.header(0), None, Estimate(State.NO_CAMERA))
    rig.ros.until(lambda: markers[-1].action == ImageMarker.REMOVE)
    assert not markers[-1].points


def test_frames_are_converted_only_for_subscribers_and_never_hold_up_tracking(rig):
    release, converted = threading.Event(), []

    class SlowFrame(BgrFrame):
        def bgr(self):
            converted.append(threading.current_thread())
            release.wait(60)
            raise RuntimeError("a bad frame")

    def offer():
        rig.offer(frame=SlowFrame(rig.pixels))

    markers = rig.ros.listen(ImageMarker, "track/marker")
    rig.ros.until(lambda: len(markers) > 2, offer)
    assert not converted
    images = rig.ros.listen(Image, "track/image")
    rig.ros.until(lambda: converted, offer)
    for _ in range(50):
        offer()
    assert len(converted) == 1
    assert converted[0] is not threading.current_thread()
    release.set()
    rig.ros.until(lambda: images, rig.offer)


@pytest.mark.parametrize(("camera", "limit", "expected"), [(30, 3, 3), (30, 20, 20), (30, 30, 30), (10, 25, 10)])
def test_pacer_keeps_the_mean_rate_under_jitter(camera, limit, expected):
    pacer = Pacer()
    arrivals = np.arange(100 * camera) / camera + np.random.default_rng(0).uniform(0, 0.01, 100 * camera)
    assert sum(pacer.passes(0, limit, now) for now in arrivals) / 100 == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("shape", [(720, 1280), (1500, 1100)])
def test_a_point_picked_in_rviz_comes_back_as_its_pixel_on_the_frame_shown(rig, shape):
    rig.pixels = cv2.circle(np.full((*shape, 3), 90, np.uint8), RED_SPOT, 20, (0, 0, 255), cv2.FILLED)
    rig.set("rviz.rate", 0.1)
    cloud = rig.first(PointCloud2, RVIZ["Displays"][0]["Topic"]["Value"])
    rig.offer()
    positions, colours = read_cloud(cloud)
    assert cloud.header.frame_id == RVIZ["Global Options"]["Fixed Frame"]
    assert np.abs(positions[:, 2]).max() < 1e-30
    assert (colours == STATE_COLOURS[State.TRACKING][::-1]).all(axis=1).any()
    spot = positions[(colours == (255, 0, 0)).all(axis=1)].mean(axis=0)
    assert spot[0] > 0 and spot[1] > 0  # to the right and up
    x, y, *rest = rig.send(RVIZ["Tools"][0]["Topic"], rviz_click(*spot))
    assert (x, y) == pytest.approx(RED_SPOT, abs=3)
    assert rest == [0, 0, stamp_ns(cloud.header.stamp)]


def test_a_late_rviz_click_is_on_an_earlier_picture(rig):
    rig.set("rviz.rate", 60.0)
    clouds = rig.ros.listen(PointCloud2, RVIZ_PICTURE)
    rig.ros.until(lambda: clouds, rig.offer)
    seen_at = time.monotonic()
    rig.ros.spin(2)
    seen = stamp_ns(clouds[-1].header.stamp)
    rig.ros.until(lambda: stamp_ns(clouds[-1].header.stamp) > seen, rig.offer)
    rig.set("viewing_delay", time.monotonic() - seen_at)
    assert rig.send("clicked_point", rviz_click(0, 0)) == (640, 360, 0, 0, seen)


def test_rviz_points_elsewhere_are_ignored_with_a_reason(rig):
    assert "no frame" in rig.send("clicked_point", rviz_click(0, 0))
    rig.offer()
    assert "'map'" in rig.send("clicked_point", rviz_click(0, 0, frame="map"))
    for place in (1.3, 0), (0, -0.7), (0, 0, 1), (np.nan, 0), (0, 0, np.nan):
        assert "off the picture" in rig.send("clicked_point", rviz_click(*place))


def test_rviz_draws_points_that_touch_so_that_no_click_falls_through():
    assert rviz_picture.PITCH < RVIZ["Displays"][0]["Size (m)"] < 1.1 * rviz_picture.PITCH


def test_rqt_clicks_on_the_camera_and_on_a_reduced_overlay(rig):
    rig.set("overlay.width", 320)
    rig.offer()
    for transport in "", "/compressed":
        assert rig.send(f"camera/raw{transport}_mouse_left", point(100, 50)) == (100, 50, 0, 0, 0)
        assert rig.send(f"track/image{transport}_mouse_left", point(100, 50)) == (400, 200, 0, 0, 0)
    assert rig.send("track/image_mouse_left", point(320, 180))[:2] == (1280, 720)
    assert "off the 320x180" in rig.send("track/image_mouse_left", point(400, 50))


def test_a_click_on_a_slow_overlay_is_on_the_frame_that_it_showed(rig):
    rig.set("overlay.rate", 0.001)
    shown = stamp_ns(rig.first(CompressedImage, "track/image/compressed").header.stamp)
    rig.offer()
    assert rig.send("track/image_mouse_left", point(7, 9)) == (7, 9, 0, 0, shown)
    by_its_own_clock = PointStamped(header=rig.header(5), point=point(7, 9))
    assert rig.send("track/image/click", by_its_own_clock) == (7, 9, 0, 0, shown)
    assert rig.send("camera/raw_mouse_left", point(7, 9)) == (7, 9, 0, 0, 0)


def test_the_last_picture_of_a_camera_that_is_down_keeps_its_stamp(rig):
    rig.offer()
    pictures = rig.ros.listen(CompressedImage, "track/image/compressed")
    rig.ros.until(lambda: pictures, lambda: rig.overlays.offer(rig.header(10**12), None, Estimate(State.NO_CAMERA)))
    assert stamp_ns(pictures[0].header.stamp) == rig.stamp


def test_foxglove_stamp_counts_only_if_a_frame_had_it(rig):
    rig.offer()
    seen = rig.stamp
    rig.offer()
    for stamp, expected in (seen, seen), (seen + 1, 0), (0, 0):
        click = PointStamped(header=rig.header(stamp), point=point(7, 9))
        assert rig.send("foxglove/cursor/click", click) == (7, 9, 0, 0, expected)


def test_foxglove_click_is_on_the_picture_that_it_shows(rig):
    rig.set("overlay.width", 640)
    rig.offer()
    click = PointStamped(point=point(100, 50))
    recorder = rclpy.create_node("recorder", namespace=rig.ros.namespace, context=rig.ros.context)
    recorder.create_subscription(Image, "track/image", print, 1)
    assert rig.send("foxglove/cursor/click", click)[:2] == (100, 50)
    recorder.destroy_node()
    rig.first(CompressedImage, "track/image/compressed")
    assert rig.send("foxglove/cursor/click", click)[:2] == (200, 100)
    rig.ros.listen(Image, "camera/raw")
    assert "camera/raw/click" in rig.send("foxglove/cursor/click", click)
    assert rig.send("camera/raw/click", click)[:2] == (100, 50)
    assert rig.send("track/image/click", click)[:2] == (200, 100)


def test_a_detection_hands_over_its_box_and_frame(rig):
    detection = pytest.importorskip("vision_msgs.msg").Detection2D(header=rig.header(5 * 10**9))
    box = detection.bbox
    box.center.position.x, box.center.position.y, box.size_x, box.size_y = 100.0, 80.0, 40.0, 20.0
    assert rig.send("target_detection", detection) == (80, 70, 40, 20, 5 * 10**9)


def test_an_empty_detection_is_not_a_click(rig):
    box = SimpleNamespace(center=SimpleNamespace(position=point(0, 0)), size_x=0.0, size_y=0.0)
    with pytest.raises(UserError, match="no size"):  # not through the topic, so as to run without vision_msgs
        rig.viewers._detection(SimpleNamespace(header=Header(), bbox=box))


def test_publish_point_starts_the_real_tracker_on_the_vehicle(ros):
    footage = Footage()
    ros.start("siamfcpp_ros.nodes.tracker", history_seconds=30)
    camera = ros.node.create_publisher(Image, "image", 1)
    clicks = ros.node.create_publisher(PointStamped, "clicked_point", 1)
    tracks, clouds = ros.listen(Track, "track"), ros.listen(PointCloud2, RVIZ_PICTURE)

    def film():
        camera.publish(image_message(footage.picture(0), time.time_ns()))

    ros.until(lambda: clouds and any(each.updated for each in tracks) and clicks.get_subscription_count(), film, 0.1)
    column, row = np.multiply(footage.box(0).centre, clouds[-1].width / 640).astype(int)
    clicks.publish(rviz_click(*read_cloud(clouds[-1])[0][row * clouds[-1].width + column]))
    track = ros.until(lambda: [each for each in tracks if each.state == Track.TRACKING], film, 0.1)[0]
    assert_is_clicked_box(Box(track.x, track.y, track.width, track.height), footage.box(0))
