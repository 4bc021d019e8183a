"""Tells live sources' names from paths, and hides the passwords that they may hold."""

import os
import re
from pathlib import Path

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_PIPELINE = re.compile(r"\s*[\w-]+(\s[^!]*)?!\s*\w")  # an element, its properties, and a link to the next
# Up to the last @, since users leave a password's own @, / and spaces unescaped.
_USER = re.compile(r"://.*@")
_SECRET = re.compile(
    r"""((?:pass(?:word|wd|phrase)?|pwd?|token|key|secret|auth)\s*=\s*)("[^"]*"|'[^']*'|[^&\s]*)""", re.I
)


def is_url(name: str) -> bool:
    return bool(_URL.match(name))


def is_stream(name: str | Path) -> bool:
    """Whether `name` is a network address or a GStreamer pipeline."""
    name = str(name)
    # Not Path.exists, which raises on a pipeline that is too long for a file's name.
    return is_url(name) or bool(_PIPELINE.match(name) and not os.path.exists(name))  # noqa: PTH110


def is_live(name: str | Path) -> bool:
    """Whether `name` is a stream, or a camera's number or device."""
    if is_stream(name) or str(name).startswith("/dev/video"):  # which may be plugged in later
        return True
    return Path(name).is_char_device() or (str(name).isdecimal() and not Path(name).exists())


def redacted(text: str | Path) -> str:
    """`text` without the user names, passwords and tokens of any address or pipeline in it."""
    return _USER.sub("://***@", _SECRET.sub(_hidden, str(text)))


def _hidden(secret: re.Match[str]) -> str:
    # An @ may end a user's name and password, which are hidden next.
    return f"{secret[1]}***{'@' if '@' in secret[2] else ''}"
