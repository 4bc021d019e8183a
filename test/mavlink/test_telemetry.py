"""The gimbal's attitude and the aircraft's pose, right in frame and in time."""

import math

import numpy as np
import pytest
from autopilot_support import GEOID, HOME, RC, ArduPilot, Px4, geodetic, quaternion
from bridge_support import start  # noqa: F401
from mavlink_support import AUTOPILOT, peer  # noqa: F401

from siamfcpp_ros.mavlink.bridge import LOCATED
from siamfcpp_ros.mavlink.mount import MountReport
from siamfcpp_ros.mavlink.readings import (
    Airframe,
    DownwardRange,
    FieldOfView,
    GlobalPosition,
    HomePoint,
    LocalPosition,
    TerrainPoint,
)

TO_ROS = np.diag([1, -1, -1])


def matrix(roll, pitch, yaw):
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    about_z, about_y = [[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]], [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]]
    return np.array(about_z) @ about_y @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]


def listening(start, autopilot, wanted=(MountReport, DownwardRange, FieldOfView, *LOCATED), **settings):
    companion = start(autopilot, **settings)
    companion.bridge.wanted = set(wanted)
    companion.run(1.5)
    return companion


def report(companion, q, flags=32, sender=AUTOPILOT, delta_yaw=math.nan, time=0):
    companion.readings.clear()
    companion.peer.speaking_as(sender).gimbal_device_attitude_status_send(0, 0, time, flags, q, 0, 0, 0, 0, delta_yaw)
    companion.settle()
    return companion.last(MountReport)


def test_a_servo_mounts_joints_are_joined_with_the_airframes_tilt(start, peer):
    companion, random = start(gimbal_frame="airframe"), np.random.default_rng(0)
    for _ in range(50):
        airframe, joints = random.uniform(-1, 1, 3) * (0.6, 0.6, 3), random.uniform(-1, 1, 3) * (0.5, 1.5, 3)
        peer.speaking_as(AUTOPILOT).attitude_send(0, *airframe, 0, 0, 0)
        expected = (
            TO_ROS
            @ matrix(*airframe[:2], 0)
            @ matrix(0, 0, joints[2])
            @ matrix(joints[0], 0, 0)
            @ matrix(0, joints[1], 0)
            @ TO_ROS
        )
        assert report(companion, quaternion(*joints)).attitude.matrix() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("mount_type", [1, 7])
@pytest.mark.parametrize(("lean", "pitch"), [((0, -0.4), -0.7), ((0.3, 0), -1.0), ((0.3, 0), -math.pi / 2)])
def test_the_camera_is_level_in_a_dash(start, peer, mount_type, lean, pitch):
    autopilot = ArduPilot(peer, mount_type, loop_rate=50)
    autopilot.roll, autopilot.pitch = lean
    autopilot.aim(0, pitch, False)
    companion = listening(start, autopilot, [MountReport])
    assert companion.last(MountReport).attitude == pytest.approx((0, pitch, 0), abs=1e-3)
    companion.readings.clear()
    companion.run(1)
    assert sum(isinstance(each, MountReport) for each in companion.readings) == 40


@pytest.mark.parametrize("gimbal", [1, 154])
@pytest.mark.parametrize(("yaw", "lean"), [(0.5, 0), (0, -0.3)])
def test_px4s_gimbals_are_read_right_on_any_heading_and_in_a_dash(start, peer, gimbal, yaw, lean):
    autopilot = Px4(peer, gimbal)
    autopilot.heading, autopilot.pitch = math.pi / 2, lean
    autopilot.aim(yaw, -0.3, False, RC)
    assert listening(start, autopilot).last(MountReport).attitude == pytest.approx((yaw, -0.3, 0), abs=1e-4)


def test_home_is_the_ground_at_take_off_whatever_is_set_in_flight(start, peer):
    autopilot = ArduPilot(peer)
    autopilot.position[:2], autopilot.armed = (30, 10), False
    companion = listening(start, autopilot, [HomePoint])
    for autopilot.armed, autopilot.home in (False, 7), (True, 7), (True, 40):
        companion.run(1.1)
        assert companion.last(HomePoint).position == pytest.approx((0, 0, 7), abs=0.05)


