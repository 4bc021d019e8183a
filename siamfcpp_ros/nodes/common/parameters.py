"""Declares parameters with their ranges, and forgives what YAML does to a value's type."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from siamfcpp_ros.errors import UserError

Value = TypeVar("Value", bool, int, float, str)
Settings = TypeVar("Settings", bound=Any)

# 1 is as good as 1.0, and camera 0 is a name too.
ACCEPTED = {bool: (bool,), int: (int,), float: (float, int), str: (str, int)}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def declare(
    node: Node,
    name: str,
    default: Value,
    description: str,
    low: float | None = None,
    high: float | None = None,
    choices: Sequence[str] | None = None,
    live: bool = False,
) -> Value:
    """Returns the value at the start. A choice is taken in any letter case, and returned in lower case."""
    kind = type(default)
    descriptor = ParameterDescriptor(description=description, read_only=not live, dynamic_typing=True)
    wanted = f"one of {', '.join(choices)}" if choices else KINDS[kind]
    if low is not None and high is not None:
        wanted += f" from {low:g} to {high:g}"
        if kind is int:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    descriptor.additional_constraints = wanted

    def allowed(value: Any) -> bool:
        return (
            type(value) in ACCEPTED[kind]
            and (low is None or value >= low)
            and (high is None or value <= high)
            and (not choices or str(value).lower() in choices)
        )

    def check(parameters: list[Parameter]) -> SetParametersResult:
        wrong = [each.value for each in parameters if each.name == name and not allowed(each.value)]
        return SetParametersResult(successful=not wrong, reason=f"{name} must be {wanted}" if wrong else "")

    node.add_on_set_parameters_callback(check)
    try:
        value = node.declare_parameter(name, default, descriptor).value
    except InvalidParameterValueException as error:
        raise UserError(f"parameter {name} must be {wanted}") from error
    return kind(str(value).lower() if choices else value)


def declare_settings(
    node: Node, usual: Settings, prefix: str = "", on_change: Callable[[Settings], None] | None = None
) -> Settings:
    """Declares each field that `siamfcpp_ros.settings` made. With `on_change`, they can be changed in flight."""
    fields = {prefix + each.name: each for each in dataclasses.fields(usual) if each.metadata}
    values: dict[str, Any] = {}

    def settings(given: dict[str, Any]) -> Settings:
        held = {fields[key].name: math.radians(x) if "angle" in fields[key].metadata else x for key, x in given.items()}
        return dataclasses.replace(usual, **held)

    def change(parameters: list[Parameter]) -> SetParametersResult:
        if on_change and (changes := {each.name: each.value for each in parameters if each.name in values}):
            try:
                on_change(settings(values | changes))
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            values.update(changes)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(change)  # callbacks run last first, so it sees only values in their range
    for name, each in fields.items():
        more = {**each.metadata.get("more", {}), "live": on_change is not None}
        values[name] = declare(node, name, *each.metadata["declared"], **more)
    return settings(values)
