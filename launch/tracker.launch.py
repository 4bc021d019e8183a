"""The tracker, and if asked for: footage as a camera, RViz, a recording, and the gimbal's nodes."""

import re
import time
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessIO
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

from launch import LaunchDescription

SHARE = Path(get_package_share_directory("siamfcpp_ros"))

ARGUMENTS = {
    "image": ("image", "The camera's topic. One that ends in /compressed selects compressed images."),
    "camera_info": ("", "The calibration's topic. By default, camera_info beside the image's."),
    "namespace": ("", "For all the nodes."),
    "params": (str(SHARE / "config" / "tracker.yaml"), "The tracker's parameter file."),
    "source": ("", "A video, a folder of images, a device or `generated`, to publish as the camera."),
    "bag": ("", "The folder to record into, which must not exist. By default, a new one named by the time."),
    "mavlink": ("", "A MAVLink endpoint for the gimbal and the ground station."),
}
SWITCHES = {
    "rviz": "Open RViz, where Publish Point chooses the target.",
    "record": "Record all that `siamfcpp report` and `siamfcpp track` need.",
    "gimbal": "Publish the target's predicted direction.",
    "follow": "Steer the gimbal.",
    "use_sim_time": "Take the time from /clock.",
}
# Each overrides the parameter file if it is given.
PARAMETERS = {"model": str, "engine": str, "transport": str, "horizontal_fov": float, "viewing_delay": float}
RECORDED = "track", "target_choice", "track/prediction", "gimbal/rates", "gimbal/attitude", "/diagnostics"


def generate_launch_description():
    arguments = {
        **ARGUMENTS,
        **{name: ("false", description) for name, description in SWITCHES.items()},
        **dict.fromkeys(PARAMETERS, ("", "Overrides the tracker's parameter of this name.")),
    }
    declared = [DeclareLaunchArgument(name, default_value=v, description=text) for name, (v, text) in arguments.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])


def actions(context):
    given = dict(context.launch_configurations)
    on = {name: switch(name, given[name]) for name in SWITCHES}
    if not Path(given["params"]).expanduser().is_file():
        raise FileNotFoundError(f"params:={given['params']} does not exist")
    image = given["image"].removesuffix("/compressed")
    camera_info = given["camera_info"] or image[: image.rfind("/") + 1] + "camera_info"
    common = {"namespace": given["namespace"], "output": "screen"}
    clock = {"use_sim_time": on["use_sim_time"]}
    overrides = {name: kind(given[name]) for name, kind in PARAMETERS.items() if given[name]}
    remappings = [("image", given["image"]), ("camera_info", camera_info)]
    started = [
        Node(
            package="siamfcpp_ros",
            executable="tracker_node",
            parameters=[str(Path(given["params"]).expanduser()), {**clock, **overrides}],
            remappings=remappings,
            on_exit=Shutdown(),
            **common,
        )
    ]
    if given["source"]:
        camera = {"executable": "camera_node", "parameters": [{**clock, "source": given["source"]}]}
        started.append(Node(package="siamfcpp_ros", remappings=remappings, **camera, **common))
    if on["rviz"]:
        view = ["-d", str(SHARE / "config" / "tracker.rviz")]
        started.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=[clock], **common))
    if on["record"]:
        started += recording(given, camera_info, on["use_sim_time"], tracker=started[0])
    if on["gimbal"] or on["follow"] or given["mavlink"]:
        source = PythonLaunchDescriptionSource(str(SHARE / "launch" / "gimbal.launch.py"))
        passed = {name: str(on[name]).lower() for name in ("follow", "use_sim_time")}
        passed |= {name: given[name] for name in ("namespace", "mavlink")}
        started.append(IncludeLaunchDescription(source, launch_arguments=passed.items()))
    return started


def switch(name, value):
    if value.lower() not in ("true", "false", "1", "0"):
        raise ValueError(f"{name}:={value} must be true or false")
    return value.lower() in ("true", "1")


def recording(given, camera_info, use_sim_time, tracker):
    """Records one image topic, since subscribing to both would make the camera compress every frame."""
    recorded = []

    def absolute(topic):
        return topic if topic.startswith("/") else "/" + f"{given['namespace'].strip('/')}/{topic}".lstrip("/")

    def recorder(image):
        bag = Path(given["bag"] or time.strftime("flight_%Y-%m-%d_%H-%M-%S")).expanduser()
        bag = bag.with_name(f"{bag.name}_{len(recorded) + 1}") if recorded else bag
        if bag.exists():
            raise FileExistsError(f"{bag} exists already, so nothing would be recorded: choose another with bag:=")
        recorded.append(absolute(image))
        topics = map(absolute, [image, camera_info, *RECORDED])
        clock = ["--use-sim-time"] if use_sim_time else []
        return ExecuteProcess(cmd=["ros2", "bag", "record", "-o", str(bag), *clock, *topics], output="screen")

    def on_log(event):
        # The tracker may find that the camera has only the other kind of image. That gets a bag of its own.
        reading = re.search(r"reading (/\S+) \(", event.text.decode(errors="replace"))
        return recorder(reading[1]) if reading and reading[1] not in recorded else None

    image = given["image"]
    if given["transport"].lower() == "compressed":
        image = image.removesuffix("/compressed") + "/compressed"
    return [recorder(image), RegisterEventHandler(OnProcessIO(target_action=tracker, on_stderr=on_log))]
