"""The locator in a process of its own, fed as mavros and the tracker would feed it."""

import math
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, QuaternionStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from ros_support import ROOT, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CameraInfo, NavSatFix, Range
from std_msgs.msg import String
from visualization_msgs.msg import Marker

from siamfcpp_ros.geometry.attitude import rotation_matrix
from siamfcpp_ros.geometry.ground import BodyPose, Mount
from siamfcpp_ros.locating.locator import Location
from siamfcpp_ros.msg import CameraEstimate, Prediction, Track
from siamfcpp_ros.nodes.common.messages import LATCHED, time_message
from siamfcpp_ros.nodes.locator.outputs import transforms

STEP = 50_000_000
NORTH = (0.0, 0.0, math.sin(math.pi / 4), math.cos(math.pi / 4))
DOWN_45 = (0.0, math.sin(math.pi / 8), 0.0, math.cos(math.pi / 8))
FOCAL = 500


def assign(message, values):
    for name, value in zip("xyzw", values, strict=False):
        setattr(message, name, float(value))


def xyz(message):
    return [message.x, message.y, message.z]


class Rig:
    """An aircraft at (10, 20, 40) that faces north, with a camera 45 degrees down, and a dot on the optical axis."""

    def __init__(self, ros, **parameters):
        self.ros, self.now, self.speed = ros, 1_800_000_000 * 10**9, 0.0
        self.process = ros.start("siamfcpp_ros.nodes.locator", **parameters)
        self.odometries, self.fixes = ros.listen(Odometry, "target/odometry"), ros.listen(NavSatFix, "target/fix")
        self.reports = ros.listen(DiagnosticArray, "/diagnostics")
        pose, attitude = Odometry(child_frame_id="base_link"), QuaternionStamped()
        pose.header.frame_id = "odom"
        assign(pose.pose.pose.position, (10, 20, 40))
        assign(pose.pose.pose.orientation, NORTH)
        assign(attitude.quaternion, DOWN_45)
        track = Track(state=Track.TRACKING, target_id=1, x=319.5, y=239.5, width=1.0, height=1.0)
        track.image_width, track.image_height = 640, 480
        self.sent = {"vehicle/odometry": pose, "gimbal/attitude": attitude, "track": track}
        self._publishers = {}

    def step(self):
        self.now += STEP
        if pose := self.sent.get("vehicle/odometry"):
            pose.pose.pose.position.x += self.speed * STEP * 1e-9
        for topic, message in self.sent.items():
            if topic not in self._publishers:
                self._publishers[topic] = self.ros.node.create_publisher(type(message), topic, qos_profile_sensor_data)
            if hasattr(message, "header"):
                message.header.stamp = time_message(self.now)
            self._publishers[topic].publish(message)

    def until(self, condition):
        return self.ros.until(condition, self.step, 0.02)

    def settles_at(self, place, tolerance=0.05):
        def settled():
            places = [xyz(each.pose.pose.position) for each in self.odometries[-15:]]
            return len(places) == 15 and all(math.dist(each, place) < tolerance for each in places)

        self.odometries.clear()
        self.until(settled)
        return self.odometries[-1]

    def falls_silent(self, why):
        since = self.now
        self.until(lambda: why in self.process.log and self.now > since + 10 * STEP)
        assert not [each for each in self.odometries if stamp_ns(each.header.stamp) > since]


