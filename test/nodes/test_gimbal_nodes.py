"""Bearings, the predictor and the follower over real DDS."""

import math
import re
import signal
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Quaternion, QuaternionStamped, TwistStamped, Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_support import ROOT, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Float32, Header

from siamfcpp_ros.camera.frozen import Repeat
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.msg import CameraEstimate, PictureMotion, Prediction, Track
from siamfcpp_ros.nodes.tracker.bearings import Bearings

SEEN = Estimate(State.TRACKING, Box.around(420, 190, 20, 20), velocity=(50, -25))
STILL_SCENE = replace(SEEN, velocity=(0, 0))


class Calibrated:
    def __init__(self, ros):
        self.ros, self.bearings = ros, Bearings(ros.node)
        self.infos = ros.node.create_publisher(CameraInfo, "camera_info", 1)

    def fill(self, second, estimate=SEEN, size=(640, 480)):
        return self.bearings.measure(Header(stamp=Time(sec=second), frame_id="optical"), 1, size, estimate)

    def calibrate(self, second, focal, **fields):
        info = CameraInfo(**{"width": 640, "height": 480, **fields})
        info.k = np.array([focal, 0, info.width / 2, 0, focal, info.height / 2, 0, 0, 1.0])
        info.header.stamp.sec, before = second, repr(self.fill(second)[0])
        self.ros.until(lambda: repr(self.fill(second)[0]) != before, lambda: self.infos.publish(info))


def test_bearings_follow_the_calibration_of_their_own_frame(ros):
    camera, rays = Calibrated(ros), ros.listen(Vector3Stamped, "track/ray")
    assert np.isnan(camera.fill(1)).all()
    camera.calibrate(1, 500.0)
    azimuth, elevation, azimuth_rate, elevation_rate = camera.fill(1)
    assert (azimuth, elevation) == pytest.approx((math.atan(0.2), math.atan2(50, math.hypot(500, 100))))
    assert azimuth_rate == pytest.approx(50 / 500 / 1.04, rel=1e-3) and 0.04 < elevation_rate < 0.05
    ros.until(lambda: rays and rays[-1].vector.z > 0, lambda: camera.fill(1))
    ray = rays[-1].vector
    assert (ray.x, ray.y, ray.z) == pytest.approx(np.array([100, -50, 500]) / math.hypot(100, 50, 500))
    assert rays[-1].header.frame_id == "optical"
    assert np.isnan(camera.fill(1, Estimate(State.LOST))).all()
    ros.until(lambda: math.isnan(rays[-1].vector.z))

    camera.calibrate(3, 1000.0)
    assert camera.fill(2)[0] == pytest.approx(azimuth)  # a frame from before the zoom
    zoomed = Estimate(State.TRACKING, Box.around(520, 140, 40, 40), velocity=(100, -50))
    assert camera.fill(3, zoomed) == pytest.approx((azimuth, elevation, 0, 0), abs=1e-6)

    assert np.isnan(camera.fill(3, size=(1280, 720))).all()
    camera.calibrate(4, 0.0)
    assert np.isnan(camera.fill(4)).all()
    for wrong in 200, -60, "60":
        assert not ros.node.set_parameters([Parameter("horizontal_fov", value=wrong)])[0].successful
    ros.node.set_parameters([Parameter("horizontal_fov", value=90)])
    assert camera.fill(4)[0] == pytest.approx(math.atan(100.5 / 320))


def test_a_calibration_that_was_latched_before_the_start_is_read(ros):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    info = CameraInfo(width=640, height=480, k=np.array([500, 0, 320, 0, 500, 240, 0, 0, 1.0]))
    ros.node.create_publisher(CameraInfo, "camera_info", latched).publish(info)
    camera = Calibrated(ros)
    ros.until(lambda: camera.fill(1)[0] == pytest.approx(math.atan(0.2)))
    camera.calibrate(2, 1000.0)
    assert camera.fill(2)[0] == pytest.approx(math.atan(0.1))


def test_binning_a_region_and_rectified_images_are_read_from_camera_info(ros):
    camera = Calibrated(ros)
    roi = type(CameraInfo().roi)(x_offset=100, y_offset=40, width=1280, height=960)
    camera.calibrate(1, 900.0, width=1920, height=1200, binning_x=2, binning_y=2, roi=roi)
    assert camera.fill(1)[0] == pytest.approx(math.atan((420 * 2 + 100 - 960) / 900))
    ros.node.set_parameters([Parameter("rectified", value=True)])
    projection = [400.0, 0, 300, 0, 0, 400, 240, 0, 0, 0, 1, 0]
    camera.calibrate(2, 900.0, p=np.array(projection), distortion_model="plumb_bob", d=[-0.3] * 5)
    assert camera.fill(2)[0] == pytest.approx(math.atan(120 / 400))


