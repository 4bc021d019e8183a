"""OpenCV takes FFmpeg's options only from the environment."""

import contextlib
import os
from collections.abc import Iterator

VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"


@contextlib.contextmanager
def ffmpeg_options(options: str) -> Iterator[None]:
    """For captures opened in the block, as `name;value|name;value`. The user's own come after them, and so win."""
    users = os.environ.get(VARIABLE)
    os.environ[VARIABLE] = f"{options}|{users}" if users else options
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)
        if users:
            os.environ[VARIABLE] = users
