"""`siamfcpp node`: a ROS 2 node, where there is no `ros2` command."""

import runpy
from pathlib import Path

import click

from siamfcpp_ros import nodes
from siamfcpp_ros.errors import require

# Listed, not imported, so that the help needs no ROS.
NODES = Path(nodes.__path__[0])
PACKAGES = [each.parent for each in NODES.glob("*/__main__.py")]
NAMES = sorted(each.stem for each in [*NODES.glob("[a-z]*.py"), *PACKAGES])


@click.command(context_settings={"ignore_unknown_options": True}, epilog=f"NAME is one of {', '.join(NAMES)}.")
@click.argument("arguments", metavar="[NAME] [--ros-args ...]", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run the tracker's ROS 2 node, or the one named.

    \b
    siamfcpp node --ros-args -r image:=/camera/image_raw -p engine:=tensorrt
    siamfcpp node camera --ros-args -p source:=flight.mp4
    """
    own = arguments[: arguments.index("--ros-args")] if "--ros-args" in arguments else arguments
    name = own[0] if own else "tracker"
    if name not in NAMES or len(own) > 1:
        raise click.UsageError(f"expected one of {', '.join(NAMES)}, or --ros-args, but got {' '.join(own)}")
    require("rclpy", "this command")  # the first thing to be missed without ROS
    runpy.run_module(f"{nodes.__name__}.{name}", run_name="__main__")  # rclpy reads sys.argv itself
