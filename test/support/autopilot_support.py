"""An autopilot with a mount, on a real MAVLink connection. Numbers are written out as common.xml gives them.

`ArduPilot` behaves as ArduCopter 4.7 did in simulation, and `Px4` as PX4 1.16 did, faults included.
"""

import math
import struct

import numpy as np
from mavlink_support import AUTOPILOT

RETRACT, NEUTRAL, MAVLINK, RC, REGION, SYSTEM = range(6)
HOME = -35.363261, 149.165230, 584.0
METRES_A_DEGREE = np.array([110_947.0, 90_879.0])  # north and east, at HOME
GEOID = 19.0  # the ellipsoid is this far below sea level there
NAN = math.nan


def quaternion(roll, pitch, yaw):
    (cr, cp, cy), (sr, sp, sy) = np.cos(np.array([roll, pitch, yaw]) / 2), np.sin(np.array([roll, pitch, yaw]) / 2)
    return [
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    ]


def wrap(angle):
    return math.remainder(angle, math.tau)


def geodetic(north, east):
    return tuple(np.array(HOME[:2]) + np.array([north, east]) / METRES_A_DEGREE)


def local(message):
    """North and east of HOME."""
    return (np.array([message.lat, message.lon]) * 1e-7 - HOME[:2]) * METRES_A_DEGREE


