"""Joins the MAVLink parts on one link. It knows nothing of ROS, and every time is passed in, on a monotonic clock."""

import functools
import logging
import math
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Rates
from siamfcpp_ros.mavlink import readings
from siamfcpp_ros.mavlink.camera import CameraServer, TrackerServices
from siamfcpp_ros.mavlink.camera_status import CameraStatus
from siamfcpp_ros.mavlink.follow_me.consent import FollowMe, FollowMeSettings, Phase
from siamfcpp_ros.mavlink.gimbal import GimbalClient, Owner
from siamfcpp_ros.mavlink.link import AUTOPILOT, Link
from siamfcpp_ros.mavlink.mount import FRAMES, MountReader, MountReport
from siamfcpp_ros.mavlink.preflight import Fault, Feature, set_up_faults
from siamfcpp_ros.mavlink.requests import FASTEST, Stream
from siamfcpp_ros.mavlink.takeover import Takeover
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView
from siamfcpp_ros.mavlink.vehicle import Vehicle
from siamfcpp_ros.settings import setting

log = logging.getLogger(__name__)

TRACKER_SILENCE, LOCATOR_SILENCE = 1.0, 0.5
# Seconds to wait for the tracker at the start. A ground station asks only once what a camera can do, and rates must
# not be obeyed before it is known whether their target is an old one.
STARTUP = 10.0
REQUEST_INTERVAL = 0.25
TERRAIN_INTERVAL = 1.0
POSITION = {readings.LocalPosition, readings.GlobalPosition}
LOCATED = {*POSITION, readings.TerrainPoint, readings.HomePoint}
# The autopilot's streams: the readings and the parts that need each, its id, and its interval.
STREAMS: list[tuple[set[type], int, float]] = [
    ({MountReport, readings.Airframe, *LOCATED}, mavlink.MAVLINK_MSG_ID_ATTITUDE, FASTEST),
    (LOCATED, mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, 0.05),
    (LOCATED, mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, 0.2),
    (POSITION, mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, 1.0),
    ({readings.DownwardRange}, mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR, 0.2),
    ({readings.HomePoint}, mavlink.MAVLINK_MSG_ID_HOME_POSITION, 0.5),
    ({FollowMe}, mavlink.MAVLINK_MSG_ID_HEARTBEAT, 0.2),
    ({FollowMe, GimbalClient}, mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION, math.inf),
]


@dataclass(frozen=True)
class BridgeSettings:
    allow_unsigned: bool = setting(False, "Listen beyond loopback without a signing key.")
    steer_gimbal: bool = setting(False, "Take the gimbal and steer it by gimbal/rates.")
    gimbal_manager: int = setting(AUTOPILOT, "The gimbal manager's component.", 1, 255)
    gimbal_device: int = setting(0, "The gimbal's id, or 0 if there is only one.", 0, 255)
    gimbal_frame: str = setting("auto", "What the gimbal reports pitch against.", choices=FRAMES)
    gimbal_command_rate: float = setting(10.0, "Commands a second.", 2, 40)
    zoom_camera: int = setting(0, "The component that knows the field of view.", 0, 255)
    follow_me: FollowMeSettings | None = None


