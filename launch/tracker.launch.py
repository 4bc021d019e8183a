"""The tracker, and the other nodes that the arguments ask for. The arguments are in siamfcpp_plan.py."""

import itertools
import os
import sys
from pathlib import Path

from ament_index_python.packages import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

sys.path.append(str(Path(__file__).parent))
from siamfcpp_plan import ARGUMENTS, CONFIG, PACKAGE, LaunchError, make_plan, refuse_unknown_arguments

REFUSED = 1  # the exit status of a node that cannot work as it was set up; see nodes/common/running.py


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(name, default_value=argument.default, description=argument.description)
        for name, argument in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=actions)])


def actions(context):
    # Where another launch file includes this one, the command line holds that file's arguments.
    if (PACKAGE, Path(__file__).name) in itertools.pairwise(sys.argv):
        refuse_unknown_arguments(argument.partition(":=")[0] for argument in context.argv)
    plan = make_plan(context.launch_configurations, get_packages_with_prefixes().__contains__)
    clock = {"use_sim_time": plan.use_sim_time}
    common = {"namespace": plan.namespace, "output": "screen"}
    started = [
        Node(
            package=PACKAGE,
            executable=f"{node.name}_node",
            # These reach the node in a private file. A command line would be logged, with any password in a source.
            parameters=[*node.files, clock | {name: literal(value) for name, value in node.parameters.items()}],
            remappings=node.remappings,
            additional_env={"SIAMFCPP_LAUNCH_PID": str(os.getpid())},
            respawn=node.name != "tracker",
            respawn_delay=1.0,
            on_exit=exit_handler(node.name),
            **common,
        )
        for node in plan.nodes
    ]
    if plan.rviz:
        view = ["-d", str(CONFIG / "tracker.rviz")]
        started.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=[clock], **common))
    return started


def literal(value):
    """Otherwise launch reads text as YAML, and a folder named 010 becomes the number 8."""
    return ParameterValue(value, value_type=type(value))


def exit_handler(name):
    exits = itertools.count()

    def on_exit(event, context):
        # A node that refuses a later start was set up rightly, and may be waiting for a device to return.
        first = next(exits) == 0
        if context.is_shutdown:
            return None
        if name == "tracker" and event.returncode == 0:
            return Shutdown()
        if name == "tracker" or (first and event.returncode == REFUSED):
            raise LaunchError(f"the {name} node ended with status {event.returncode}. Its message is above.")
        return None

    return on_exit
