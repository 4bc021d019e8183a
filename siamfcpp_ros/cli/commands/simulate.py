"""`siamfcpp simulate`: the tracker and the follower steer a simulated gimbal over real ROS 2."""

import dataclasses
import importlib
import math
import time
from pathlib import Path

import click

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.outputs import check_outputs


@click.command()
@click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the video and the plot.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=14.0, help="Of simulated time.")
@click.option("--rig", default="told", help="How the rig differs from what it says, such as video-600ms or zoom-4.")
@click.option("--speed", type=click.FloatRange(0, 40), default=20.0, help="The vehicle's highest, degrees a second.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier video and plot in the folder.")
def command(model: str, out: Path | None, seconds: float, rig: str, speed: float, overwrite: bool) -> None:
    """Steer a simulated gimbal over real ROS 2, and leave a video and a plot of the error in demo_output/."""
    importlib.import_module("rclpy")  # the first thing to be missed without ROS, which the message then names
    from siamfcpp_ros.nodes.common.dds import confine_to_this_machine, use_shared_memory
    from siamfcpp_ros.nodes.common.running import run
    from siamfcpp_ros.nodes.demos.gimbal import GimbalDemo
    from siamfcpp_ros.simulation.gimbal import DEMO, World
    from siamfcpp_ros.simulation.record import PLOT, VIDEO, FlightRecord
    from siamfcpp_ros.simulation.rig import RIGS

    if rig.lower() not in RIGS:
        raise UserError(f"there is no rig {rig!r}: choose one of {', '.join(RIGS)}")
    world = World(dataclasses.replace(DEMO, speed=math.radians(speed), **RIGS[rig.lower()]))
    folder = out or Path("demo_output", time.strftime("gimbal_%Y-%m-%d_%H-%M-%S"))
    check_outputs([folder / VIDEO, folder / PLOT], [], overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    confine_to_this_machine()
    use_shared_memory()
    run(lambda: GimbalDemo(model, FlightRecord(world, folder), seconds, world))
