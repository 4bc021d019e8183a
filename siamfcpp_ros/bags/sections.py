"""How a module adds a section to the flight report."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.evaluation.page import Html


class Attachment(NamedTuple):
    """A file that is written beside the page, and linked where it stands among the section's parts."""

    name: str
    text: str


class Section(NamedTuple):
    make: Callable[[Flight], Iterable[Html | Attachment]]  # gives nothing if the bag lacks its topics
    files: tuple[str, ...] = ()  # every name that its attachments may have