def test_it_gives_the_place_the_fix_and_markers_and_says_why_when_it_cannot(ros):
    rig, markers = Rig(ros), ros.listen(Marker, "target/marker")
    odometry = rig.settles_at((10, 60, 0))
    assert (odometry.header.frame_id, odometry.child_frame_id, odometry.pose.pose.orientation.w) == (
        "odom",
        "target",
        1,
    )
    assert stamp_ns(odometry.header.stamp) % STEP == 0
    east, north, up = odometry.pose.covariance[[0, 7, 14]]
    assert (east, north, up) == pytest.approx((1 + 2.8**2 + 0.7**2, 1 + 1.4**2 + 1.5**2, 1.5**2), rel=0.1)
    assert not rig.fixes

    rig.sent["vehicle/fix"] = NavSatFix(latitude=45.0, longitude=7.0, altitude=340.0)
    rig.sent["vehicle/fix"].status.status = 0
    fix = rig.until(lambda: rig.fixes)[-1]
    # At 45 degrees, a degree of latitude is 111132 m.
    assert (fix.latitude, fix.longitude) == pytest.approx((45 + 40 / 111132, 7), abs=1e-7)
    assert fix.altitude == pytest.approx(300, abs=0.01)
    assert fix.position_covariance[4] == pytest.approx(north, rel=0.1)
    disc = rig.until(lambda: [each for each in markers if each.type == Marker.CYLINDER])[-1]
    assert disc.scale.x == pytest.approx(2 * math.sqrt(5.99 * east), rel=0.1)

    rig.speed = 3.0
    rig.until(lambda: math.dist(xyz(rig.odometries[-1].twist.twist.linear), (3, 0, 0)) < 0.05)
    doubts = ros.listen(String, "target/doubt", LATCHED)
    rig.until(lambda: doubts and doubts[-1].data == "target moves with aircraft")
    assert rig.odometries[-1].pose.covariance[14] > 40**2

    track = rig.sent["track"]
    track.elevation = math.radians(42)
    rig.falls_silent("horizon")
    track.elevation = math.nan
    rig.falls_silent("no bearing")
    track.elevation, track.state = 0.0, Track.COASTING
    rig.falls_silent("hidden")
    track.state = Track.TRACKING
    del rig.sent["vehicle/odometry"]
    rig.falls_silent("vehicle/odometry is stale")
    mine = f"{ros.namespace}/locator: locating"
    rig.until(lambda: any(s.name == mine and "stale" in s.message for each in rig.reports for s in each.status))
    assert rig.process.stop() == 0


def test_a_fixed_camera_with_an_offset_over_each_kind_of_ground(ros):
    rig = Rig(ros, fixed_camera=True, camera_pitch=-45, camera_x=1, camera_y=2, camera_z=-0.5, ground_height=10)
    del rig.sent["gimbal/attitude"]
    rig.settles_at((8, 50.5, 10))
    assert ros.set_parameter("locator", "ground_height", 20.0).successful
    rig.settles_at((8, 40.5, 20))
    rig.sent["vehicle/home"] = PointStamped()
    assign(rig.sent["vehicle/home"].point, (0, 0, -14))
    rig.settles_at((8, 54.5, 6))
    rig.sent["vehicle/range"] = Range(range=35.0, min_range=0.1, max_range=50.0)
    rig.settles_at((8, 55.5, 5))
    rig.sent["vehicle/range"].range = 50.0  # it sees nothing
    rig.settles_at((8, 54.5, 6))
    rig.sent["vehicle/terrain"] = PointStamped()
    assign(rig.sent["vehicle/terrain"].point, (8, 65, -4))
    rig.settles_at((8, 64.5, -4))
    rig.sent["gimbal/range"] = Range(range=30 * math.sqrt(2), max_range=1000.0)
    rig.settles_at((8, 51, 9.5))


def test_a_person_is_located_at_the_feet_and_at_the_time_of_exposure(ros):
    rig = Rig(ros, camera_delay=0.1)
    # 1.8 m tall and 0.5 m across, 60 m north of the aircraft.
    top, bottom = (FOCAL * math.tan(math.atan2(40 - z, 60 + dy) - math.pi / 4) for z, dy in ((1.8, 0.25), (0, -0.25)))
    track = rig.sent["track"]
    track.width, track.height, track.y = FOCAL * 0.5 / 70, bottom - top, 240 + top
    track.x, track.elevation = 320 - track.width / 2, -math.atan((top + bottom) / 2 / FOCAL)
    rig.settles_at((10, 80, 0), 0.3)
    # On the optical axis, only the calibration tells the box's angular size. Here the camera has zoomed in twice.
    matrix = [2.0 * FOCAL, 0.0, 319.5, 0.0, 2.0 * FOCAL, 239.5, 0.0, 0.0, 1.0]
    rig.sent["camera_info"] = CameraInfo(width=640, height=480, k=matrix)
    track.width, track.height = 2 * FOCAL * 0.5 / 55.3, 2 * FOCAL * (1.8 + 0.5) * math.sqrt(0.5) / 55.3
    track.x, track.y, track.elevation, track.target_id = 320 - track.width / 2, 240 - track.height / 2, 0.0, 2
    rig.settles_at((10, 59.1, 0), 0.2)
    rig.sent["track/camera_estimate"] = CameraEstimate(delay=0.125)
    rig.until(lambda: (stamp_ns(rig.odometries[-1].header.stamp) + 125_000_000) % STEP == 0)


