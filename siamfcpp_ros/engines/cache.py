"""Keeps built TensorRT plans between runs. Whatever is wrong with the cache, the cost is only a build."""

import contextlib
import fcntl
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

Loaded = TypeVar("Loaded")
DIGEST_BYTES = hashlib.sha256().digest_size
log = logging.getLogger(__name__)


class StalePlan(RuntimeError):
    """TensorRT would not load a plan."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "siamfcpp_ros"


def load_or_build(key: Mapping[str, object], build: Callable[[], bytes], load: Callable[[bytes], Loaded]) -> Loaded:
    """`key` holds everything that the plan depends on. `load` raises StalePlan to have a cached one rebuilt."""
    path = cache_folder() / f"{hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]}.plan"
    with _sole_use(path):
        try:
            return load(_read(path))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, StalePlan) as error:
            log.warning("the cached engine %s is unusable (%s), so it is built again", path, str(error))
        plan = build()
        loaded = load(plan)
        _write(path, plan)
        return loaded


@contextlib.contextmanager
def _sole_use(path: Path) -> Iterator[None]:
    """A second process waits for the first one's plan. Building at once, each would spoil the other's timings."""
    with contextlib.ExitStack() as stack:
        # A cache that cannot be locked can still be read.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(path.with_suffix(".lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("waiting for another process that is building or loading %s", path)
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _read(path: Path) -> bytes:
    content = path.read_bytes()
    plan = content[DIGEST_BYTES:]
    # TensorRT trusts its input: a damaged plan can crash the process, or load and give wrong numbers.
    if hashlib.sha256(plan).digest() != content[:DIGEST_BYTES]:
        raise StalePlan("it does not match its checksum")
    return plan


def _write(path: Path, plan: bytes) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(hashlib.sha256(plan).digest() + plan)
        partial.replace(path)
    except OSError as error:
        log.warning("cannot write to %s (%s), so the engine will be built at every start", path.parent, error.strerror)
        with contextlib.suppress(OSError):
            partial.unlink()
