"""What commands promise of their outputs: none replaces an input, and each is usable however its run ends."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from siamfcpp_ros.errors import UserError

Paths = Iterable[str | Path | None]


def check_outputs(outputs: Paths, inputs: Paths, overwrite: bool = True) -> None:
    """Refuses an output that is an input under any name or link, or that is named twice. None is passed over.

    A folder stands for everything in it, so an output folder is one that will be replaced whole. Without
    `overwrite`, any output that exists is refused too.
    """
    inputs, named = [Path(each).expanduser() for each in inputs if each], set()
    read: dict[tuple[int, int], Path] | None = None
    for output in map(Path, filter(None, outputs)):
        # Resolved first, since `new/../old` leads to `old` as soon as `new` has been made.
        real = Path(os.path.realpath(output))
        if real in named:
            raise UserError(f"{output} is named twice: each output needs a file of its own")
        named.add(real)
        if not real.exists():
            continue
        read = _contents(inputs) if read is None else read
        if shared := next((read[each] for each in _contents([real]) if each in read), None):
            raise UserError(f"{output} is named twice: writing it would replace {shared}, which is an input")
        if not overwrite:
            raise UserError(f"{output} exists already: choose another name, or pass --overwrite")


def check_own_outputs(outputs: Sequence[Path], inputs: Sequence[Path | None], overwrite: bool = True) -> None:
    """For files with names that no reader takes as input. They may lie in an input folder, unless they are links."""
    links = [each for each in outputs if each.is_symlink() or (each.exists() and each.stat().st_nlink > 1)]
    check_outputs(links, inputs)
    check_outputs(outputs, [path for path in inputs if path and path.is_file()], overwrite)


def _contents(paths: list[Path]) -> dict[tuple[int, int], Path]:
    """These paths and all that they lead to, by device and inode, which no link or mount disguises."""
    found: dict[tuple[int, int], Path] = {}
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        with contextlib.suppress(OSError):  # what cannot be reached is not read either
            status = path.stat()
            if (identity := (status.st_dev, status.st_ino)) not in found:
                found[identity] = path
                waiting += path.iterdir() if path.is_dir() else ()
    return found


@contextlib.contextmanager
def ending_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP raise SystemExit, so that outputs are closed as after Ctrl-C. `nohup` still holds."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    taken = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]

    def end(number: int, _frame: object) -> None:
        for each in taken:  # a second signal must not cut the closing short
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as restoring:
        for number in taken:
            restoring.callback(signal.signal, number, signal.signal(number, end))
        yield


class GrowingFile:
    """A new file that only ever holds whole pieces, even when the disk fills."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._file = path, path.open("wb", buffering=0)
        self._error: OSError | None = None
        self.size = 0

    def append(self, piece: bytes) -> None:
        """Once this has failed it always does, since a piece would be missing."""
        try:
            left = memoryview(piece)
            while left and self._error is None:
                left = left[self._file.write(left) :]
        except OSError as error:
            self._error = OSError(error.errno, error.strerror, str(self._path))
            with contextlib.suppress(OSError):  # a device has no length
                self._file.truncate(self.size)
        if self._error is not None:
            raise self._error
        self.size += len(piece)

    def change(self, position: int, content: bytes) -> None:
        os.pwrite(self._file.fileno(), content, position)

    def close(self) -> None:
        self._file.close()
