"""The tracker's link to a MAVLink aircraft: a camera for the ground station, the gimbal, the pose and follow-me.

The link has a thread of its own, which wakes as a message arrives, because both the clock's offset and the pilot's
priority over the gimbal depend on answering at once. One lock guards the bridge against that thread and the executor.
"""

import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import NavSatFix
from std_msgs.msg import Bool, String

from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.geometry.attitude import Rates
from siamfcpp_ros.geometry.ground import level_error
from siamfcpp_ros.mavlink.bridge import Bridge, BridgeSettings
from siamfcpp_ros.mavlink.follow_me.consent import FollowMeSettings
from siamfcpp_ros.mavlink.gimbal import Owner
from siamfcpp_ros.mavlink.link import FORMS, Link, read_key
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView
from siamfcpp_ros.msg import PictureMotion, Track, VideoStream
from siamfcpp_ros.nodes.common.messages import LATCHED, NEWEST, latched, nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.common.running import steady_timer
from siamfcpp_ros.nodes.common.status import diagnose, status
from siamfcpp_ros.nodes.mavlink.telemetry import TelemetryTopics
from siamfcpp_ros.nodes.mavlink.tracker_client import TrackerClient

TICK = 0.01
SURVEY = 0.25  # seconds between looks at what else is running
DISCOVERY = 1.0  # seconds from the tracker's first frame until its services and its video are surely known


class MavlinkNode(Node):
    def __init__(self) -> None:
        super().__init__("mavlink")
        self._link, self._lock = self._declare_link(), threading.RLock()
        delay = declare(self, "viewing_delay", 0.0, "Seconds by which the pilot's video is late.", 0, 60)
        self._tracker = TrackerClient(self, delay, self._lock)
        follows = declare(self, "follow_me", False, "Send FOLLOW_TARGET, for the aircraft to follow.")
        gate = declare_settings(self, FollowMeSettings(), "follow_me_")
        settings = declare_settings(self, BridgeSettings(follow_me=gate if follows else None))
        self._bridge = Bridge(self._link, self._tracker, settings, time.monotonic())
        self._telemetry = TelemetryTopics(self)
        self._odometry, self._fix = Odometry(), NavSatFix()
        self._first_frame_at, self._picture = math.inf, PictureMotion(focal_length=math.nan)

        camera = self._bridge.status
        self._listen(Track, "track", self._on_track, NEWEST)
        self._places = self._listen(Odometry, "target/odometry", self._on_place, NEWEST)
        self._listen(NavSatFix, "target/fix", self._on_place, NEWEST)
        self._videos = self._listen(VideoStream, "track/video", lambda it, _: setattr(camera, "video", it), LATCHED)
        self._listen(Bool, "recording", lambda on, now: camera.set_recording(on.data, now), LATCHED)
        if follow_me := self._bridge.follow_me:
            self._listen(PictureMotion, "track/picture_motion", lambda it, _: setattr(self, "_picture", it), NEWEST)
            self._listen(String, "target/doubt", lambda doubt, _: setattr(follow_me, "doubt", doubt.data), LATCHED)
        if self._bridge.gimbal:
            self._listen(TwistStamped, "gimbal/rates", self._on_rates, NEWEST)
            self._yaw_lock = latched(self, Bool, "gimbal/yaw_lock")
            self._steering = latched(self, Bool, "gimbal/steering")

        self._link.keep_open()
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="link", daemon=True)
        self._thread.start()
        steady_timer(self, SURVEY, self._survey)
        diagnose(self, self._check)

    def destroy_node(self) -> None:
        self._ending.set()
        self._thread.join()
        self._bridge.close(time.monotonic())
        super().destroy_node()

    def _declare_link(self) -> Link:
        endpoint = declare(self, "endpoint", "", f"{FORMS}. There is no default.")
        system = declare(self, "system_id", 1, "The aircraft's system id.", 1, 255)
        component = declare(self, "component_id", 100, "This camera's. Ground stations look at 100 to 105.", 7, 255)
        key_file = declare(self, "signing_key_file", "", "A passphrase or 64 hex digits. Empty turns signing off.")
        return Link(endpoint, system, component, read_key(Path(key_file)) if key_file else None)

    def _listen(self, kind: Any, topic: str, callback: Callable[[Any, float], None], qos: QoSProfile) -> Any:
        def locked(message: Any) -> None:
            with self._lock:
                callback(message, time.monotonic())

        return self.create_subscription(kind, topic, locked, qos)

    def _serve(self) -> None:
        while not (self._ending.is_set() and self._bridge.wind_down(time.monotonic())):
            self._link.wait(TICK)
            with self._lock:
                messages, now = self._link.receive(), time.monotonic()
                readings = [self._bridge.handle(message, now) for message in messages]
                self._bridge.tick(now)
            # After a stall, only the newest reading of each kind is still of use.
            for reading in {type(each): each for each in readings if each}.values():
                self._telemetry.publish(reading)

    def _survey(self) -> None:
        bridge, camera = self._bridge, self._bridge.status
        bridge.wanted, camera.can_record = self._telemetry.wanted(), self._tracker.can_record()
        camera.can_locate = self.count_publishers(self._places.topic_name) > 0
        if not self.count_publishers(self._videos.topic_name):
            camera.video = None
        bridge.is_announced = time.monotonic() - self._first_frame_at > DISCOVERY
        if bridge.gimbal:
            self._yaw_lock(bridge.gimbal.yaw_lock)
            self._steering(bridge.gimbal.owner is not Owner.PILOT and not bridge.gimbal.is_withheld)

    def _check(self) -> list[DiagnosticStatus]:
        with self._lock:
            health = self._bridge.health(time.monotonic())
        return [status(part, *state) for part, state in health.items()]

    def _on_track(self, track: Track, now: float) -> None:
        box, size = Box(track.x, track.y, track.width, track.height), (track.image_width, track.image_height)
        self._bridge.see(TargetView(State(track.state), track.target_id, box, size, self._picture.focal_length), now)
        self._tracker.see(track)
        if all(size):
            self._first_frame_at = min(self._first_frame_at, now)

    def _on_rates(self, message: TwistStamped, now: float) -> None:
        self._bridge.steer(Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z), now)

    def _on_place(self, message: Odometry | NavSatFix, now: float) -> None:
        """Joins the locator's two messages about one frame."""
        odometry, fix = (message, self._fix) if isinstance(message, Odometry) else (self._odometry, message)
        self._odometry, self._fix = odometry, fix
        if odometry.header.stamp != fix.header.stamp or fix.status.status < 0:
            return
        age = (self.get_clock().now().nanoseconds - nanoseconds(fix.header.stamp)) * 1e-9
        # The fix's own altitude is above the ellipsoid, and MAVLink's above sea level.
        altitude = self._bridge.vehicle.sea_level_height(odometry.pose.pose.position.z)
        velocity, spread = odometry.twist.twist.linear, odometry.pose.covariance
        errors = level_error(spread), math.sqrt(abs(spread[14])), level_error(odometry.twist.covariance)
        place = TargetPlace(now - age, fix.latitude, fix.longitude, altitude, velocity.y, velocity.x, *errors)
        self._bridge.locate(place, now)
