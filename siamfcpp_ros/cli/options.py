"""The options of every command that runs a tracker."""

import contextlib
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from siamfcpp_ros.engines.selection import ENGINE_NAMES
from siamfcpp_ros.tracking.tracker import Tracker

FILE = click.Path(dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class TrackerOptions:
    """Can be sent to another process, which a tracker cannot."""

    model: str = "default"
    engine: str = "auto"
    threads: int = 1
    plain: bool = False
    settings: dict[str, float] = field(default_factory=dict)

    def __call__(self) -> Tracker:
        return Tracker(self.model, self.engine, threads=self.threads, plain=self.plain, settings=self.settings)


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for several options."""
    return lambda function: functools.reduce(lambda inner, option: option(inner), reversed(options), function)


def pixels(_context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    """Reads a box or a point: as many numbers as the option's metavar names."""
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        numbers = [float(part) for part in re.split(r"\s*[,;\s]\s*", text.strip("()[] \t\r\n"))]
        if len(numbers) == len(str(option.metavar).split(",")):
            return numbers
    raise click.BadParameter(f"expected {option.metavar} in pixels, not {text!r}")


def checked_rate(_context: click.Context, _option: click.Parameter, fps: float | None) -> float | None:
    if fps is not None and not 0 < fps < math.inf:
        raise click.BadParameter(f"{fps} is not a positive number")
    return fps


def _settings(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, _, value in (pair.partition("=") for pair in pairs)}
    except ValueError as error:
        raise click.BadParameter(f"expected NAME=NUMBER ({error})") from error


def tracker_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as `make_tracker: TrackerOptions`."""

    @click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
    @click.option("--engine", type=click.Choice(ENGINE_NAMES, case_sensitive=False), default="auto")
    @click.option("--threads", type=click.IntRange(1, 256), default=1, help="CPU threads for the network.")
    @click.option("--plain", is_flag=True, help="The paper's short-term procedure and nothing else.")
    @click.option("--set", "settings", multiple=True, metavar="NAME=NUMBER", callback=_settings, help="A setting.")
    @functools.wraps(function)
    def wrapper(model: str, engine: str, threads: int, plain: bool, settings: dict[str, float], **rest: Any) -> None:
        function(make_tracker=TrackerOptions(model, engine, threads, plain, settings), **rest)

    return wrapper
