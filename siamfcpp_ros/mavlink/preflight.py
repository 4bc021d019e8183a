"""Checks the autopilot's version and the parameters that each feature depends on. It never writes one."""

import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

from siamfcpp_ros.mavlink.mount import MountReader
from siamfcpp_ros.mavlink.vehicle import Vehicle

OLDEST_ARDUCOPTER = 4, 5
PX4_RELEASES = (1, 14), (1, 15), (1, 16)  # the sender of follow-me relies on the inside of their follow task


class Feature(enum.Enum):
    GIMBAL = "gimbal steering"
    FOLLOW_ME = "follow-me"


class Fault(NamedTuple):
    text: str  # short enough for the pilot
    why: str
    withholds: Feature | None = None
    is_certain: bool = True  # and not just unread

    def __str__(self) -> str:
        return f"{self.text}: {self.why}" + (f"; {self.withholds.value} is withheld" if self.withholds else "")


class Rule(NamedTuple):
    parameter: str
    right: tuple[float, ...]  # the first is the one to advise
    why: str
    withholds: Feature | None = None


def set_up_faults(vehicle: Vehicle, mount: MountReader, steers: bool, sender: int) -> list[Fault]:
    """`sender` is follow-me's system id, or 0 without follow-me."""
    faults = list(_version_faults(vehicle, steers, sender))
    rules = _px4_rules(vehicle, steers, sender) if vehicle.is_px4 else _ardupilot_rules(vehicle, mount, steers, sender)
    for name, right, why, withholds in rules if vehicle.is_px4 or vehicle.is_ardupilot else ():
        value = vehicle.parameter(name)
        if math.isfinite(value) and value not in right:
            faults.append(Fault(f"set {name} to {right[0]:g}", f"it is {value:g}, and {why}", withholds))
        elif value not in right and withholds is Feature.FOLLOW_ME:
            faults.append(Fault(f"{name} not read", "the autopilot has not given it", withholds, False))
    return faults


def _version_faults(vehicle: Vehicle, steers: bool, sender: int) -> Iterator[Fault]:
    release = vehicle.version[:2]
    if steers and vehicle.is_px4 and () < release < (1, 15) and vehicle.parameter("MNT_MODE_IN") == 0:
        yield Fault("update PX4 to 1.15", "the sticks cannot take the gimbal back before that", Feature.GIMBAL)
    if not sender:
        return
    if not release:
        yield Fault("version not read", "the autopilot has not given it", Feature.FOLLOW_ME, False)
    elif not vehicle.is_copter:
        yield Fault("needs ArduCopter or a PX4 copter", "no other follow mode is known", Feature.FOLLOW_ME)
    elif vehicle.is_px4 and release not in PX4_RELEASES:
        yield Fault("needs PX4 1.14 to 1.16", "other releases may fly the place differently", Feature.FOLLOW_ME)
    elif vehicle.is_ardupilot and release < OLDEST_ARDUCOPTER:
        yield Fault("update ArduCopter to 4.5", "older releases may fly the place differently", Feature.FOLLOW_ME)


def _ardupilot_rules(vehicle: Vehicle, mount: MountReader, steers: bool, sender: int) -> Iterator[Rule]:
    value, bits, follow_me = vehicle.parameter, vehicle.whole_parameter, Feature.FOLLOW_ME
    yield Rule("CAM1_TYPE", (0,), "QGroundControl may select that camera; else choose SiamFC++ in its list")
    if steers:
        options = f"MNT{mount.number}_OPTIONS"
        yield Rule(options, (bits(options) | 1,), "a region of interest is noticed only by its motion")
        if mount.beacon_id:
            yield Rule("MNT1_SYSID_DFLT", (mount.beacon_id,), "some of a ground station's commands are overridden")
            if not sender and value("FOLL_ENABLE") == 1 and not value("FOLL_SYSID"):
                yield Rule("FOLL_ENABLE", (0,), "with FOLL_SYSID at 0, MNT1_SYSID_DFLT cannot be used")
    if not sender or not vehicle.is_copter:
        return
    yield Rule("FOLL_ENABLE", (1,), "there is no FOLLOW mode", follow_me)
    yield Rule("FOLL_SYSID", (sender,), "the aircraft would follow another sender", follow_me)
    yield Rule("FOLL_OFS_TYPE", (0,), "the offset would turn with the nose", follow_me)
    for axis in "XYZ":
        yield Rule(f"FOLL_OFS_{axis}", (0,), "the aircraft would dash to that offset", follow_me)
    yield Rule("FOLL_OPTIONS", (bits("FOLL_OPTIONS") & ~1,), "FOLLOW would take the gimbal", follow_me)
    yield Rule("FOLL_YAW_BEHAVE", (2,), "the nose may turn away, and run the gimbal into its stop")


def _px4_rules(vehicle: Vehicle, steers: bool, sender: int) -> Iterator[Rule]:
    value, follow_me = vehicle.parameter, Feature.FOLLOW_ME
    for port in 0, 1:
        yield Rule(f"MAV_{port}_FORWARD", (1,), "a ground station on that port does not see the camera")
    if steers and sender:
        yield Rule("MNT_MODE_IN", (4,), "Follow Me would displace most gimbal commands", follow_me)
    elif steers:
        yield Rule("MNT_MODE_IN", (0, 4), "there is no gimbal manager", Feature.GIMBAL)
    if steers and value("MNT_MODE_IN") == 0 and value("MNT_DO_STAB") > 0:
        yield Rule("MNT_RC_IN_MODE", (0,), "a stick makes a stabilised mount run away")
    if sender:
        yield Rule("FLW_TGT_MAX_VEL", (0,), "the aircraft would orbit", follow_me)
        yield Rule("FLW_TGT_ALT_M", (2,), "the aircraft would go to the height of FLW_TGT_HT", follow_me)
        yield Rule("FLW_TGT_DST", (max(value("FLW_TGT_DST"), 30),), "the nose would swing", follow_me)
        yield Rule("FLW_TGT_HT", (max(value("FLW_TGT_HT"), 8),), "PX4 allows no less", follow_me)
