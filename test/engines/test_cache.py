import os
import subprocess
import sys
from pathlib import Path

import pytest

from siamfcpp_ros.engines.cache import StalePlan, cache_folder, load_or_build

KEY = {"model": "a"}
PLAN = bytes(range(200))


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def builds():
    """How many builds one start takes. Nothing but the whole plan may reach TensorRT."""
    built, loaded = [], []
    load_or_build(KEY, lambda: built.append(1) or PLAN, loaded.append)
    assert loaded == [PLAN]
    return len(built)


@pytest.mark.parametrize(
    "damage", [lambda c: b"", lambda c: c[:20], lambda c: c[:-1], lambda c: c[:99] + b"x" + c[100:]]
)
def test_a_corrupt_plan_is_never_loaded_and_is_replaced(damage, caplog):
    assert [builds(), builds()] == [1, 0]
    (path,) = cache_folder().glob("*.plan")
    path.write_bytes(damage(path.read_bytes()))
    assert [builds(), builds()] == [1, 0]
    assert "built again" in caplog.text


def test_a_plan_that_never_loads_is_an_error_and_is_not_kept():
    def refuse(plan):
        raise StalePlan("refused")

    with pytest.raises(StalePlan):
        load_or_build(KEY, lambda: PLAN, refuse)
    assert not list(cache_folder().glob("*.plan"))


def test_a_cache_that_cannot_be_made_costs_only_builds(tmp_path, caplog):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [builds(), builds()] == [1, 1]
    assert "built at every start" in caplog.text


def test_a_read_only_cache_is_still_read(monkeypatch, caplog):
    builds()
    writable = Path.open

    # Permissions would not stop root, as whom containers run tests.
    def read_only(path, mode="r", *arguments, **keywords):
        if not mode.startswith("r"):
            raise OSError(30, "Read-only file system")
        return writable(path, mode, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", read_only)
    assert builds() == 0
    assert load_or_build({"model": "b"}, lambda: b"new", bytes) == b"new"
    assert "Read-only file system" in caplog.text


CHILD = """
import logging, sys
from siamfcpp_ros.engines.cache import load_or_build
logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message)s")
def build():
    print("building")
    return input().encode()
print(load_or_build({}, build, bytes).decode())
"""


@pytest.mark.parametrize("first_is_killed", [False, True])
def test_two_processes_build_once_and_a_killed_builder_blocks_nobody(first_is_killed):
    def start():
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-uc", CHILD], env=environment, **pipes)

    with start() as first:
        assert first.stdout.readline() == "building\n"
        with start() as second:
            assert second.stdout.readline().startswith("waiting for another process")
            if first_is_killed:
                first.kill()
            else:
                assert first.communicate("first's plan\n")[0] == "first's plan\n"
            output = second.communicate("second's plan\n")[0]
    assert output == ("building\nsecond's plan\n" if first_is_killed else "first's plan\n")
    assert not list(cache_folder().glob("*.partial"))
