"""Keeps built TensorRT plans between runs. Whatever is wrong with the cache, the cost is only a build."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from siamfcpp_ros.files.atomic import write_atomically

Loaded = TypeVar("Loaded")
DIGEST_BYTES = hashlib.sha256().digest_size
log = logging.getLogger(__name__)


class StalePlan(RuntimeError):
    """TensorRT would not load a plan."""


def cache_folder() -> Path:
    return platformdirs.user_cache_path("siamfcpp_ros")


def load_or_build(key: Mapping[str, object], build: Callable[[], bytes], load: Callable[[bytes], Loaded]) -> Loaded:
    """`key` holds everything that the plan depends on. `load` raises StalePlan to have a cached one rebuilt."""
    path = cache_folder() / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]}.plan"
    with _sole_use(path):
        try:
            content = path.read_bytes()
            # TensorRT trusts its input: a damaged plan can crash the process, or load and give wrong numbers.
            if hashlib.sha256(plan := content[DIGEST_BYTES:]).digest() != content[:DIGEST_BYTES]:
                raise StalePlan("it does not match its checksum")
            return load(plan)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, StalePlan) as error:
            log.warning("the cached engine %s is unusable (%s), so it is built again", path, str(error))
        plan = build()
        loaded = load(plan)
        try:
            write_atomically(path, hashlib.sha256(plan).digest() + plan)
        except OSError as error:
            log.warning("cannot write to %s (%s), so the engine is built at every start", path.parent, error.strerror)
        return loaded


@contextlib.contextmanager
def _sole_use(path: Path) -> Iterator[None]:
    """A second process waits for the first one's plan. Building at once, each would spoil the other's timings."""
    lock = filelock.FileLock(path.with_suffix(".lock"))
    # A cache that cannot be locked can still be read.
    with contextlib.suppress(OSError, NotImplementedError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # Old releases of filelock would wait for ever on a file that they cannot open.
        path.with_suffix(".lock").open("a").close()
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            log.info("waiting for another process that is building or loading %s", path)
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
