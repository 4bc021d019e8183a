"""The run manifest records what made each file in a results folder, so that runs resume and are never mixed."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from siamfcpp_ros.datasets.boxfiles import result_line
from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import write_atomically
from siamfcpp_ros.model.folder import sha256
from siamfcpp_ros.model.manifest import ForeignManifest, read_manifest, write_manifest
from siamfcpp_ros.tracking.tracker import Tracker

FORMAT = "siamfcpp_ros results"
VERSION = 1
MANIFEST = "run.json"
REPORT = "report.html"
SUBMISSION = "submission.zip"
TRACKING_CODE = "tracking/*.json", "tracking/*.py", "engines/*.py", "geometry/*.py", "imaging/*.py", "sources/*.py"
ADVICE = "choose another --out, or pass --overwrite to replace them"


def describe(tracker: Tracker, realtime: bool) -> dict[str, Any]:
    """Everything on the tracker's side that can change a result."""
    package = Path(__file__).parents[1]
    code = b"".join(file.read_bytes() for pattern in TRACKING_CODE for file in sorted(package.glob(pattern)))
    return {
        "model": tracker.engine.model.fingerprint,
        "engine": str(tracker.engine),  # its threads or GPU change the seconds, and so a real-time run's boxes
        "plain": tracker.plain,
        "settings": asdict(tracker.settings),
        "code": sha256(code),
        "realtime": realtime,
    }


class Record(TypedDict):
    tracker: dict[str, Any]
    sequences: dict[str, dict[str, str]]


def read_record(folder: Path) -> Record | None:
    """None for a folder that `siamfcpp eval` did not write."""
    try:
        return read_manifest(folder / MANIFEST, FORMAT, VERSION, Record) if (folder / MANIFEST).is_file() else None
    except ForeignManifest:
        return None


class RunManifest:
    def __init__(self, folder: Path, tracker: dict[str, Any], inputs: Mapping[str, str], overwrite: bool) -> None:
        """`inputs` has each sequence's fingerprint. If this raises, the folder is as it was."""
        self._folder, self._tracker, self._inputs = folder, tracker, inputs
        record = read_record(folder)
        known = record["sequences"] if record else {}
        self._entries = {name: entry for name, entry in known.items() if self._file(name).exists()}
        foreign = [self._file(name) for name in inputs if name not in known]
        foreign += [] if record else [folder / name for name in (MANIFEST, REPORT, SUBMISSION)]
        if names := [file.name for file in foreign if file.exists()]:
            raise UserError(
                f"{folder} holds {listed(names)}, which `siamfcpp eval` did not write: choose another --out"
            )
        if record and self._entries and (changes := [k for k in tracker if record["tracker"].get(k) != tracker[k]]):
            problem = f"{folder} holds results from before a change of {', '.join(changes)}"
            if others := [name for name in self._entries if name not in inputs]:
                raise UserError(f"{problem}, some for other sequences ({listed(others)}): choose another --out")
            if not overwrite:
                raise UserError(f"{problem}: {ADVICE}")
        if overwrite:
            for name in inputs:
                self._file(name).unlink(missing_ok=True)
                self._entries.pop(name, None)
        if stale := [name for name in inputs if name in self._entries and self._entries[name] != self._entry(name)]:
            raise UserError(f"the footage, first box or results of {listed(stale)} changed since {folder}: {ADVICE}")
        self.remaining = [name for name in inputs if name not in self._entries]
        if self.remaining:
            (folder / REPORT).unlink(missing_ok=True)
        if len(self._entries) < len(known):  # adding another subset's results leaves the archive true
            (folder / SUBMISSION).unlink(missing_ok=True)
        self._save()

    def add(self, name: str, rows: np.ndarray) -> None:
        """The record comes first: after a crash between the two, an entry without its file is just run again."""
        content = "".join(result_line(row[:4], row[4], row[5]) for row in rows).encode()
        self._entries[name] = self._entry(name, content)
        self._save()
        write_atomically(self._file(name), content)

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.txt"

    def _entry(self, name: str, content: bytes | None = None) -> dict[str, str]:
        return {"input": self._inputs[name], "sha256": sha256(content or self._file(name).read_bytes())}

    def _save(self) -> None:
        write_manifest(self._folder / MANIFEST, FORMAT, VERSION, {"tracker": self._tracker, "sequences": self._entries})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps a second run out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"another `siamfcpp eval` is writing to {folder}") from error
        except OSError:
            pass  # a network file system may have no locks
        yield
    finally:
        os.close(descriptor)
