"""The check of the autopilot's set-up, in the node and on the bench."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from autopilot_support import ArduPilot, Px4
from bridge_support import seen, start  # noqa: F401
from click.testing import CliRunner
from mavlink_support import peer  # noqa: F401

from siamfcpp_ros.cli.commands.doctor import command as doctor
from siamfcpp_ros.geometry.attitude import Rates
from siamfcpp_ros.mavlink.follow_me.consent import FollowMeSettings

FOLLOW_ME, GIMBAL = "follow-me", "gimbal"


def set_up(peer, kind, **changes):
    autopilot = kind(peer)
    autopilot.parameters |= {"MNT1_OPTIONS": 1, "MNT1_SYSID_DFLT": 101}
    for name, value in changes.items():
        (autopilot.parameters if name.isupper() else vars(autopilot))[name] = value
    return autopilot


def running(start, autopilot, **settings):
    companion = start(autopilot, **{"steer_gimbal": True, "follow_me": FollowMeSettings(), "step": 0.05, **settings})
    companion.run(2)
    companion.view = seen(1)
    companion.run(1.5, Rates(0.1, 0))
    return companion


def withheld(companion):
    steers, follow_me = companion.autopilot.owner != (0, 0), companion.bridge.follow_me
    return {GIMBAL} - {GIMBAL if steers else ""} | ({FOLLOW_ME} if follow_me and follow_me.refusal else set())


@pytest.mark.parametrize(
    ("kind", "changes", "text", "features"),
    [
        (ArduPilot, {}, None, set()),
        (ArduPilot, {"FOLL_SYSID": 0}, "set FOLL_SYSID to 200", {FOLLOW_ME}),
        (ArduPilot, {"FOLL_OFS_Z": -20}, "set FOLL_OFS_Z to 0", {FOLLOW_ME}),
        (ArduPilot, {"FOLL_OPTIONS": 3}, "set FOLL_OPTIONS to 2", {FOLLOW_ME}),
        (ArduPilot, {"MNT1_OPTIONS": 2}, "set MNT1_OPTIONS to 3", set()),
        (ArduPilot, {"CAM1_TYPE": 4}, "set CAM1_TYPE to 0", set()),
        (ArduPilot, {"version": (4, 4, 4)}, "update ArduCopter to 4.5", {FOLLOW_ME}),
        (ArduPilot, {"airframe": 1}, "needs ArduCopter or a PX4 copter", {FOLLOW_ME}),
        (Px4, {}, None, set()),
        (Px4, {"FLW_TGT_MAX_VEL": 5.0}, "set FLW_TGT_MAX_VEL to 0", {FOLLOW_ME}),
        (Px4, {"FLW_TGT_ALT_M": 0}, "set FLW_TGT_ALT_M to 2", {FOLLOW_ME}),
        (Px4, {"MNT_MODE_IN": 0}, "set MNT_MODE_IN to 4", {FOLLOW_ME}),
        (Px4, {"version": (1, 17, 0)}, "needs PX4 1.14 to 1.16", {FOLLOW_ME}),
    ],
)
def test_a_fault_is_named_once_and_withholds_only_its_feature(start, peer, kind, changes, text, features):
    companion = running(start, set_up(peer, kind, **changes))
    assert [each for each in peer.texts() if each.startswith("Tracker")] == [f"Tracker: {text}"] * bool(text)
    assert withheld(companion) == features and not peer.heard("PARAM_SET")
    assert not (features and peer.heard("FOLLOW_TARGET"))
    assert companion.bridge.health(companion.now)["set-up"][1].startswith(text or "no fault")


@pytest.mark.parametrize(("version", "features"), [((1, 14, 3), {GIMBAL}), ((1, 16, 0), set())])
def test_the_gimbal_is_not_steered_where_the_sticks_could_not_take_it_back(start, peer, version, features):
    assert withheld(running(start, set_up(peer, Px4, version=version, MNT_MODE_IN=0), follow_me=None)) == features


def test_a_parameter_that_is_missing_withholds_and_one_that_is_mended_is_noticed(start, peer):
    autopilot = set_up(peer, ArduPilot, FOLL_OFS_X=5)
    del autopilot.parameters["FOLL_SYSID"]
    companion = running(start, autopilot)
    autopilot.parameters["FOLL_OFS_X"] = 0
    companion.run(11)
    assert companion.bridge.follow_me.refusal == "FOLL_SYSID not read" and len(companion.bridge.faults) == 1


def examined(autopilot, *options):
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(CliRunner().invoke, doctor, ["--mavlink", autopilot.peer.endpoint, *options])
        while not result.done():
            autopilot.step(time.monotonic())
            time.sleep(0.02)
    assert {each.get_type() for each in autopilot.peer.everything()} <= {"PARAM_REQUEST_READ", "COMMAND_LONG"}
    return result.result()


def test_the_doctor_passes_a_right_set_up(peer):
    result = examined(set_up(peer, ArduPilot))
    assert (result.exit_code, result.output) == (0, "autopilot  ArduPilot 4.7.0\nverdict    ok\n")


def test_the_doctor_names_each_wrong_value(peer):
    result = examined(set_up(peer, Px4, MNT_MODE_IN=-1, FLW_TGT_DST=8.0, MAV_1_FORWARD=0))
    for text in (
        "PX4 1.16.0",
        "MNT_MODE_IN to 4: it is -1",
        "FLW_TGT_DST to 30: it is 8",
        "advice     set MAV_1_FORWARD",
    ):
        assert text in result.output
    assert "withholds follow-me" in str(result.exception)


def test_the_doctor_names_the_system_that_it_hears_instead(peer):
    assert "give --system-id 1" in str(examined(set_up(peer, ArduPilot), "--system-id", "2").exception)
