"""The MAVLink node in a process of its own, between real ROS topics and real MAVLink peers on loopback."""

import math
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from autopilot_support import GEOID, HOME, ArduPilot, geodetic, local
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, QuaternionStamped, TwistStamped
from mavlink_support import free_port, peer  # noqa: F401
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_support import ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import NavSatFix, NavSatStatus, Range
from std_msgs.msg import Bool, Float32
from std_srvs.srv import SetBool, Trigger

from siamfcpp_ros.msg import Track, VideoStream
from siamfcpp_ros.srv import InitTarget

NODE = "siamfcpp_ros.nodes.mavlink"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def serve(ros, kind, name):
    """Returns the list of requests, each of which succeeds."""
    requests = []
    ros.node.create_service(kind, name, lambda request, _: requests.append(request) or kind.Response(success=True))
    return requests


def test_a_drag_on_the_ground_station_steers_the_gimbal_towards_that_object(ros, peer):
    ros.start("siamfcpp_ros.nodes.simulator", speed=0, remap={"gimbal/rates": "unused", "gimbal/attitude": "unheard"})
    ros.start("siamfcpp_ros.nodes.tracker", camera_timeout=5)
    ros.start("siamfcpp_ros.nodes.follower", timeout=5, max_age=3, agility=0.1)
    ros.start(NODE, endpoint=peer.endpoint, steer_gimbal=True)
    autopilot, house = ArduPilot(peer), np.array([581, 68, 620, 97]) / (640, 480, 640, 480)

    def until(condition):
        return ros.until(condition, lambda: autopilot.step(time.monotonic()), period=0.02)

    ros.until(lambda: peer.heard("HEARTBEAT"))
    ros.until(lambda: (2005, 0) in peer.results(), lambda: peer.command(2005, *house), period=1)
    until(lambda: (autopilot.camera > 0.02).all())
    status = until(lambda: [s for s in peer.heard("CAMERA_TRACKING_IMAGE_STATUS") if s.tracking_status == 1])[0]
    corners = status.rec_top_x, status.rec_top_y, status.rec_bottom_x, status.rec_bottom_y
    assert corners == pytest.approx(house, abs=0.03)
    ros.until(lambda: (2010, 0) in peer.results(), lambda: peer.command(2010), period=1)
    until(lambda: autopilot.owner == (0, 0))


def test_it_publishes_the_pose_sends_the_target_and_lets_go_as_it_shuts_down(ros, peer):
    node = ros.start(NODE, endpoint=peer.endpoint, steer_gimbal=True, follow_me=True)
    kinds = {"gimbal/attitude": QuaternionStamped, "vehicle/attitude": QuaternionStamped, "vehicle/odometry": Odometry}
    kinds |= {"vehicle/fix": NavSatFix, "vehicle/range": Range, "camera/field_of_view": Float32}
    kinds |= {"vehicle/home": PointStamped, "/diagnostics": DiagnosticArray}
    heard = {topic: ros.listen(kind, topic) for topic, kind in kinds.items()}
    locks = ros.listen(Bool, "gimbal/yaw_lock", LATCHED)
    autopilot, track, turn = ArduPilot(peer), Track(image_width=640, image_height=480), TwistStamped()
    autopilot.position[0], autopilot.field_of_view = 10, 60
    autopilot.aim(2 * math.atan2(0.6, 0.8), 0, False)
    place, (latitude, longitude) = Odometry(), geodetic(30, 20)
    fix = NavSatFix(latitude=latitude, longitude=longitude, altitude=HOME[2] + 2 + GEOID, status=NavSatStatus(status=0))
    place.pose.pose.position.z, place.twist.twist.linear.x = 2.0, 3.0
    place.pose.covariance = place.twist.covariance = np.eye(6).ravel()
    messages = {"track": track, "gimbal/rates": turn, "target/odometry": place, "target/fix": fix}
    publishers = {topic: ros.node.create_publisher(type(message), topic, 1) for topic, message in messages.items()}

    def until(condition):
        def step():
            autopilot.step(time.monotonic())
            place.header.stamp = fix.header.stamp = ros.node.get_clock().now().to_msg()
            for topic, message in messages.items():
                publishers[topic].publish(message)

        return ros.until(condition, step, period=0.025)

    until(lambda: all(heard.values()) and math.isfinite(heard["vehicle/fix"][-1].altitude) and peer.heard("HEARTBEAT"))
    last = {topic: messages[-1] for topic, messages in heard.items()}
    camera, nose = last["gimbal/attitude"].quaternion, last["vehicle/attitude"].quaternion
    assert (camera.z, camera.w, nose.z, nose.w) == pytest.approx((-0.6, 0.8, 0.5**0.5, 0.5**0.5))
    assert (last["vehicle/odometry"].pose.pose.position.y, last["vehicle/range"].range) == (10, 40)
    assert last["vehicle/odometry"].header.frame_id == "map" and last["vehicle/odometry"].header.stamp.sec
    assert last["vehicle/fix"].altitude == pytest.approx(HOME[2] + 40 + GEOID)
    assert last["camera/field_of_view"].data == pytest.approx(math.pi / 3)

    track.state, track.target_id, track.width, track.height, turn.twist.angular.y = 1, 1, 40.0, 30.0, 0.1
    until(lambda: autopilot.camera[1] < -0.02 and locks and locks[-1].data)
    until(lambda: any("set MNT1_OPTIONS to 1" in each.message for each in heard["/diagnostics"][-1].status))

    def follows():
        """A busy machine may stall the node, which is a break: the pilot then selects the mode again."""
        texts = [text for text in peer.texts() if text.startswith("Follow-me")] or [""]
        if "ready" in texts[-1] or "again" in texts[-1]:
            autopilot.select(autopilot.follow_mode if "ready" in texts[-1] else autopilot.other_mode)
            peer.forget()
        return peer.heard("FOLLOW_TARGET")

    (sent, *_) = until(follows)
    assert (*local(sent), sent.alt) == pytest.approx((30, 20, HOME[2] + 2), abs=0.1)
    node.popen.send_signal(signal.SIGINT)
    until(lambda: node.popen.poll() == 0 and autopilot.owner == (0, 0))
    assert peer.heard("FOLLOW_TARGET")[-1].vel == [0, 0, 0]