def test_a_report_is_used_only_if_its_frame_and_its_gimbal_are_known(start):
    companion, q = start(), quaternion(0, -0.4, 0.6)
    assert report(companion, q, 32, (1, 154)).attitude == pytest.approx((0.6, -0.4, 0), abs=1e-6)
    assert report(companion, q, 64 | 16, (1, 154), 0.5).attitude == pytest.approx((0.1, -0.4, 0), abs=1e-6)
    for unknown in (64 | 16, (1, 154)), (64, (1, 154), 0), (16, (1, 154), 0), (32, (2, 154)), (32, (1, 171)):
        assert report(companion, q, *unknown) is None
    assert report(companion, [math.nan] * 4, 32, (1, 154)) is None


def test_a_late_report_has_the_time_of_its_measurement_also_after_a_reboot(start, peer):
    companion = listening(start, autopilot := ArduPilot(peer))
    for _ in range(2):
        companion.readings.clear()
        autopilot.send_mount(round((companion.now - 0.2 - autopilot.booted) * 1000))
        companion.settle()
        assert companion.last(MountReport).time == pytest.approx(companion.now - 0.2, abs=0.002)
        autopilot.booted, autopilot.intervals = companion.now, {0: 1.0}
        companion.run(2.5)
        assert companion.last(MountReport).time > companion.now - 0.05


def test_the_airframes_attitude_is_carried_forward_by_its_gyros():
    later = Airframe(0, 0.5, -0.3, 2.0, (0.2, -0.4, 0.6)).at(0.01)
    assert matrix(*later[1:4]) == pytest.approx(matrix(0.5, -0.3, 2.0) @ matrix(0.002, -0.004, 0.006), abs=1e-4)


def test_a_banked_airframe_is_turned_into_ros_axes():
    north_east_down = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
    expected = north_east_down @ matrix(0.5, -0.3, 2.0) @ TO_ROS
    assert Airframe(0, 0.5, -0.3, 2.0, (0, 0, 0)).rotation() == pytest.approx(expected)


def test_the_pose_is_east_north_up_and_the_two_heights_stay_apart(start, peer):
    autopilot = ArduPilot(peer)
    autopilot.position, autopilot.velocity = np.array([30.0, 10, -40]), np.array([5.0, 0, 0])
    autopilot.heading, autopilot.terrain, autopilot.field_of_view = math.pi / 2, HOME[2] + 3, 45
    companion = listening(start, autopilot)
    pose, fix = companion.last(LocalPosition), companion.last(GlobalPosition)
    assert pose.position == pytest.approx((10, 30 + 5 * pose.time, 40), abs=0.1)
    assert pose.airframe.rotation() == pytest.approx(np.eye(3), abs=1e-6)
    assert pose.velocity == pytest.approx((0, 5, 0), abs=1e-5)
    assert (fix.latitude, fix.longitude) == pytest.approx(geodetic(30 + 5 * fix.time, 10), abs=1e-6)
    assert (fix.altitude, fix.ellipsoid_altitude) == pytest.approx((HOME[2] + 40, HOME[2] + 40 + GEOID))
    terrain = [each for each in companion.readings if type(each) is TerrainPoint][-1]
    assert terrain.position == pytest.approx((10, 30 + 5 * terrain.time, 3), abs=1.1) and terrain.position[2] == 3
    assert companion.last(DownwardRange).distance == 40
    assert companion.last(FieldOfView).horizontal == pytest.approx(math.pi / 4)


def test_what_the_autopilot_does_not_know_is_not_made_up(start, peer):
    autopilot = ArduPilot(peer)
    autopilot.has_geoid = False
    companion = listening(start, autopilot)
    assert math.isnan(companion.last(GlobalPosition).ellipsoid_altitude) and peer.heard("TERRAIN_CHECK")
    assert TerrainPoint not in map(type, companion.readings) and companion.last(FieldOfView) is None


def test_only_wanted_streams_are_asked_for_and_missing_ones_ever_more_rarely(start, peer):
    companion = listening(start, None, [])
    assert not peer.heard("COMMAND_LONG")
    companion.bridge.wanted = {DownwardRange}
    companion.run(12)
    assert [(each.command, each.param1) for each in peer.heard("COMMAND_LONG")] == [(511, 132)] * 4
