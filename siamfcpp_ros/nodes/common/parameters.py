"""Declares parameters with their ranges, and forgives what YAML does to a value's type."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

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
    node: Node, name: str, default: Value, meaning: str, *limits: float, choices: Sequence[str] = (), live: bool = False
) -> Value:
    """Returns the value at the start. `limits` are the lowest and the highest. A choice may be in any letter case."""
    kind = type(default)
    descriptor = ParameterDescriptor(description=meaning, read_only=not live, dynamic_typing=True)
    wanted = f"one of {', '.join(choices)}" if choices else KINDS[kind]
    if limits:
        low, high = map(kind, limits)
        wanted += f" from {low:g} to {high:g}"
        ranges = descriptor.integer_range if kind is int else descriptor.floating_point_range
        ranges.append((IntegerRange if kind is int else FloatingPointRange)(from_value=low, to_value=high))
    descriptor.additional_constraints = wanted

    def allowed(value: Any) -> bool:
        if type(value) not in ACCEPTED[kind]:
            return False
        return low <= value <= high if limits else not choices or str(value).lower() in choices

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
    """Declares each field that has a description. With `on_change`, they can be changed in flight."""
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
        value, about = getattr(usual, each.name), each.metadata
        default = round(math.degrees(value), 9) if "angle" in about else cast(type, each.type)(value)
        choices, live = about.get("choices", ()), on_change is not None
        values[name] = declare(node, name, default, about["description"], *about["range"], choices=choices, live=live)
    return settings(values)
