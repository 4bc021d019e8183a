"""`siamfcpp simulate`: the tracker and the follower steer a simulated gimbal over real ROS 2."""

import importlib
import time
from pathlib import Path

import click

from siamfcpp_ros.errors import UserError


@click.command()
@click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder for the video and the plot.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=14.0, help="Of simulated time.")
def command(model: str, out: Path | None, seconds: float) -> None:
    """Steer a simulated gimbal over real ROS 2, and leave a video and a plot of the error in demo_output/."""
    importlib.import_module("rclpy")  # the first thing to be missed without ROS, which the message then names
    from siamfcpp_ros.nodes.common.dds import confine_to_this_machine, use_shared_memory
    from siamfcpp_ros.nodes.common.running import run
    from siamfcpp_ros.nodes.demos.gimbal import GimbalDemo
    from siamfcpp_ros.simulation.record import PLOT, VIDEO

    folder = out or Path("demo_output", time.strftime("gimbal_%Y-%m-%d_%H-%M-%S"))
    for path in folder / VIDEO, folder / PLOT:
        if path.exists():
            raise UserError(f"{path} exists already: remove it or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    confine_to_this_machine()
    use_shared_memory()
    run(lambda: GimbalDemo(model, folder, seconds))