def test_mavsdk_finds_the_camera_and_its_video_and_tracks_and_records(ros):
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins.camera import Camera

    choices, stops = serve(ros, InitTarget, "init_target"), serve(ros, Trigger, "stop_tracking")
    recordings, tracks = serve(ros, SetBool, "record"), ros.node.create_publisher(Track, "track", 1)
    videos = ros.node.create_publisher(VideoStream, "track/video", LATCHED)
    videos.publish(VideoStream(host="127.0.0.1", port=5600, width=640, height=480, rate=25.0, bit_rate=10**6))
    address = f"127.0.0.1:{free_port()}"
    ros.start(NODE, endpoint=f"udpout:{address}")

    def until(condition):
        return ros.until(condition, lambda: tracks.publish(Track(image_width=640, image_height=480)))

    configuration = mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.GROUND_STATION)
    with mavsdk.Mavsdk(configuration) as station, ThreadPoolExecutor(1) as pool:

        def call(command, *values):
            """MAVSDK waits for each answer, which this thread has to give."""
            until((answer := pool.submit(command, 100, *values)).done)
            return answer.result()

        station.add_any_connection(f"udpin://{address}")
        camera = Camera(until(station.get_systems)[0])
        (found,) = until(lambda: camera.camera_list().cameras)
        assert (found.component_id, found.model_name, found.horizontal_resolution_px) == (100, "SiamFC++ tracker", 640)
        call(camera.track_rectangle, 0.25, 0.5, 0.75, 0.625)
        call(camera.track_point, 0.5, 0.5, 0.1)
        for command in camera.track_stop, camera.start_video, camera.stop_video:
            call(command)
        video = until(lambda: (settings := camera.get_video_stream_info(100).settings).uri and settings)
    assert (video.uri, video.horizontal_resolution_pix, video.frame_rate_hz) == ("5600", 640, 25)
    assert {(each.x, each.y, each.width, each.height) for each in choices} == {(160, 240, 320, 60), (320, 240, 0, 0)}
    assert stops and recordings[0].data and not recordings[-1].data


def test_the_pilots_viewing_delay_counts_back_on_the_cameras_clock(ros, peer):
    requests, tracks = serve(ros, InitTarget, "init_target"), ros.node.create_publisher(Track, "track", 1)
    ros.start(NODE, endpoint=peer.endpoint, viewing_delay=4)
    track = Track(image_width=640, image_height=480, latency=0.5)

    def click():
        tracks.publish(track)
        peer.command(2004, 0.5, 0.5)

    ros.until(lambda: any("stamped images" in text for text in peer.texts()), click)
    assert not requests
    track.header.stamp.sec = 100
    # The node forgets a track after a second.
    assert 96.5 <= stamp_ns(ros.until(lambda: requests, click)[0].stamp) / 1e9 < 98


def test_there_is_no_default_endpoint(ros):
    node = ros.start(NODE)
    assert node.popen.wait(90) == 1 and "udpin:ADDRESS:PORT" in node.log