class ArduPilot:
    kind, version, follow_mode, other_mode = 3, (4, 7, 0), 23, 5

    def __init__(self, peer, mount_type=1, options=0, loop_rate=400, lag=0.0):
        """`lag` is the time constant of a gimbal that stabilises itself; the servo mount, type 1, has none."""
        self.peer, self.loop_rate, self.lag = peer, loop_rate, lag
        self.parameters = {f"RC{channel}_OPTION": 0 for channel in range(1, 17)}
        self.parameters |= {"MNT1_TYPE": mount_type, "MNT1_OPTIONS": options, "RC7_OPTION": 214, "RC8_OPTION": 27}
        self.parameters |= {f"FOLL_{name}": 0 for name in ("OFS_TYPE", "OFS_X", "OFS_Y", "OFS_Z", "OPTIONS")}
        self.parameters |= {"FOLL_ENABLE": 1, "FOLL_SYSID": 200, "FOLL_DIST_MAX": 100, "FOLL_YAW_BEHAVE": 2}
        self.parameters |= {"MNT1_SYSID_DFLT": 0, "CAM1_TYPE": 0}
        self.armed, self.home, self.airframe, self.is_cut_off = True, 0.0, 2, False
        self.place = self.offset = self.looks_at = None  # for following, and the system that the mount looks at
        self.ground_range = lambda: -self.position[2]
        self.booted, self.now = -1000.0, None
        self.flight_mode, self.channels = self.other_mode, [1500] * 7 + [1000]
        self.roll = self.pitch = self.heading = self.turn_rate = 0.0
        self.position, self.velocity = np.array([0.0, 0.0, -40.0]), np.zeros(3)
        self.field_of_view, self.terrain, self.has_geoid = NAN, None, True
        self.mode, self.owner, self.locked, self.rc_locked = RC, (0, 0), False, False
        self.target, self.rates = np.zeros(2), np.zeros(2)  # yaw and pitch
        self.camera = np.zeros(2)  # yaw from north, and pitch from the horizon
        self.yaw_stop = math.pi
        self.intervals, self.refused = {0: 1.0}, []
        self._due, self._read = {}, 0

    @property
    def yaw(self):
        """The camera's, from the nose."""
        return wrap(self.camera[0] - self.heading)

    def aim(self, yaw, pitch, locked, mode=MAVLINK):
        """Any command takes effect, whoever owns the gimbal, and no rate ever expires."""
        self.mode, self.locked, self.target, self.rates = mode, locked, np.array([yaw, pitch], float), np.zeros(2)
        if self.parameters["MNT1_OPTIONS"] & 1 and mode in (MAVLINK, REGION, SYSTEM):
            self.rc_locked = locked

    def move_stick(self, pulse):
        self.channels[6] = pulse
        self.hand_to_stick()

    def hand_to_stick(self):
        self.aim(self.camera[0] if self.rc_locked else self.yaw, self.camera[1], self.rc_locked, RC)
        self.rates[0] = (self.channels[6] - 1500) / 1000

    def stow(self, mode=RETRACT):
        self.aim(0, 0, False, mode)

    def select(self, mode):
        self.flight_mode, self.offset = mode, None
        self.send(0)

    def on_place(self, message):
        if message.get_srcSystem() == self.parameters["FOLL_SYSID"] and message.est_capabilities & 1:
            self.place = self.now, np.array([*local(message), HOME[2] - message.alt]), np.array(message.vel)

    def set_point(self):
        """It keeps the offset that it first had, and carries a place on for 3 s."""
        if self.place is None or self.now - self.place[0] > 3:
            return None
        time, place, velocity = self.place
        if self.offset is None:
            self.offset = self.position - place
        return place + velocity * (self.now - time) + self.offset, velocity

    def fly(self, seconds):
        place, velocity = self.set_point() or (self.position, np.zeros(3))
        change = (velocity + 0.7 * (place - self.position) - self.velocity) * 2
        self.velocity = self.velocity + change / max(np.linalg.norm(change) / 2.5, 1) * seconds

    def step(self, now):
        seconds, self.now = now - (now if self.now is None else self.now), now
        self.receive()
        if self.flight_mode == self.follow_mode:
            self.fly(seconds)
        self.heading, self.position = (
            wrap(self.heading + self.turn_rate * seconds),
            self.position + self.velocity * seconds,
        )
        self.target += self.rates * seconds
        yaw = np.clip(wrap(self.target[0] - self.heading * self.locked), -self.yaw_stop, self.yaw_stop)
        left = np.array([wrap(yaw + self.heading - self.camera[0]), self.target[1] - self.camera[1]])
        self.camera += left * (1 - math.exp(-seconds / self.lag) if self.lag else 1)
        for message_id, interval in sorted(self.intervals.items(), key=lambda entry: entry[0] == 281):
            if now >= self._due.get(interval, now) - 1e-6:
                self.send(message_id)
        for interval in set(self.intervals.values()):  # messages of one interval are sent together
            if now >= (due := self._due.get(interval, now)) - 1e-6:
                self._due[interval] = max(due + interval, now)

    def receive(self):
        messages = self.peer.everything()
        for message in [] if self.is_cut_off else messages[self._read :]:
            if message.get_type() == "COMMAND_LONG":
                self.on_command(message, (message.get_srcSystem(), message.get_srcComponent()))
            else:
                self.on_message(message, message.get_type())
        self._read = len(messages)

    def on_message(self, message, kind):
        mav = self.peer.speaking_as(AUTOPILOT)
        if kind == "TIMESYNC":
            mav.timesync_send(round((self.now - self.booted) * 1e9), message.ts1)
        elif kind == "PARAM_REQUEST_READ" and message.param_id in self.parameters:
            mav.param_value_send(message.param_id.encode(), *self.encoded(message.param_id), 1, 65535)
        elif kind == "FOLLOW_TARGET":
            self.on_place(message)
        elif kind == "GLOBAL_POSITION_INT" and self.mode == SYSTEM and message.get_srcSystem() == self.looks_at:
            latitude, longitude = geodetic(*self.position[:2])
            north, east = (np.array([message.lat, message.lon]) * 1e-7 - (latitude, longitude)) * 111_319.5
            east *= math.cos(math.radians(latitude + message.lat * 1e-7) / 2)
            up = message.alt / 1000 - HOME[2] + self.position[2]
            self.target = np.array([math.atan2(east, north), math.atan2(up, math.hypot(east, north))])
        elif kind == "TERRAIN_CHECK":
            mav.terrain_report_send(
                message.lat, message.lon, 100 * (self.terrain is not None), self.terrain or 0, 0, 0, 0
            )
        elif kind == "GIMBAL_MANAGER_SET_PITCHYAW":
            angles, rates, locked = (
                [message.yaw, message.pitch],
                [message.yaw_rate, message.pitch_rate],
                message.flags & 16,
            )
            if message.flags & 3:
                self.stow(RETRACT if message.flags & 1 else NEUTRAL)
            elif np.isfinite(angles).all() and np.isnan(rates).all():
                self.aim(*angles, bool(locked))
            elif np.isnan(angles).all() and np.isfinite(rates).all():
                self.mode, self.rates = MAVLINK, np.array(rates)
            elif np.isnan(angles).all():
                self.rc_locked = bool(locked)

    def encoded(self, name):
        is_taken = name.startswith("FOLL_OFS_") and name[-1] in "XYZ" and self.offset is not None
        return self.offset["XYZ".index(name[-1])] if is_taken else self.parameters[name], 9

    def on_command(self, command, sender):
        result = 0
        if command.target_component != 1:
            return
        if command.command == 511 and command.param2 * 1e-6 < 1 / (0.8 * self.loop_rate) - 1e-6:
            result = 2
            self.refused.append(command.param1)
        elif command.command == 511:
            self.intervals[int(command.param1)] = command.param2 * 1e-6
        elif command.command == 512:
            self.send(command.param1)
        elif command.command == 198:
            self.aim(*self.camera, True, SYSTEM)
            self.looks_at = command.param1
        elif command.command == 205 and command.param7 == RC:
            self.hand_to_stick()
        elif command.command == 1001 and command.param1 > 0:
            self.owner = int(command.param1), int(command.param2)
        elif command.command == 1001 and self.owner == sender:
            self.owner = 0, 0
        self.peer.speaking_as(AUTOPILOT).command_ack_send(command.command, result, 0, 0, *sender)

    def send(self, message_id):
        mav, time = self.peer.speaking_as(AUTOPILOT), round((self.now - self.booted) * 1000)
        latitude, longitude = (round(degrees * 1e7) for degrees in geodetic(*self.position[:2]))
        height = round(-self.position[2] * 1000)
        altitude = round(HOME[2] * 1000) + height
        if self.is_cut_off:
            return
        if message_id == 0:
            mav.heartbeat_send(self.airframe, self.kind, 1 + 128 * self.armed, self.flight_mode, 4)
        elif message_id == 24:
            ellipsoid = (altitude + round(GEOID * 1000)) * self.has_geoid
            mav.gps_raw_int_send(0, 3, latitude, longitude, altitude, 1, 1, 0, 0, 10, ellipsoid)
        elif message_id == 30:
            level = math.cos(self.pitch)
            axis = np.array([-math.sin(self.pitch), math.sin(self.roll) * level, math.cos(self.roll) * level])
            mav.attitude_send(time, self.roll, self.pitch, self.heading, *axis * self.turn_rate)
        elif message_id == 32:
            mav.local_position_ned_send(time, *self.position, *self.velocity)
        elif message_id == 33:
            mav.global_position_int_send(
                time, latitude, longitude, altitude, height - round(self.home * 1000), 0, 0, 0, 0
            )
        elif message_id == 65:
            mav.rc_channels_send(time, 8, *self.channels, *[65535] * 10, 255)
        elif message_id == 132:
            mav.distance_sensor_send(time, 20, 10000, round(self.ground_range() * 100), 0, 0, 25, 0)
        elif message_id == 148:
            mav.autopilot_version_send(0, int.from_bytes([*self.version, 255], "big"), 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0)
        elif message_id == 242:
            home = round(HOME[0] * 1e7), round(HOME[1] * 1e7), round((HOME[2] + self.home) * 1000)
            mav.home_position_send(*home, 0, 0, -self.home, [1, 0, 0, 0], 0, 0, 0)
        elif message_id == 271:
            mav.camera_fov_status_send(time, *[0] * 6, [1, 0, 0, 0], self.field_of_view, NAN)
        elif message_id == 280:
            mav.gimbal_manager_information_send(
                time, 0, 1, -0.5, 0.5, -math.pi / 2, 0.35, -self.yaw_stop, self.yaw_stop
            )
        elif message_id == 281:
            mav.gimbal_manager_status_send(time, 12 | 16 * self.rc_locked, 1, *self.owner, 0, 0)
        elif message_id == 285:
            self.send_mount(time)

    def send_mount(self, time):
        roll, pitch, yaw = 0.0, self.camera[1], self.yaw
        if self.parameters["MNT1_TYPE"] == 1:  # the joints' angles, though flagged as against the horizon
            roll -= self.roll * math.cos(yaw) + self.pitch * math.sin(yaw)
            pitch -= self.pitch * math.cos(yaw) - self.roll * math.sin(yaw)
        flags = 4 | 8 | 32 | 16 * self.locked | {RETRACT: 1, NEUTRAL: 2}.get(self.mode, 0)
        status = 0, 0, time, flags, quaternion(roll, pitch, yaw), NAN, NAN, NAN, 0, NAN, NAN, 1
        self.peer.speaking_as(AUTOPILOT).gimbal_device_attitude_status_send(*status)


