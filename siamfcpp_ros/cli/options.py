"""The options that several commands share."""

import contextlib
import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from siamfcpp_ros.engines.selection import ENGINE_NAMES
from siamfcpp_ros.model.folder import SHIPPED
from siamfcpp_ros.tracking.tracker import Tracker

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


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

    def replaying(self, flown: str | None) -> Tracker:
        """On the model that flew, unless the user names one."""
        return replace(self, model=flown)() if flown and not given("model") else self()

    def model_files(self) -> list[Path]:
        """What a run may read of models. A replay takes whichever shipped one flew."""
        own = Path(self.model).expanduser()
        return [SHIPPED, *(own.iterdir() if own.is_dir() else [own])]


class BagOptions(NamedTuple):
    topic: str | None
    track_topic: str | None
    truth: Path | None
    object_id: int | None


class DataOptions(NamedTuple):
    subset: str | None
    sequences: tuple[str, ...]
    object_id: int | None
    fps: float | None


def gathered(name: str, kind: type, *options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for several options, whose values the command gets as one `kind` under `name`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            own = {key: values.pop(key) for key in kind.__annotations__ if key in values}
            command(**{name: kind(**own)}, **values)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), wrapper)

    return decorate


def given(*names: str) -> bool:
    """Whether the user typed any of these options."""
    context = click.get_current_context()
    return any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in names)


def pixels(context: click.Context, option: click.Parameter, text: str | tuple[str, ...] | None) -> Any:
    """Reads a box or a point, or each of several: as many numbers as the option's metavar names."""
    if not isinstance(text, str):
        return None if text is None else [pixels(context, option, each) for each in text]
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


model_option = click.option("--model", default="default", help="A shipped model's name, or a model's folder.")
ENGINE_OPTIONS = (
    click.option("--engine", type=click.Choice(ENGINE_NAMES, case_sensitive=False), default="auto"),
    click.option("--threads", type=click.IntRange(1, 256), default=1, help="CPU threads for the network."),
)
tracker_options = gathered(
    "make_tracker",
    TrackerOptions,
    model_option,
    *ENGINE_OPTIONS,
    click.option("--plain", is_flag=True, help="The paper's short-term procedure and nothing else."),
    click.option("--set", "settings", multiple=True, metavar="NAME=NUMBER", callback=_settings, help="A setting."),
)
bag_options = gathered(
    "in_bag",
    BagOptions,
    click.option("--topic", help="The bag's image topic, if it has several."),
    click.option("--track-topic", help="The bag's track topic, if it has several."),
    click.option("--truth", type=EXISTING_FILE, help="The bag's ground truth: a text file, MOT's gt.txt or CVAT's."),
    click.option("--object", "object_id", type=int, help="The target's id, if MOT or CVAT labels have several."),
)
dataset_options = gathered(
    "chosen",
    DataOptions,
    click.option("--subset", help="Where the folder has several: UAV20L, val, test-dev and so on."),
    click.option("--sequence", "-s", "sequences", multiple=True, metavar="NAME", help="Only these, such as 'car*'."),
    click.option("--object", "object_id", type=int, help="The target's id in MOT or CVAT labels."),
    click.option("--fps", type=float, callback=checked_rate, help="The frame rate, instead of the frames' times."),
)
