"""Joins the MAVLink parts on one link. It knows nothing of ROS, and every time is passed in, on a monotonic clock."""

import enum
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Rates
from siamfcpp_ros.mavlink.camera import CameraServer, TrackerServices
from siamfcpp_ros.mavlink.camera_status import CameraStatus
from siamfcpp_ros.mavlink.clock import TimeSync
from siamfcpp_ros.mavlink.follow_me import FollowMe, FollowMeSettings
from siamfcpp_ros.mavlink.gimbal import GimbalClient
from siamfcpp_ros.mavlink.link import Link
from siamfcpp_ros.mavlink.mount import MountReader, MountReport
from siamfcpp_ros.mavlink.requests import FASTEST, Requester, Stream
from siamfcpp_ros.mavlink.takeover import RC_OPTIONS, Takeover
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView
from siamfcpp_ros.mavlink.vehicle import AUTOPILOT, Measurement, Vehicle

TRACKER_SILENCE, LOCATOR_SILENCE = 1.0, 0.5
# Seconds to wait for the tracker at the start. A ground station asks only once what a camera can do, and rates must
# not be obeyed before it is known whether their target is an old one.
STARTUP = 10.0
REQUEST_INTERVAL = 0.25
TERRAIN_INTERVAL = 1.0


class Telemetry(enum.Flag):
    """What to ask the autopilot for."""

    NONE = 0
    GIMBAL = enum.auto()
    HEADING = enum.auto()
    POSITION = enum.auto()
    RANGE = enum.auto()
    TERRAIN = enum.auto()
    ZOOM = enum.auto()


STREAMS = [
    (Telemetry.GIMBAL | Telemetry.HEADING | Telemetry.POSITION, mavlink.MAVLINK_MSG_ID_ATTITUDE, FASTEST),
    (Telemetry.POSITION | Telemetry.TERRAIN, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, 0.05),
    (Telemetry.POSITION | Telemetry.TERRAIN, mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, 0.2),
    (Telemetry.POSITION, mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, 1.0),
    (Telemetry.RANGE, mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR, 0.2),
]


class FieldOfView(NamedTuple):
    horizontal: float  # radians


Reading = Measurement | MountReport | FieldOfView


@dataclass(frozen=True)
class BridgeSettings:
    steer_gimbal: bool = False
    gimbal_manager: int = AUTOPILOT
    gimbal_device: int = 0
    gimbal_frame: str = "auto"
    gimbal_command_rate: float = 10.0
    zoom_camera: int = 0
    follow_me: FollowMeSettings | None = None


