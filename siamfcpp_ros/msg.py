"""Gives way to the generated `msg` package, which a colcon build installs beside this file and pip does not."""

from typing import TYPE_CHECKING, Any

from siamfcpp_ros.interfaces import import_generated

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


import_generated(__name__)
