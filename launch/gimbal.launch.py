"""The predictor, or with follow:=true the follower; and with mavlink:=ENDPOINT the MAVLink node."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

SHARE = Path(get_package_share_directory("siamfcpp_ros"))

ARGUMENTS = {
    "namespace": ("", "The tracker's."),
    "follow": ("false", "Publish the rates that steer the gimbal."),
    "mavlink": ("", "udpin:ADDRESS:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/DEVICE,BAUD. Empty is off."),
    "steer_gimbal": ("", "Send the rates over MAVLink. By default, as follow."),
    "viewing_delay": ("", "Seconds by which the ground station's video is late."),
    "gimbal_params": (str(SHARE / "config" / "gimbal.yaml"), "These nodes' parameter file."),
    "use_sim_time": ("false", "Take the time from /clock."),
}


def generate_launch_description():
    declared = [DeclareLaunchArgument(name, default_value=v, description=text) for name, (v, text) in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])


def actions(context):
    given = dict(context.launch_configurations)
    given["steer_gimbal"] = given["steer_gimbal"] or given["follow"]
    for name in "follow", "steer_gimbal", "use_sim_time":
        if given[name].lower() not in ("true", "false", "1", "0"):
            raise ValueError(f"{name}:={given[name]} must be true or false")
        given[name] = given[name].lower() in ("true", "1")
    params = Path(given["gimbal_params"]).expanduser()
    if not params.is_file():
        raise FileNotFoundError(f"gimbal_params:={params} does not exist")

    def node(name, **overrides):
        parameters = [str(params), {"use_sim_time": given["use_sim_time"], **overrides}]
        place = {"package": "siamfcpp_ros", "namespace": given["namespace"], "output": "screen"}
        return Node(executable=f"{name}_node", parameters=parameters, respawn=True, respawn_delay=1.0, **place)

    started = [node("follower" if given["follow"] else "predictor")]
    if given["mavlink"]:
        delay = {"viewing_delay": float(given["viewing_delay"])} if given["viewing_delay"] else {}
        endpoint = ParameterValue(given["mavlink"], value_type=str)
        started.append(node("mavlink", endpoint=endpoint, steer_gimbal=given["steer_gimbal"], **delay))
    return started
