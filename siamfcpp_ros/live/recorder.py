"""Keeps a recorder running in a process of its own, so that a slow or full disk never holds up tracking."""

import contextlib
import importlib.util
import itertools
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from siamfcpp_ros.errors import UserError

# A recorder that keeps failing, as on a full disk, is tried less and less often. In seconds.
FIRST_RETRY, LAST_RETRY = 1.0, 60.0
LEAST_ROOM = 1 << 20  # bytes; with fewer the disk counts as full, which leaves some to close the bag with
CLOSING_SECONDS = 4.0  # ros2 launch sends SIGTERM after 5

log = logging.getLogger(__name__)


def recorder_command() -> list[str]:
    """rosbag2's recorder, or where that is missing a small one that takes the same arguments. Empty with neither."""
    if shutil.which("ros2") and importlib.util.find_spec("ros2bag"):
        # MCAP's chunks wait in memory until they are full, and die with the recorder. Humble writes SQLite.
        unchunked = [] if os.environ.get("ROS_DISTRO") == "humble" else ["--storage-preset-profile", "fastwrite"]
        return ["ros2", "bag", "record", *unchunked]
    return [sys.executable, "-m", "siamfcpp_ros.nodes.recorder"] if importlib.util.find_spec("rosbags") else []


class Recorder:
    """For one thread that lasts as long as the process, since the recorder is told to stop when that thread ends."""

    def __init__(self, command: Sequence[str], bag: str) -> None:
        """`bag` is the first folder, and later ones add _2, _3 and so on. If it is empty, each is named by the time."""
        self._command, self._name = list(command), bag
        self._topics: Sequence[str] = ()
        self._process: subprocess.Popen[bytes] | None = None
        self._closing: list[subprocess.Popen[bytes]] = []
        self._used: list[Path] = []
        self._began, self._patience = 0.0, FIRST_RETRY

    @property
    def bag(self) -> Path | None:
        """The folder that is being recorded into."""
        return self._used[-1] if self._process is not None and self._process.poll() is None else None

    def keep_recording(self, topics: Sequence[str]) -> None:
        """Call it every so often. It starts a new bag if there is none, its recorder has died, or the topics differ."""
        if self._process is not None and topics == self._topics:
            self._check_room(self._used[-1].parent)
            if self._process.poll() is None or time.monotonic() < self._began + self._patience:
                return
            log.warning("the recorder ended with status %d, so it is started again", self._process.returncode)
            lasted = time.monotonic() - self._began > 2 * LAST_RETRY
            self._patience = FIRST_RETRY if lasted else min(2 * self._patience, LAST_RETRY)
        self.stop()
        bag = self._new_folder()
        # setpriv has the kernel end the recorder cleanly if this process is killed. Ctrl-C reaches only the node.
        command = ["setpriv", "--pdeathsig", "TERM", *self._command, "-o", str(bag)]
        # Humble has no --topics, and the releases after Kilted take topics in no other way.
        command += topics if os.environ.get("ROS_DISTRO", "") < "kilted" else ["--topics", *topics]
        try:
            bag.parent.mkdir(parents=True, exist_ok=True)
            self._check_room(bag.parent)
            with tempfile.TemporaryFile(dir=bag.parent, buffering=0) as trial:  # the recorder would fail only later
                trial.write(b"\0")
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
        except OSError as error:
            raise UserError(f"cannot record into {bag}: {error}") from error
        self._used.append(bag)
        self._topics, self._began = topics, time.monotonic()
        log.info("recording into %s", bag)

    def stop(self) -> None:
        """Returns at once, while the recorder finishes its bag."""
        process, self._process = self._process, None
        self._closing = [each for each in self._closing if each.poll() is None]
        if process is not None:
            process.terminate()
            self._closing.append(process)

    def close(self) -> None:
        self.stop()
        for process in self._closing:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(CLOSING_SECONDS)

    def _check_room(self, folder: Path) -> None:
        with contextlib.suppress(OSError):  # a disk that has gone ends the recorder itself
            if shutil.disk_usage(folder).free < LEAST_ROOM:
                self.stop()
                raise UserError(f"cannot record into {folder}: the disk is full")

    def _new_folder(self) -> Path:
        first = Path(self._name or time.strftime("flight_%Y-%m-%d_%H-%M-%S")).expanduser().absolute()
        folders = itertools.chain([first], (Path(f"{first}_{number}") for number in itertools.count(2)))
        return next(folder for folder in folders if folder not in self._used and not folder.exists())
