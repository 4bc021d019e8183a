"""Reads a file's frames on a thread of their own, so that decoding runs beside the work on them."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")

DEPTH = 4  # frames, which even out a slow key frame or a slow search
_END: Any = object()


@contextlib.contextmanager
def read_ahead(items: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """The same items. An error is raised in its own place among them, and the thread ends with the block."""
    source = iter(items)
    reader = ThreadPoolExecutor(1, "reader")

    def results() -> Iterator[Item]:
        coming = deque(reader.submit(next, source, _END) for _ in range(DEPTH))
        while (item := coming.popleft().result()) is not _END:
            coming.append(reader.submit(next, source, _END))
            yield item

    try:
        yield results()
    finally:
        reader.shutdown(cancel_futures=True)