def test_bad_messages_are_passed_over(ros):
    rig = Rig(ros)
    rig.sent["vehicle/fix"] = NavSatFix(latitude=math.nan, longitude=7.0)
    rig.sent["vehicle/range"] = Range(range=math.inf, max_range=50.0)
    rig.sent["track/camera_estimate"] = CameraEstimate(delay=math.nan)
    rig.sent["track"].width = rig.sent["track"].x = math.nan
    rig.sent["vehicle/odometry"].pose.covariance[:] = math.nan
    assert np.isfinite(rig.settles_at((10, 60, 0)).pose.covariance).all()
    assert not rig.fixes
    rig.sent["track/prediction"] = Prediction(attitude_measured=False)
    rig.until(lambda: "repeats one value" in rig.process.log)
    rig.falls_silent("repeats one value")
    rig.sent["track/prediction"].attitude_measured = True
    rig.settles_at((10, 60, 0))
    assign(rig.sent["gimbal/attitude"].quaternion, (0, 0, 0, 0))
    rig.falls_silent("not a unit quaternion")
    assign(rig.sent["gimbal/attitude"].quaternion, DOWN_45)
    rig.sent["vehicle/odometry"].pose.pose.position.z = math.nan
    rig.falls_silent("finite position")


def test_it_publishes_tf_where_there_is_tf2(ros):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs comes only with a real ROS 2")
    rig, messages = Rig(ros, target_frame="lorry"), ros.listen(tf2_msgs.TFMessage, "/tf")
    first, second = rig.until(lambda: messages)[-1].transforms
    assert (first.header.frame_id, second.child_frame_id) == ("base_link", "lorry")
    assert xyz(second.transform.translation) == pytest.approx([0, 0, 40 * math.sqrt(2)])


def test_the_transforms_lead_from_the_vehicle_through_the_optical_frame_to_the_target():
    vehicle = BodyPose(np.array([10.0, 20, 40]), rotation_matrix(NORTH))
    camera = Mount((1, 0, 0), pitch=-math.pi / 4).camera(vehicle, None)
    location = Location(None, np.array([12.0, 61, 0]), None, None, None, vehicle, camera, "")
    first, second = transforms(location, time_message(1), ("base_link", "camera", "target"))
    assert [(each.header.frame_id, each.child_frame_id) for each in (first, second)] == [
        ("base_link", "camera"),
        ("camera", "target"),
    ]
    assert xyz(second.transform.translation) == pytest.approx([2, 0, 40 * math.sqrt(2)])
    position, rotation = vehicle
    for link in first.transform, second.transform:
        position = position + rotation @ xyz(link.translation)
        rotation = rotation @ rotation_matrix([*xyz(link.rotation), link.rotation.w])
    assert position == pytest.approx(location.position)
    assert rotation == pytest.approx(np.eye(3))


def test_the_demo_runs_the_whole_chain_and_leaves_a_map(tmp_path):
    command = [sys.executable, "-m", "siamfcpp_ros", "map-demo", "--seconds", "2", "--out", str(tmp_path)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    located, share = re.search(r"Located in (\d+) .* ([\d.]+)% of the range", done.stdout).groups()
    assert int(located) > 40 and float(share) < 2
    assert cv2.imread(str(tmp_path / "map.png")).std() > 10 and (tmp_path / "map.mp4").stat().st_size
