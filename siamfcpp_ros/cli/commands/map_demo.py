"""`siamfcpp map-demo`: the tracker, the follower and the locator on a simulated aircraft, over real ROS 2."""

import importlib
import time
from pathlib import Path

import click

from siamfcpp_ros.files.outputs import check_outputs


@click.command()
@click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the map and the video.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=25.0, help="Of simulated time.")
@click.option("--speed", type=click.FloatRange(0, 15), default=10.0, help="The vehicle's, in metres a second.")
@click.option("--realistic", is_flag=True, help="Give the aircraft's position, height and attitude realistic errors.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier map and video in the folder.")
def command(model: str, out: Path | None, seconds: float, speed: float, realistic: bool, overwrite: bool) -> None:
    """Locate a vehicle from a simulated aircraft, and leave a map of its true and estimated path in demo_output/."""
    importlib.import_module("rclpy")  # the first thing to be missed without ROS, which the message then names
    from siamfcpp_ros.nodes.common.dds import confine_to_this_machine, use_shared_memory
    from siamfcpp_ros.nodes.common.running import run
    from siamfcpp_ros.nodes.demos.map import MapDemo
    from siamfcpp_ros.simulation.aircraft import AerialWorld
    from siamfcpp_ros.simulation.gimbal import Scenario
    from siamfcpp_ros.simulation.map_record import MAP, VIDEO

    folder = out or Path("demo_output", time.strftime("map_%Y-%m-%d_%H-%M-%S"))
    check_outputs([folder / MAP, folder / VIDEO], [], overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    confine_to_this_machine()
    use_shared_memory()
    run(lambda: MapDemo(model, folder, seconds, AerialWorld(Scenario(), speed, realistic)))
