"""The commands that show the nodes at work over real ROS 2."""

import dataclasses
import math
import time
from pathlib import Path

import click

from siamfcpp_ros.cli.options import FILE, FOLDER, model_option, pixels
from siamfcpp_ros.errors import UserError, require
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.simulation.aircraft import AerialWorld
from siamfcpp_ros.simulation.gimbal import DEMO, Scenario, World
from siamfcpp_ros.simulation.rig import RIGS


@click.command()
@click.argument("video", required=False)
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in the first frame.")
@click.option("--click", "point", metavar="X,Y", callback=pixels, help="A point on the target in the first frame.")
@model_option
@click.option("--out", type=FILE, help="The annotated video to write.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=60.0, help="The limit with no window.")
@click.option("--no-window", is_flag=True, help="Act as if there were no screen.")
def demo(
    video: str | None,
    box: list[float] | None,
    point: list[float] | None,
    model: str,
    out: Path | None,
    seconds: float,
    no_window: bool,
) -> None:
    """Follow a target over real ROS 2, in generated footage or in VIDEO: a file, a folder, a camera or a stream.

    With a screen, click or drag in the window to choose a target. Without one, the demo ends by itself and leaves
    an annotated video in demo_output/.
    """
    require("rclpy", "this command")  # the first thing to be missed without ROS
    from siamfcpp_ros.imaging.video import VideoWriter
    from siamfcpp_ros.nodes.common.camera_source import generated_footage
    from siamfcpp_ros.nodes.common.dds import confine_to_this_machine
    from siamfcpp_ros.nodes.common.running import run
    from siamfcpp_ros.nodes.demos.tracking import Demo
    from siamfcpp_ros.operating.window import has_screen
    from siamfcpp_ros.sources import open_source

    if box and point:
        raise click.UsageError("give --box or --click, not both")
    window = has_screen() and not no_window
    source = open_source(video) if video else generated_footage()
    _, frame = next(iter(source))
    target = Box(*box) if box else Box(point[0], point[1], 0.0, 0.0) if point else None
    if target is None and not video:
        target = generated_footage().box(0)
    elif target is None and not window:
        click.echo("No screen, --box or --click: following whatever is in the middle of the first frame.")
        target = Box(frame.width / 2, frame.height / 2, 0.0, 0.0)
    if out is None and not window:
        out = Path("demo_output", time.strftime("demo_%Y-%m-%d_%H-%M-%S.mp4"))
    if out is not None and out.exists():
        raise UserError(f"{out} exists already: remove it or choose another name")
    writer = VideoWriter(out, source.fps, pixel_aspect=frame.pixel_aspect) if out else None
    confine_to_this_machine()
    run(lambda: Demo(video or "generated", model, target, writer, math.inf if window else seconds, window))


@click.command()
@model_option
@click.option("--out", type=FOLDER, help="The folder for the video and the plot.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=14.0, help="Of simulated time.")
@click.option("--rig", type=click.Choice([*RIGS], case_sensitive=False), default="told", help="One of the benchmark's.")
@click.option("--speed", type=click.FloatRange(0, 40), default=20.0, help="The vehicle's highest, degrees a second.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier video and plot in the folder.")
def simulate(model: str, out: Path | None, seconds: float, rig: str, speed: float, overwrite: bool) -> None:
    """Steer a simulated gimbal over real ROS 2, and leave a video and a plot of the error in demo_output/."""
    require("rclpy", "this command")  # the first thing to be missed without ROS
    from siamfcpp_ros.nodes.demos.flight import fly

    fly(World(dataclasses.replace(DEMO, speed=math.radians(speed), **RIGS[rig])), model, out, seconds, overwrite)


@click.command("map-demo")
@model_option
@click.option("--out", type=FOLDER, help="The folder for the map and the video.")
@click.option("--seconds", type=click.FloatRange(0.5, 3600), default=25.0, help="Of simulated time.")
@click.option("--speed", type=click.FloatRange(0, 15), default=10.0, help="The vehicle's, in metres a second.")
@click.option("--realistic", is_flag=True, help="Give the aircraft's position, height and attitude realistic errors.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier map and video in the folder.")
def map_demo(model: str, out: Path | None, seconds: float, speed: float, realistic: bool, overwrite: bool) -> None:
    """Locate a vehicle from a simulated aircraft, and leave a map of its true and estimated path in demo_output/."""
    require("rclpy", "this command")  # the first thing to be missed without ROS
    from siamfcpp_ros.nodes.demos.flight import fly

    fly(AerialWorld(Scenario(), speed, realistic), model, out, seconds, overwrite)