class Bridge:
    def __init__(self, link: Link, tracker: TrackerServices, settings: BridgeSettings, now: float) -> None:
        link.check_trust(settings.allow_unsigned)
        self._link, self._started = link, now
        self.vehicle = vehicle = Vehicle(link)
        self._mount = MountReader(vehicle, settings.gimbal_device, settings.gimbal_frame)
        self.status = CameraStatus(vehicle, now)
        self._camera = CameraServer(link, tracker, self.status)
        steering = self._mount, settings.gimbal_manager, settings.gimbal_command_rate
        self.gimbal = GimbalClient(vehicle, *steering) if settings.steer_gimbal else None
        self.follow_me = settings.follow_me and FollowMe(vehicle, settings.follow_me)
        sender = settings.follow_me.system_id if settings.follow_me else 0
        self._find_faults = functools.partial(set_up_faults, vehicle, self._mount, settings.steer_gimbal, sender)
        self.faults: list[Fault] = []
        self._told: set[tuple[str, bool]] = set()
        self.wanted: set[type] = set()  # the kinds of reading that someone listens to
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

    def handle(self, message: Any, now: float) -> readings.Reading | MountReport | None:
        """Returns what the message measures, if anything."""
        self._camera.handle(message, now)
        if self.gimbal:
            self.gimbal.handle(message, now)
        if self.follow_me:
            self.follow_me.handle(message, now)
        if message.get_srcSystem() != self._link.system:
            return None
        reading = self.vehicle.handle(message, now)
        if (report := self._mount.handle(message, now)) and self.gimbal:
            self.gimbal.see(report, now)
        return report or reading or self._zoom(message)

    def tick(self, now: float) -> None:
        """Call this after each batch of messages, and at least every 10 ms."""
        if self.gimbal:
            self.gimbal.tick(now)
        if now - self._seen_at > TRACKER_SILENCE:
            self.status.view = TargetView()
        if now - self._located_at > LOCATOR_SILENCE:
            self.status.place = None
        if self.follow_me:
            self.follow_me.tick(self.status.view, self.status.place, now)
        if self.is_announced or now - self._started > STARTUP:
            self._camera.tick(now)
        self.vehicle.clock.tick(now)
        if now - self._requested_at > REQUEST_INTERVAL:
            self._requested_at = now
            self._check_set_up(now)
            self._request(now)

    def wind_down(self, now: float) -> bool:
        """Ends following. Returns False while the aircraft is braking, for which the link must still be served."""
        if self.follow_me:
            self.follow_me.interrupt("the node is stopping", now)
        return not (self.follow_me and self.follow_me.phase is Phase.BRAKING)

    def close(self, now: float) -> None:
        if self.gimbal:
            self.gimbal.finish(now)
        self._link.close()

    def health(self, now: float) -> dict[str, tuple[bool, str]]:
        """For each part that is in use, whether it is well, and its state in words."""
        is_linked = self.vehicle.is_linked(now)
        parts = {"link": (is_linked, "the autopilot answers" if is_linked else "the autopilot does not answer")}
        parts["set-up"] = not self.faults, ". ".join(map(str, self.faults)) or "no fault found"
        if self.gimbal:
            parts["gimbal"] = self.gimbal.owner is not Owner.ASKED, self.gimbal.owner.value
        if self.follow_me:
            parts["follow-me"] = self.follow_me.phase not in (Phase.BRAKING, Phase.HOLDING), self.follow_me.text
        return parts

    def _change_target(self, target_id: int, now: float) -> None:
        """A target that was there before this node may be one that the pilot took the gimbal from, so it is left."""
        previous, self._target_id, self.status.place = self._target_id, target_id, None
        if self.gimbal and target_id and previous is None:
            self.gimbal.give_way(Takeover.RESTART, now)
        elif self.gimbal and target_id:
            self.gimbal.start_target(now)
        elif self.gimbal:
            self.gimbal.end_target(now)
        if self.follow_me:
            self.follow_me.interrupt("a new target" if target_id else "no target", now)

    def _check_set_up(self, now: float) -> None:
        """Each fault is told when it is found, and again on arming, by when a ground station is listening."""
        self.faults = self._find_faults()
        found = {(fault.text, self.vehicle.is_armed): fault for fault in self.faults if fault.is_certain}
        for fault in (fault for key, fault in found.items() if key not in self._told):
            log.warning(str(fault))
            self._link.say(f"Tracker: {fault.text}")
        self._told = set(found)
        is_early = now - self._started < STARTUP
        withheld = {
            fault.withholds: "the node has just started" if is_early and not fault.is_certain else fault.text
            for fault in reversed(self.faults)
        }
        if self.gimbal:
            self.gimbal.is_withheld = Feature.GIMBAL in withheld
        if self.follow_me:
            self.follow_me.refusal = withheld.get(Feature.FOLLOW_ME, "")

    def _zoom(self, message: Any) -> readings.FieldOfView | None:
        if message.get_type() != "CAMERA_FOV_STATUS" or not 0 < message.hfov < 180:
            return None
        self._zoom_camera = self._zoom_camera or message.get_srcComponent()
        if message.get_srcComponent() != self._zoom_camera:
            return None
        self.status.field_of_view = math.radians(message.hfov)
        return readings.FieldOfView(self.status.field_of_view)

    def _request(self, now: float) -> None:
        wanted = set(self.wanted)
        if self.gimbal:
            wanted |= {GimbalClient, MountReport}
        if self.follow_me:
            wanted |= {FollowMe, readings.DownwardRange, *POSITION}
        if self.status.can_locate or (self.gimbal and self._mount.takes_beacon):
            wanted |= POSITION
        streams = [Stream(AUTOPILOT, message_id, interval) for users, message_id, interval in STREAMS if wanted & users]
        if readings.FieldOfView in wanted:
            streams.append(Stream(self._zoom_camera or AUTOPILOT, mavlink.MAVLINK_MSG_ID_CAMERA_FOV_STATUS, 0.2))
        if MountReport in wanted:
            streams.append(self._mount.stream())
        self.vehicle.requests.ask_for_parameters(now)
        self.vehicle.requests.ask_for_streams(streams + (self.gimbal.streams() if self.gimbal else []), now)

        place = self.status.place or self.vehicle.position(now)
        if readings.TerrainPoint in wanted and place and now - self._terrain_at > TERRAIN_INTERVAL:
            self._terrain_at = now
            self._link.mav.terrain_check_send(round(place.latitude * 1e7), round(place.longitude * 1e7))