class Px4(ArduPilot):
    """It has stabilised servos, or a MAVLink gimbal that must itself be asked for its attitude."""

    kind, version, follow_mode, other_mode = 12, (1, 16, 0), 8 << 24 | 4 << 16, 3 << 16

    def __init__(self, peer, gimbal=1):
        super().__init__(peer, mount_type=0)
        self.gimbal, self.last_message = gimbal, None
        self.parameters |= {"MNT_MODE_IN": 4, "MNT_MODE_OUT": 0 if gimbal == 1 else 2, "MNT_DO_STAB": int(gimbal == 1)}
        self.parameters |= {"FLW_TGT_MAX_VEL": 0.0, "FLW_TGT_ALT_M": 2, "FLW_TGT_DST": 30.0, "FLW_TGT_HT": 8.0}
        self.parameters |= {"MAV_0_FORWARD": 1, "MAV_1_FORWARD": 1, "MNT_RC_IN_MODE": 0}

    def select(self, mode):
        """Follow Me starts from the last message, however old. Leaving it strikes the system out of the owner."""
        if self.flight_mode == self.follow_mode and self.owner[0] == 1:
            self.owner = 0, self.owner[1]
        super().select(mode)
        self.place = None
        if self.last_message:
            self.on_place(self.last_message)

    def on_place(self, message):
        self.last_message = message
        if math.isfinite(message.alt):
            self.place = self.now, np.array([*local(message), HOME[2] - message.alt]), np.array(message.vel)
        elif self.place:
            time, place, velocity = self.place
            self.place = self.now, place + velocity * (self.now - time), np.array(message.vel)

    def set_point(self):
        """With its orbit frozen, it stays north of the place."""
        if self.place is None:
            return None
        (time, place, velocity), height = self.place, self.parameters["FLW_TGT_HT"]
        place = place + velocity * min(self.now - time, 3) + (self.parameters["FLW_TGT_DST"], 0, 0)
        place[2] = place[2] * (self.parameters["FLW_TGT_ALT_M"] == 2) - height
        return place, velocity * (self.now - time < 3)

    def encoded(self, name):
        value = self.parameters[name]
        return (value, 9) if isinstance(value, float) else (struct.unpack("f", struct.pack("i", value))[0], 6)

    def on_message(self, message, kind):
        if kind in ("TIMESYNC", "PARAM_REQUEST_READ", "FOLLOW_TARGET"):
            super().on_message(message, kind)
        elif kind == "GIMBAL_MANAGER_SET_ATTITUDE" and self.owner == (
            message.get_srcSystem(),
            message.get_srcComponent(),
        ):
            w, x, y, z = message.q
            assert math.isfinite(w + x + y + z), "with MNT_DO_STAB, this makes the gimbal run away"
            yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
            self.aim(yaw, math.asin(2 * (w * y - z * x)), bool(message.flags & 16) and self.gimbal != 1)

    def on_command(self, command, sender):
        if (command.command, command.param1) != (511, 285):
            super().on_command(command, sender)
        elif command.target_component == self.gimbal:
            self.intervals[285] = command.param2 * 1e-6

    def send(self, message_id):
        super().send(message_id)
        if message_id == 0 and self.gimbal != 1:
            self.peer.speaking_as((1, self.gimbal)).heartbeat_send(26, 8, 0, 0, 4)

    def send_mount(self, time):
        if self.gimbal == 1:  # the joints' angles, flagged as locked, and levelled as if the gimbal looked ahead
            flags, angles = 4 | 8 | 16 * (self.mode == RC), (-self.roll, self.camera[1] - self.pitch, self.yaw)
        else:  # yaw from north, with delta_yaw left at 0
            flags, angles = 4 | 8 | 64, (0, *self.camera[::-1])
        status = 0, 0, time, flags, quaternion(*angles), NAN, NAN, NAN, 0, 0, 0, 0
        self.peer.speaking_as((1, self.gimbal)).gimbal_device_attitude_status_send(*status)
