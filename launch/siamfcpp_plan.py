"""Turns the launch arguments into the nodes to start, and checks them before any is started.

`ros2 launch` runs on the system's Python, which may lack the nodes' libraries, so this imports only the standard
library. To add an argument, add a row to `ARGUMENTS`, and one to the table in docs/launch.md.
"""

import difflib
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

PACKAGE = "siamfcpp_ros"
CONFIG = Path(__file__).parent.parent / "config"
LAUNCH_SETTINGS = "launch-prefix", "launch-prefix-filter", "sigterm_timeout", "sigkill_timeout", "emulate_tty"
BAG_STORAGE = "rosbag2_storage_default_plugins", "rosbag2_storage_mcap", "rosbag2_storage_sqlite3"


class LaunchError(Exception):
    """Launch prints the message, and ends with status 1."""


def switch(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


def path(text: str) -> str:
    return str(Path(text).expanduser())


def file(text: str) -> str:
    if not Path(path(text)).is_file():
        raise ValueError(text)
    return path(text)


def ros_name(text: str) -> str:
    if not re.fullmatch(r"[\w/~{}]+", text, re.ASCII):
        raise ValueError(text)
    return text


EXPECTED = {
    switch: "true or false",
    float: "a number",
    file: "a file that exists",
    ros_name: "a ROS name, of letters, digits, _ and /",
}


class Argument(NamedTuple):
    """`sets` names parameters as NODE/NAME. An empty value leaves them to the parameter file."""

    description: str
    kind: Callable[[str], Any] = str
    default: str = ""
    sets: tuple[str, ...] = ()


ARGUMENTS = {
    "image": Argument("The camera's topic. One that ends in /compressed selects compressed images.", ros_name, "image"),
    "camera_info": Argument("The calibration's topic. By default, camera_info beside the image's.", ros_name),
    "source": Argument("A URL, a GStreamer pipeline, a device, a video, a folder of images, or `generated`."),
    "transport": Argument("raw, compressed or auto.", sets=("tracker/transport",)),
    "horizontal_fov": Argument("Degrees, for a camera with no calibration.", float, sets=("tracker/horizontal_fov",)),
    "namespace": Argument("The namespace of all the nodes.", ros_name),
    "params": Argument("The tracker's parameter file.", file, str(CONFIG / "tracker.yaml")),
    "gimbal_params": Argument("The parameter file of the other nodes.", file, str(CONFIG / "gimbal.yaml")),
    "use_sim_time": Argument("Take the time from /clock.", switch, "false"),
    "model": Argument("A shipped model's name, or a model's folder.", sets=("tracker/model",)),
    "engine": Argument("What runs the network.", sets=("tracker/engine",)),
    "rviz": Argument("Open RViz, where Publish Point chooses the target.", switch, "false"),
    "viewing_delay": Argument(
        "Seconds by which the operator's video is late.", float, sets=("tracker/viewing_delay", "mavlink/viewing_delay")
    ),
    "gimbal": Argument("Publish the target's predicted direction.", switch, "false"),
    "follow": Argument("Steer the gimbal. The aircraft is not moved.", switch, "false"),
    "mavlink": Argument(
        "udpin:ADDRESS:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/DEVICE,BAUD.", sets=("mavlink/endpoint",)
    ),
    "steer_gimbal": Argument("Steer the gimbal over MAVLink. By default, as follow.", switch),
    "signing_key_file": Argument("The file of the MAVLink signing key.", file, sets=("mavlink/signing_key_file",)),
    "allow_unsigned": Argument("Obey unsigned MAVLink beyond loopback.", switch, sets=("mavlink/allow_unsigned",)),
    "calibration": Argument("A camera_calibration file for the source.", file),
    "video": Argument("udp://HOST:PORT, to send the overlay as H.264 over RTP.", sets=("tracker/video.address",)),
    "record": Argument("Record a bag for `siamfcpp report` and `track`.", switch, sets=("tracker/record.autostart",)),
    "bag": Argument("The folder to record into. By default, named by the time.", path, sets=("tracker/record.bag",)),
    "compact": Argument("Record JPEG copies in place of raw frames.", switch, sets=("tracker/record.compact",)),
    "locate": Argument("Publish the target's place on the ground.", switch, "false"),
    "odometry": Argument("The topic of the aircraft's pose.", ros_name, "vehicle/odometry"),
    "fix": Argument("The topic of the aircraft's global position.", ros_name, "vehicle/fix"),
    "ground_height": Argument("Metres from home up to the ground.", float, sets=("locator/ground_height",)),
    "fixed_camera": Argument("The camera has no gimbal.", switch, sets=("locator/fixed_camera",)),
    "follow_me": Argument("Let the autopilot fly the AIRCRAFT after the target.", switch, sets=("mavlink/follow_me",)),
}


class PlannedNode(NamedTuple):
    name: str
    files: list[str]
    parameters: dict[str, Any]
    remappings: list[tuple[str, str]]


class Plan(NamedTuple):
    namespace: str
    use_sim_time: bool
    nodes: list[PlannedNode]
    rviz: bool


def make_plan(given: Mapping[str, str], installed: Callable[[str], bool]) -> Plan:
    """`installed` says whether a ROS package is there."""
    values = {name: _read(name, given.get(name) or argument.default) for name, argument in ARGUMENTS.items()}
    _check_needs(values, installed)

    files = {"tracker": [values["params"]]}
    reader = "tracker" if _is_live(values["source"] or "") else "camera"
    if values["source"] and reader == "camera":
        files["camera"] = []
    locate = values["locate"] or values["follow_me"]
    predict = values["gimbal"] or values["mavlink"] or locate  # the locator takes the video's delay from the predictor
    wanted = {
        "follower": values["follow"],
        "predictor": predict and not values["follow"],
        "mavlink": values["mavlink"],
        "locator": locate,
    }
    files |= {name: [values["gimbal_params"]] for name in wanted if wanted[name]}

    settings = {target: values[name] for name, argument in ARGUMENTS.items() for target in argument.sets}
    settings[f"{reader}/source"] = values["source"]
    settings[f"{reader if values['source'] else 'tracker'}/calibration"] = values["calibration"]
    settings["mavlink/steer_gimbal"] = values["follow"] if values["steer_gimbal"] is None else values["steer_gimbal"]
    parameters: dict[str, dict[str, Any]] = {name: {} for name in files}
    for target, value in settings.items():
        node, name = target.split("/")
        if node in parameters and value is not None:
            parameters[node][name] = value

    nodes = [PlannedNode(name, files[name], parameters[name], _remappings(name, values)) for name in files]
    return Plan(values["namespace"] or "", values["use_sim_time"], nodes, values["rviz"])


def refuse_unknown_arguments(names: Iterable[str]) -> None:
    for name in names:
        if name not in ARGUMENTS and name not in LAUNCH_SETTINGS:
            (nearest,) = difflib.get_close_matches(name, ARGUMENTS, 1, 0)
            raise LaunchError(
                f"there is no launch argument {name}. The nearest is {nearest}, and --show-args lists them all. "
                "The nodes' other parameters go in the files given as params:= and gimbal_params:="
            )


def _read(name: str, text: str) -> Any:
    kind = ARGUMENTS[name].kind
    try:
        return kind(text) if text else None
    except ValueError:
        if _is_stream(text):  # it may hold a password, so it is not repeated
            raise LaunchError(f"{name}:= must be {EXPECTED[kind]}. A camera's address goes in source:=") from None
        raise LaunchError(f"{name}:={text} must be {EXPECTED[kind]}") from None


def _check_needs(values: Mapping[str, Any], installed: Callable[[str], bool]) -> None:
    if values["rviz"] and not installed("rviz2"):
        raise LaunchError("rviz:=true needs rviz2: sudo apt install ros-$ROS_DISTRO-rviz2")
    can_record = any(map(installed, BAG_STORAGE)) if installed("ros2bag") else find_spec("rosbags")
    if values["record"] and not can_record:
        raise LaunchError("record:=true needs rosbag2: sudo apt install ros-$ROS_DISTRO-rosbag2")
    if values["follow_me"] and not values["mavlink"]:
        raise LaunchError("follow_me:=true needs an endpoint, given as mavlink:=")
    if values["video"] and not shutil.which("ffmpeg"):
        raise LaunchError("video:= needs ffmpeg: sudo apt install ffmpeg")


def _is_live(source: str) -> bool:
    """The tracker reads a live source itself, so that no raw frames cross DDS. Either node can read any source."""
    device = source.isdecimal() or (source.startswith("/dev/") and not source.startswith("/dev/shm/"))
    return device or _is_stream(source)


def _is_stream(text: str) -> bool:
    return "://" in text or " ! " in text


def _remappings(node: str, values: Mapping[str, Any]) -> list[tuple[str, str]]:
    image = values["image"].removesuffix("/compressed")
    camera_info = values["camera_info"] or image[: image.rfind("/") + 1] + "camera_info"
    topics = {"image": values["image"], "camera_info": camera_info}
    # The MAVLink node must not publish its own pose on another program's topics.
    if node not in ("mavlink", "camera"):
        topics |= {"vehicle/odometry": values["odometry"], "vehicle/fix": values["fix"]}
    return [(name, topic) for name, topic in topics.items() if name != topic]