def test_a_camera_info_made_for_another_size_is_refused_with_a_reason(ros):
    camera = Calibrated(ros)
    info = CameraInfo(width=1280, height=720, k=np.array([277, 0, 160, 0, 277, 120, 0, 0, 1.0]))
    ros.until(lambda: camera.bearings.lenses.warning, lambda: camera.infos.publish(info))
    assert "made for 320x240" in camera.bearings.lenses.warning and np.isnan(camera.fill(1, size=(1280, 720))).all()
    ros.node.set_parameters([Parameter("horizontal_fov", value=90)])
    assert camera.fill(1, size=(1280, 720))[0] == pytest.approx(math.atan(-219.5 / 640))


def test_a_reported_zoom_replaces_a_calibration_only_once_it_changes(ros):
    camera, views = Calibrated(ros), ros.node.create_publisher(Float32, "camera/field_of_view", 1)

    def focal():
        return camera.bearings.focal_length(0, (640, 480))

    def report(focal_length):
        return lambda: views.publish(Float32(data=2 * math.atan(320 / focal_length)))

    ros.node.set_parameters([Parameter("horizontal_fov", value=90)])
    assert math.isnan(focal())  # a typed value that changes is no zoom
    ros.until(lambda: focal() == pytest.approx(600), report(600))
    camera.calibrate(1, 500.0)
    assert focal() == 500
    ros.until(lambda: focal() == pytest.approx(1500), report(1500))
    assert camera.fill(2)[0] == pytest.approx(math.atan(100.5 / 1500))


def test_the_learnt_lens_gives_the_bearings_where_there_is_no_calibration(ros):
    camera, estimates = Calibrated(ros), ros.node.create_publisher(CameraEstimate, "track/camera_estimate", 1)
    learnt = CameraEstimate(delay=0.3, focal_length=800.0, zoom=math.nan, lens_source=PictureMotion.NO_LENS)
    ros.until(lambda: camera.fill(1)[0] == pytest.approx(math.atan(100.5 / 800)), lambda: estimates.publish(learnt))
    assert camera.bearings.diagnostics()["learnt_delay_s"] == "0.300"
    camera.calibrate(1, 500.0)
    assert camera.fill(1)[0] == pytest.approx(math.atan(0.2))


class Tracks:
    """Stands in for the tracker: a target right of and above the centre, seen by a gimbal that does not move."""

    def __init__(self, ros):
        self.ros, self.publisher = ros, ros.node.create_publisher(Track, "track", 10)
        self.attitudes = ros.node.create_publisher(QuaternionStamped, "gimbal/attitude", 10)

    def __call__(self, state=Track.TRACKING, age=0.05, yaw=0.0):
        now = self.ros.node.get_clock().now().nanoseconds
        angles = (0.1, 0.05) if state == Track.TRACKING else (math.nan, math.nan)
        track = Track(state=state, target_id=1, azimuth=angles[0], elevation=angles[1])
        track.header.stamp.sec, track.header.stamp.nanosec = divmod(now - round(age * 1e9), 10**9)
        self.attitudes.publish(QuaternionStamped(quaternion=Quaternion(z=-math.sin(yaw / 2), w=math.cos(yaw / 2))))
        self.publisher.publish(track)
        self.sent = now


def diagnosed(ros, arrays, key):
    own = [status for array in arrays for status in array.status if status.name.startswith(ros.namespace + "/")]
    return own and {each.key: each.value for each in own[-1].values}[key]


def moving(commands):
    return bool(commands) and commands[-1].twist.angular.z != 0


def test_the_follower_turns_right_and_up_and_stops_in_time(ros):
    tracks, commands = Tracks(ros), ros.listen(TwistStamped, "gimbal/rates")
    predictions = ros.listen(Prediction, "track/prediction")
    follower = ros.start("siamfcpp_ros.nodes.follower", max_yaw_rate=20)
    ros.until(lambda: moving(commands) and predictions and predictions[-1].attitude_measured, tracks)
    first = next(each.twist for each in commands if each.twist.angular.z)
    assert first.angular.z < 0 and first.angular.y < 0  # right and up, about axes that point up and left
    assert first.linear.x == first.linear.y == first.linear.z == first.angular.x == 0

    def stops_in_time(state):
        """By the follower's own stamp. A busy machine may need several tries."""
        commands.clear()
        ros.until(lambda: moving(commands), tracks)
        tracks(state or Track.TRACKING)
        since = tracks.sent
        repeat = (lambda: tracks(state)) if state else None
        zero = ros.until(lambda: [c for c in commands if stamp_ns(c.header.stamp) > since and not moving([c])], repeat)
        ros.until(lambda: math.isnan(predictions[-1].azimuth), repeat)
        assert min(each.twist.angular.z for each in commands) >= -math.radians(20)
        return stamp_ns(zero[0].header.stamp) - since < 200e6 and predictions[-1].state == (state or Track.NO_CAMERA)

    for state in Track.LOST, Track.NO_CAMERA, None:
        assert any(stops_in_time(state) for _ in range(30))

    ros.until(lambda: "s old" in follower.log, lambda: tracks(age=2))
    ros.spin(0.3, lambda: tracks(age=2))
    assert not moving(commands)

    ros.until(lambda: moving(commands), tracks)
    assert follower.stop(signal.SIGTERM) == 0
    ros.until(lambda: not moving(commands))


