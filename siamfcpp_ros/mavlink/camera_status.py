"""MAVLink's camera protocol: what the camera says about itself and its target. It announces only what is there."""

import math
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.estimate import State
from siamfcpp_ros.mavlink.readings import offset
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView
from siamfcpp_ros.mavlink.vehicle import Vehicle

H264 = 1  # older releases of pymavlink lack it
ACTIVE, IDLE = mavlink.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE, mavlink.CAMERA_TRACKING_STATUS_FLAGS_IDLE
NAN = math.nan


class CameraStatus:
    def __init__(self, vehicle: Vehicle, now: float) -> None:
        self._mav, self._vehicle, self._started = vehicle.link.mav, vehicle, now
        self.view = TargetView()
        self.place: TargetPlace | None = None
        self.video: Any = None  # the tracker's VideoStream message
        self.field_of_view = NAN  # horizontal, in radians
        self.can_record = self.can_locate = False
        self._recording_since: float | None = None
        self._showed_box = self._showed_place = False

    def set_recording(self, on: bool, now: float) -> None:
        if on != (self._recording_since is not None):
            self._recording_since = now if on else None
            self.stream(mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS, now)

    def stream(self, message_id: int, now: float) -> None:
        """Sends a message unasked. The place on the ground is sent while it is known, and once as it ends."""
        if message_id != mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS or self.place or self._showed_place:
            self._mav.send(self.message(message_id, now))

    def message(self, message_id: float, now: float) -> Any:
        """None for one that cannot be asked for at present."""
        mav, uptime, since = self._mav, int((now - self._started) * 1000) % 2**32, self._recording_since
        match message_id:
            case mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                kind = mavlink.MAV_TYPE_CAMERA, mavlink.MAV_AUTOPILOT_INVALID
                return mav.heartbeat_encode(*kind, 0, 0, mavlink.MAV_STATE_ACTIVE)
            case mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION:
                return self._information(uptime)
            case mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS:
                return mav.camera_settings_encode(uptime, mavlink.CAMERA_MODE_VIDEO, NAN, NAN)
            case mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS:
                milliseconds = 0 if since is None else int((now - since) * 1000) % 2**32
                return mav.camera_capture_status_encode(uptime, 0, since is not None, 0, milliseconds, NAN)
            case mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS:
                return self._image_status()
            case mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS:
                return self._geo_status(now)
            case mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS if self.video:
                return mav.video_stream_status_encode(1, *self._video_fields(self.video))
            case mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION if video := self.video:
                # For RTP over UDP, the address is just the port on which the ground station is to listen.
                fields = *self._video_fields(video), b"Tracker", str(video.port).encode()
                message = mav.video_stream_information_encode(1, 1, mavlink.VIDEO_STREAM_TYPE_RTPUDP, *fields)
                message.encoding = H264
                return message

    def _information(self, uptime: int) -> Any:
        vendor, model = (list(name.ljust(32, b"\0")) for name in (b"siamfcpp_ros", b"SiamFC++ tracker"))
        flags = (
            mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT
            | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
            | mavlink.CAMERA_CAP_FLAGS_CAPTURE_VIDEO * self.can_record
            | mavlink.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM * bool(self.video)
            | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_GEO_STATUS * self.can_locate
        )
        size = (min(side, 65535) for side in self.view.size)
        return self._mav.camera_information_encode(uptime, vendor, model, 0, NAN, NAN, NAN, *size, 0, flags, 0, b"")

    def _video_fields(self, video: Any) -> tuple[float, ...]:
        degrees = round(math.degrees(self.field_of_view)) if math.isfinite(self.field_of_view) else 0
        running = mavlink.VIDEO_STREAM_STATUS_FLAGS_RUNNING
        return running, video.rate, video.width, video.height, video.bit_rate, 0, degrees

    def _image_status(self) -> Any:
        view = self.view
        has_box = view.state in (State.TRACKING, State.COASTING) and all(view.size) and math.isfinite(sum(view.box))
        if has_box:
            (x, y, width, height), (right, bottom) = view.box, view.size
            edges = x / right, y / bottom, (x + width) / right, (y + height) / bottom
            # QGroundControl draws the box only for ACTIVE alone, so the flag for coasting is not added.
            fields = ACTIVE, mavlink.CAMERA_TRACKING_MODE_RECTANGLE, mavlink.CAMERA_TRACKING_TARGET_DATA_IN_STATUS
            corners = [min(max(edge, 0), 1) for edge in edges]
        else:
            # QGroundControl takes its box away only on IDLE, so a loss is IDLE, and so is the first report of a fault.
            fault = view.state is State.NO_CAMERA and not self._showed_box
            status = mavlink.CAMERA_TRACKING_STATUS_FLAGS_ERROR if fault else IDLE
            fields, corners = (status, mavlink.CAMERA_TRACKING_MODE_NONE, 0), [NAN] * 4
        self._showed_box = has_box
        return self._mav.camera_tracking_image_status_encode(*fields, NAN, NAN, NAN, *corners)

    def _geo_status(self, now: float) -> Any:
        place, aircraft = self.place, self._vehicle.position(now)
        self._showed_place = place is not None
        if place is None:
            return self._mav.camera_tracking_geo_status_encode(IDLE, 0, 0, *[NAN] * 10)
        distance = heading = heading_error = NAN
        if aircraft:
            distance = math.hypot(abs(offset(aircraft, place)), aircraft.altitude - place.altitude)
        if place.speed > 2 * place.speed_error:
            heading = math.atan2(place.east_speed, place.north_speed) % math.tau
            heading_error = place.speed_error / place.speed
        position = round(place.latitude * 1e7), round(place.longitude * 1e7), place.altitude
        errors = place.horizontal_error, place.vertical_error
        velocity = place.north_speed, place.east_speed, NAN, place.speed_error
        course = distance, heading, heading_error
        return self._mav.camera_tracking_geo_status_encode(ACTIVE, *position, *errors, *velocity, *course)
