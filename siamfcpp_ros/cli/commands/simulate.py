"""`siamfcpp simulate`: the tracker and the follower steer a simulated gimbal over real ROS 2."""

import dataclasses
import math
from pathlib import Path

import click

from siamfcpp_ros.errors import require
from siamfcpp_ros.simulation.gimbal import DEMO, World
from siamfcpp_ros.simulation.rig import RIGS


@click.command()
@click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the video and the plot.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=14.0, help="Of simulated time.")
@click.option("--rig", type=click.Choice([*RIGS], case_sensitive=False), default="told", help="One of the benchmark's.")
@click.option("--speed", type=click.FloatRange(0, 40), default=20.0, help="The vehicle's highest, degrees a second.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier video and plot in the folder.")
def command(model: str, out: Path | None, seconds: float, rig: str, speed: float, overwrite: bool) -> None:
    """Steer a simulated gimbal over real ROS 2, and leave a video and a plot of the error in demo_output/."""
    require("rclpy", "this command")  # the first thing to be missed without ROS
    from siamfcpp_ros.nodes.demos.flight import fly

    fly(World(dataclasses.replace(DEMO, speed=math.radians(speed), **RIGS[rig])), model, out, seconds, overwrite)
