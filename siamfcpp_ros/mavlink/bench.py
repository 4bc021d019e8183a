"""`siamfcpp doctor --mavlink`: the node's check of the autopilot, for every feature. It only reads."""

import contextlib
import math
import time
from collections.abc import Iterator
from pathlib import Path

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.mavlink.follow_me.consent import FollowMeSettings
from siamfcpp_ros.mavlink.link import AUTOPILOT, Link, read_key
from siamfcpp_ros.mavlink.mount import MountReader
from siamfcpp_ros.mavlink.preflight import Feature, set_up_faults
from siamfcpp_ros.mavlink.requests import Stream
from siamfcpp_ros.mavlink.vehicle import Vehicle

PATIENCE = 4.0  # seconds without news, after which what is missing will not come


def check_autopilot(endpoint: str, system: int, key_file: Path | None) -> Iterator[tuple[str, str]]:
    """Lines of a topic and a finding. Raises UserError at the end if a feature would be withheld."""
    link = Link(endpoint, system, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER, read_key(key_file) if key_file else None)
    requests = (vehicle := Vehicle(link)).requests
    mount = MountReader(vehicle, 0, "auto")
    aircraft: set[int] = set()
    known, end = 0, time.monotonic() + PATIENCE
    with contextlib.closing(link):
        while (now := time.monotonic()) < end:
            for message in link.receive():
                if message.get_type() == "HEARTBEAT" and message.get_srcComponent() == AUTOPILOT:
                    aircraft.add(message.get_srcSystem())
                if message.get_srcSystem() == system:
                    vehicle.handle(message, now)
            faults = set_up_faults(vehicle, mount, True, FollowMeSettings.system_id)
            facts = [system in aircraft, vehicle.version, *map(math.isfinite, requests.parameters.values())]
            if all(facts):
                break
            if (count := sum(map(bool, facts))) > known:
                known, end = count, now + PATIENCE
            requests.ask_for_streams([Stream(AUTOPILOT, mavlink.MAVLINK_MSG_ID_AUTOPILOT_VERSION, math.inf)], now)
            requests.ask_for_parameters(now)
            time.sleep(0.1)
    if system not in aircraft:
        hint = f"give --system-id {min(aircraft)}" if aircraft else "check the cable, the baud rate and the signing key"
        raise UserError(f"no autopilot with system id {system} answers on {endpoint}: {hint}")
    name = "PX4" if vehicle.is_px4 else "ArduPilot" if vehicle.is_ardupilot else "neither ArduPilot nor PX4"
    yield "autopilot", f"{name} {'.'.join(map(str, vehicle.version))}"
    yield from (("fault" if fault.withholds else "advice", str(fault)) for fault in faults)
    if withheld := [each.value for each in Feature if any(fault.withholds is each for fault in faults)]:
        raise UserError(f"with this set-up, the node withholds {' and '.join(withheld)}")
    yield "verdict", "ok"
