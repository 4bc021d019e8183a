"""`siamfcpp trax`"""

import click

from siamfcpp_ros.cli.options import TrackerOptions, checked_rate, tracker_options


@click.command()
@click.option("--fps", default=30.0, callback=checked_rate, help="The sequences' frame rate, which TraX does not send.")
@tracker_options
def command(fps: float, make_tracker: TrackerOptions) -> None:
    """Serve the VOT toolkit, which starts this command from its trackers.ini."""
    from siamfcpp_ros.evaluation.vot import serve

    serve(make_tracker(), fps)
