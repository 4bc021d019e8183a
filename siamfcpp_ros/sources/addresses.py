"""Tells live sources' names from paths, and hides the passwords that they may hold."""

import os
import re
from pathlib import Path
from urllib.parse import quote

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_PIPELINE = re.compile(r"\s*[\w-]+(\s[^!]*)?!\s*\w")  # an element, its properties, and a link to the next
_HOST = re.compile(r"(.*@)?(\[.*\]|[\w.-]+)(:\d+)?")  # after any user's name and password
# Users leave a password's own @, /, ?, # and spaces unescaped, so these hide too much rather than too little.
_SECRETS = {
    r"(\w:/+).*[?=].*@.*": r"\1***@***",  # the @ may end a password, or lie inside one in the query
    r"(\w:/+).*@": r"\1***@",
    r"(\w:/+[^\s?=]*[?=])(?!\*\*\*).*": r"\1***",  # some cameras take /user=a&password=b as a path
    r"[^\s/'\"(]+:[^/\s]\S*@": "***@",  # an address whose scheme was forgotten
    r"""(?i)((?:pass\w*|pwd?|user-id|token|key|secret|auth)\s*=\s*)("[^"]*"|'[^']*'|\S*)""": r"\1***",
}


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
    """`text` without the user part or the query of any address in it, and without a pipeline's passwords."""
    for pattern, replacement in _SECRETS.items():
        text = re.sub(pattern, replacement, str(text))
    return str(text)


def escaped(address: str) -> str:
    """As FFmpeg must have it, which would take a part of a password with a # or a / for the host, and look that up."""
    scheme, _, rest = address.partition("://")
    authority = re.split("[/?]", rest)[0]
    user = (authority if _HOST.fullmatch(authority) else rest).rpartition("@")[0]
    return f"{scheme.lower()}://{quote(user, safe=':%')}{rest.removeprefix(user)}"