class Bridge:
    def __init__(self, link: Link, tracker: TrackerServices, settings: BridgeSettings, now: float) -> None:
        self._link, self._settings, self._started = link, settings, now
        self._clock, self._requests = TimeSync(link), Requester(link)
        self.vehicle = Vehicle(self._clock)
        self._mount = MountReader(
            self.vehicle, self._clock, self._requests, settings.gimbal_device, settings.gimbal_frame
        )
        self.status = CameraStatus(link, self.vehicle, now)
        self._camera = CameraServer(link, tracker, self.status)
        steering = self._mount, self._requests, settings.gimbal_manager, settings.gimbal_command_rate
        self.gimbal = GimbalClient(link, self.vehicle, *steering) if settings.steer_gimbal else None
        self._follow_me = FollowMe(link, self.vehicle, settings.follow_me, now) if settings.follow_me else None
        self.wanted = Telemetry.NONE
        self.is_announced = False
        self._target_id: int | None = None  # None until the tracker is heard
        self._zoom_camera = settings.zoom_camera
        self._seen_at = self._located_at = self._requested_at = self._terrain_at = -math.inf

    def see(self, view: TargetView, now: float) -> None:
        last, self.status.view, self._seen_at = self.status.view, view, now
        if view.state is State.LOST and view.target_id == last.target_id and math.isfinite(last.box.x):
            self._link.say("Tracker: target lost")
        if view.target_id != self._target_id:
            self._change_target(view.target_id, now)

    def locate(self, place: TargetPlace, now: float) -> None:
        self.status.place, self._located_at = place if place.is_usable(now) else None, now

    def steer(self, rates: Rates, now: float) -> None:
        if self.gimbal and (self._target_id is not None or now - self._started > STARTUP):
            self.gimbal.steer(rates, now)

    def handle(self, message: Any, now: float) -> Reading | None:
        """Returns what the message measures, if anything."""
        self._camera.handle(message, now)
        if self.gimbal:
            self.gimbal.handle(message, now)
        if self._follow_me:
            self._follow_me.handle(message, now)
        if message.get_srcSystem() != self._link.system:
            return None
        self._clock.handle(message, now)
        self._requests.handle(message)
        if (report := self._mount.handle(message, now)) and self.gimbal:
            self.gimbal.see(report, now)
        return report or self.vehicle.handle(message, now) or self._zoom(message)

    def tick(self, now: float) -> None:
        """Call this after each batch of messages, and at least every 10 ms."""
        if self.gimbal:
            self.gimbal.tick(now)
        if now - self._seen_at > TRACKER_SILENCE:
            self.status.view = TargetView()
        if now - self._located_at > LOCATOR_SILENCE:
            self.status.place = None
        if self._follow_me:
            self._follow_me.tick(self.status.view.state, self.status.place, now)
        if self.is_announced or now - self._started > STARTUP:
            self._camera.tick(now)
        self._clock.tick(now)
        if now - self._requested_at > REQUEST_INTERVAL:
            self._requested_at = now
            self._request(now)

    def close(self, now: float) -> None:
        if self.gimbal:
            self.gimbal.finish(now)
        if self._follow_me:
            self._follow_me.end_target("the node is stopping", now)
        self._link.close()

    def _change_target(self, target_id: int, now: float) -> None:
        """A target that was there before this node may be one that the pilot took the gimbal from, so it is left."""
        previous, self._target_id, self.status.place = self._target_id, target_id, None
        inherited = previous is None and target_id
        if self.gimbal and inherited:
            self.gimbal.give_way(Takeover.RESTART, now)
        elif self.gimbal and target_id:
            self.gimbal.start_target()
        elif self.gimbal:
            self.gimbal.end_target(now)
        if self._follow_me and inherited:
            self._follow_me.end_target("choose the target again", now)
        elif self._follow_me and target_id:
            self._follow_me.start_target(now)
        elif self._follow_me and previous:
            self._follow_me.end_target("no target", now)

    def _zoom(self, message: Any) -> FieldOfView | None:
        if message.get_type() != "CAMERA_FOV_STATUS" or not 0 < message.hfov < 180:
            return None
        self._zoom_camera = self._zoom_camera or message.get_srcComponent()
        if message.get_srcComponent() != self._zoom_camera:
            return None
        self.status.field_of_view = math.radians(message.hfov)
        return FieldOfView(self.status.field_of_view)

    def _request(self, now: float) -> None:
        wanted = self.wanted
        if self.gimbal:
            wanted |= Telemetry.GIMBAL
        if self._follow_me or self.status.can_locate:
            wanted |= Telemetry.POSITION
        streams = [Stream(AUTOPILOT, message_id, interval) for use, message_id, interval in STREAMS if wanted & use]
        if wanted & Telemetry.ZOOM:
            streams.append(Stream(self._zoom_camera or AUTOPILOT, mavlink.MAVLINK_MSG_ID_CAMERA_FOV_STATUS, 0.2))
        if wanted & Telemetry.GIMBAL:
            streams.append(Stream(self._mount.component, mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS, FASTEST))
            if self.vehicle.is_ardupilot:
                self._requests.ask_for_parameters(self._mount.parameter_names() + RC_OPTIONS * bool(self.gimbal), now)
        self._requests.ask_for_streams(streams + (self.gimbal.streams() if self.gimbal else []), now)

        place = self.status.place or self.vehicle.position(now)
        if wanted & Telemetry.TERRAIN and place and now - self._terrain_at > TERRAIN_INTERVAL:
            self._terrain_at = now
            self._link.mav.terrain_check_send(round(place.latitude * 1e7), round(place.longitude * 1e7))
