import os
import signal
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

# DDS multicasts unless told otherwise. Set here, before any test can start a node, and inherited by child processes.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_LOCALHOST_ONLY"] = "1"
# Parallel workers get different domains, since topics such as /clock lie outside a test's namespace.
worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
os.environ["ROS_DOMAIN_ID"] = str(1 + (os.getpgrp() + worker) % 100)
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ.pop("ROS_DISCOVERY_SERVER", None)
# Humble always checks the types of a message's fields. Later distributions do when asked.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
# `nohup` and `&` ignore these, and the processes that tests signal would inherit that. They do not inherit a handler.
for number in signal.SIGHUP, signal.SIGINT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def shared():
    """Real footage and reference outputs, which may not be redistributed with the project."""
    if not (SHARED / "score.py").is_file():
        pytest.skip("needs the footage and reference data in ../shared")
    return SHARED
