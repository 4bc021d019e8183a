"""What the commands that read a data set share."""

from collections.abc import Iterable
from pathlib import Path

import click

from siamfcpp_ros.cli.options import checked_rate, together
from siamfcpp_ros.files.outputs import check_outputs

dataset_options = together(
    click.option("--subset", help="Where the folder has several: UAV20L, val, test-dev and so on."),
    click.option("--sequence", "-s", "sequences", multiple=True, metavar="NAME", help="Only these, such as 'car*'."),
    click.option("--object", "object_id", type=int, help="The target's id in MOT or CVAT labels."),
    click.option("--fps", type=float, callback=checked_rate, help="The frame rate, instead of the frames' times."),
)


def check_own_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None], overwrite: bool = True) -> None:
    """For files with names that no reader takes as input. They may lie in an input folder, unless they are links."""
    outputs, paths = list(outputs), [path for path in inputs if path]
    check_outputs(
        [each for each in outputs if each.is_symlink() or (each.exists() and each.stat().st_nlink > 1)], paths
    )
    check_outputs(outputs, [path for path in paths if path.is_file()], overwrite)