def test_limits_change_live_and_the_heading_is_taken_from_odometry(ros):
    tracks, commands = Tracks(ros), ros.listen(TwistStamped, "gimbal/rates")
    ros.start("siamfcpp_ros.nodes.follower", timeout=5, max_age=3)
    ros.until(lambda: moving(commands), tracks)
    assert ros.set_parameter("follower", "max_yaw_rate", 1).successful
    ros.until(lambda: commands[-1].twist.angular.z == pytest.approx(-math.radians(1)), tracks)
    assert ros.set_parameter("follower", "max_yaw", -10).successful
    assert "must be under max_yaw" in ros.set_parameter("follower", "min_yaw", 0).reason
    assert not ros.set_parameter("follower", "gain", "high").successful
    ros.until(lambda: not moving(commands) and commands[-1].twist.angular.y < 0, tracks)

    poses, statuses = (
        ros.node.create_publisher(Odometry, "vehicle/odometry", 1),
        ros.listen(DiagnosticArray, "/diagnostics"),
    )
    ros.until(lambda: diagnosed(ros, statuses, "heading_known") == "False")
    ros.until(lambda: diagnosed(ros, statuses, "heading_known") == "True", lambda: poses.publish(Odometry()))


def test_a_picture_that_repeats_while_the_gimbal_turns_is_frozen_until_it_changes(ros):
    camera, tracks, commands = Calibrated(ros), Tracks(ros), ros.listen(TwistStamped, "gimbal/rates")
    statuses = ros.listen(DiagnosticArray, "/diagnostics")
    ros.node.set_parameters([Parameter("horizontal_fov", value=60)])
    follower = ros.start("siamfcpp_ros.nodes.follower", timeout=5, max_age=3)

    def frame(repeated, yaw_rate=0.0):
        now = ros.node.get_clock().now()
        camera.bearings.measure(Header(stamp=now.to_msg()), 1, (640, 480), STILL_SCENE, Repeat(repeated))
        tracks(yaw=yaw_rate * now.nanoseconds * 1e-9)

    ros.until(lambda: moving(commands), lambda: frame(False))
    ros.spin(1.5, lambda: frame(True))
    assert not camera.bearings.meter.freeze.frozen  # a still scene, and a gimbal that stands still
    ros.until(lambda: camera.bearings.meter.freeze.frozen and not moving(commands), lambda: frame(True, 0.2))
    ros.until(lambda: diagnosed(ros, statuses, "frozen") == "True" and "frozen" in follower.log, lambda: frame(True))
    ros.until(lambda: moving(commands) and not camera.bearings.meter.freeze.frozen, lambda: frame(False))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP])
def test_the_follower_commands_zero_as_it_shuts_down(ros, how):
    tracks, commands = Tracks(ros), ros.listen(TwistStamped, "gimbal/rates")
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be under nohup
    follower = ros.start("siamfcpp_ros.nodes.follower", timeout=5, max_age=3)  # so that nothing else stops it
    signal.signal(signal.SIGHUP, inherited)
    ros.until(lambda: moving(commands), tracks)
    assert follower.stop(how) == 0
    ros.until(lambda: not moving(commands))


def test_the_predictor_keeps_its_rate_and_steers_nothing(ros):
    tracks, predictions = Tracks(ros), ros.listen(Prediction, "track/prediction")
    ros.start("siamfcpp_ros.nodes.predictor", timeout=5, max_age=3)
    ros.until(lambda: predictions, tracks)
    assert ros.set_parameter("predictor", "rate", 20).successful
    predictions.clear()
    ros.until(lambda: len(predictions) > 30, tracks, period=0.3)
    assert np.median(np.diff([stamp_ns(each.header.stamp) for each in predictions])) == pytest.approx(50e6, rel=0.3)
    last = predictions[-1]
    assert (last.azimuth, last.elevation) == pytest.approx((0.1, 0.05), abs=1e-3)
    assert last.age >= 0.05 and last.uncertainty > 0
    assert ros.node.count_publishers("gimbal/rates") == 0


def test_the_demo_learns_its_rig_and_leaves_a_video_and_a_plot(tmp_path):
    command = [sys.executable, "-m", "siamfcpp_ros", "simulate", "--seconds", "4", "--out", str(tmp_path)]
    command += ["--rig", "together-mild", "--speed", "10"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    following, unmoved = map(float, re.search(r"([\d.]+) degrees RMS.*; ([\d.]+) RMS", done.stdout).groups())
    assert following < 0.6 * unmoved
    delay, zoom = map(float, re.search(r"delay of (\S+) s, and a zoom of (\S+)\.", done.stdout).groups())
    assert delay == pytest.approx(-0.1, abs=0.06) and zoom == pytest.approx(2, rel=0.12)
    with av.open(str(tmp_path / "gimbal.mp4")) as video:
        assert video.streams.video[0].frames > 80
    assert cv2.imread(str(tmp_path / "pointing_error.png")).std() > 10
    again = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert again.returncode == 1 and "exists already" in again.stderr
