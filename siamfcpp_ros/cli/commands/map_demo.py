"""`siamfcpp map-demo`: the tracker, the follower and the locator on a simulated aircraft, over real ROS 2."""

from pathlib import Path

import click

from siamfcpp_ros.errors import require
from siamfcpp_ros.simulation.aircraft import AerialWorld
from siamfcpp_ros.simulation.gimbal import Scenario


@click.command()
@click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the map and the video.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=25.0, help="Of simulated time.")
@click.option("--speed", type=click.FloatRange(0, 15), default=10.0, help="The vehicle's, in metres a second.")
@click.option("--realistic", is_flag=True, help="Give the aircraft's position, height and attitude realistic errors.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier map and video in the folder.")
def command(model: str, out: Path | None, seconds: float, speed: float, realistic: bool, overwrite: bool) -> None:
    """Locate a vehicle from a simulated aircraft, and leave a map of its true and estimated path in demo_output/."""
    require("rclpy", "this command")  # the first thing to be missed without ROS
    from siamfcpp_ros.nodes.demos.flight import fly

    fly(AerialWorld(Scenario(), speed, realistic), model, out, seconds, overwrite)
