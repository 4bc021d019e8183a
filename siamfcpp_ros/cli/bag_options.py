"""What `track` and `report` share."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from siamfcpp_ros.cli.options import TrackerOptions, together
from siamfcpp_ros.evaluation.scoring import text_table
from siamfcpp_ros.model.tracker_model import SHIPPED

if TYPE_CHECKING:
    from siamfcpp_ros.bags.flight import Flight
    from siamfcpp_ros.bags.replay import Replay

bag_options = together(
    click.option("--topic", help="The bag's image topic, if it has several."),
    click.option("--track-topic", help="The bag's track topic, if it has several."),
    click.option(
        "--truth",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Score against the bag's ground truth: a text file, MOT's gt.txt, or CVAT's .xml or .zip.",
    ),
    click.option("--object", "object_id", type=int, help="The target's id, if MOT or CVAT labels have several."),
)


def given(*names: str) -> bool:
    """Whether the user typed any of these options."""
    context = click.get_current_context()
    return any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in names)


def new_replay(flight: "Flight", make_tracker: TrackerOptions) -> "Replay":
    """On the model that flew, unless the user names one."""
    from siamfcpp_ros.bags.replay import Replay, flown_model

    if not given("model") and (name := flown_model(flight)):
        make_tracker = dataclasses.replace(make_tracker, model=name)
    return Replay(flight, make_tracker(), make_tracker.settings)


def model_files(options: TrackerOptions) -> list[Path]:
    """What a run may read of models. A replay takes whichever shipped one flew."""
    own = Path(options.model).expanduser()
    return [SHIPPED, *(own.iterdir() if own.is_dir() else [own])]


def echo_scores(columns: list[str], rows: list[list[object]], err: bool = False) -> None:
    click.echo(text_table(columns, rows), err=err)
