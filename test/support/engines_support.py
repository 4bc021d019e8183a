"""Models for the engine tests, each exported once however many test files ask for it."""

import functools
import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from siamfcpp_ros.cli.main import main
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.export import export_model, load_network, scene

# Each gives 3x3 cells or more, for a fraction of the usual cost.
SMALL_SEARCH = {"alexnet": 191, "googlenet": 175}
TRAINED = {load_model(name).spec.architecture: name for name in ("default", "fast")}
FAST = load_model("fast").spec.architecture


def siamfcpp(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def untrained(architecture):
    """Random weights, scaled so that a signal neither dies nor explodes on its way through."""
    torch.manual_seed(0)
    network = build_network(architecture, SMALL_SEARCH.get(architecture, 175)).eval()
    template, search = (
        torch.from_numpy(crop).float().permute(2, 0, 1)[None] for crop in scene(127, network.search_size)
    )
    seen = set()

    def normalise(conv, _inputs, output):
        if conv in seen:
            return output
        seen.add(conv)
        size = output.square().mean().sqrt()
        for parameter in conv.parameters():
            parameter /= size
        return output / size

    hooks = [each.register_forward_hook(normalise) for each in network.modules() if isinstance(each, torch.nn.Conv2d)]
    with torch.no_grad():
        network(search, network.embed(template))
    for hook in hooks:
        hook.remove()
    return network


@functools.cache
def _exported(base, architecture):
    network = load_network(load_model(TRAINED[architecture])) if architecture in TRAINED else untrained(architecture)
    return export_model(network, architecture, base / f"exported_{architecture}", {}, {})


@pytest.fixture
def exported(tmp_path_factory):
    """A function from an architecture to a model that must not be changed. The light ones have shipped weights."""
    return functools.partial(_exported, tmp_path_factory.getbasetemp())


@pytest.fixture
def light(exported):
    return exported(FAST)


@pytest.fixture
def copied(light, tmp_path):
    """The folder of a light model that may be damaged."""
    return shutil.copytree(light.folder, tmp_path / "my_model")


def two_kernels(engine, reference):
    return engine.embed(reference.template), engine.embed(np.ascontiguousarray(reference.template[::-1, ::-1]))
