"""Refuses parameters that a node does not have. ROS ignores them in silence, which would leave a limit unset."""

import dataclasses
import difflib
import itertools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml
from rclpy.node import Node

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.interfaces import SHARE
from siamfcpp_ros.tracking.settings import Settings

# difflib's ratios from which a name is taken for a misspelling. They catch max_yaw_speed for max_yaw_rate, and let
# base_frame pass beside target_frame.
ALIKE, ALIKE_WITH_SAME_INITIAL = 0.8, 0.7


def refuse_unknown(node: Node) -> None:
    """Call this once the node has declared all its parameters.

    A section for every node, `/**`, may also hold the parameters of our other nodes and of other packages' nodes.
    So there, only a name that resembles one of this node's is refused.
    """
    own = set(node.get_parameters_by_prefix(""))
    unknown = sorted(set(node._parameter_overrides) - own)  # rclpy has no public way to list them
    if not unknown:
        return
    shared = _shared_names(Path(path) for flag, path in itertools.pairwise(sys.argv) if flag == "--params-file")
    ours = own | _shared_names((SHARE / "config").glob("*.yaml")) | {each.name for each in dataclasses.fields(Settings)}
    faults, foreign = [], []
    for name in unknown:
        if name not in shared:
            hint = "it is another node's" if name in ours else f"the nearest is {_nearest(name, own, 0)}"
            faults.append(f"the {node.get_name()} node has no parameter {name}: {hint}")
        elif name in ours:
            continue
        elif nearest := _misspelt(name, own):
            advice = "If it is meant for another package's node, put it under that node's name"
            faults.append(f"there is no parameter {name}: the nearest is {nearest}. {advice}")
        else:
            foreign.append(name)
    if faults:
        raise UserError("\n".join(faults))
    if foreign:
        node.get_logger().warning(f"ignoring {', '.join(foreign)}: this node has no such parameter")


def _misspelt(name: str, names: set[str]) -> str:
    same_initial = {each for each in names if each[0] == name[0].lower()}
    return _nearest(name, names, ALIKE) or _nearest(name, same_initial, ALIKE_WITH_SAME_INITIAL)


def _nearest(name: str, names: set[str], cutoff: float) -> str:
    return "".join(difflib.get_close_matches(name.lower(), names, 1, cutoff))


def _shared_names(files: Iterable[Path]) -> set[str]:
    """The parameters in the files' sections that end in a wildcard."""
    # Composed and not loaded, since ROS allows a section to appear twice, and a dictionary would keep only one.
    paths = (path for file in files for tree in yaml.compose_all(file.read_bytes()) for path in _key_paths(tree))
    sections = (".".join(path).partition(".ros__parameters.") for path in paths)
    return {name for section, _, name in sections if section.endswith("*")}


def _key_paths(tree: yaml.Node) -> Iterator[tuple[str, ...]]:
    if isinstance(tree, yaml.MappingNode):
        yield from ((key.value, *rest) for key, branch in tree.value for rest in _key_paths(branch))
    else:
        yield ()
