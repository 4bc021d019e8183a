"""One MAVLink connection, to the endpoint that the user named."""

import contextlib
import hashlib
import ipaddress
import logging
import re
import select
import socket
import time
from pathlib import Path
from typing import Any

from pymavlink import mavutil
from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.errors import UserError

log = logging.getLogger(__name__)

AUTOPILOT = mavlink.MAV_COMP_ID_AUTOPILOT1
# pymavlink takes far more: it would broadcast, read a log, or run a program.
NETWORK = re.compile(r"(udpin|udpout|tcp):([\w.-]+):(\d{1,5})", re.IGNORECASE | re.ASCII)
SERIAL = re.compile(r"(/dev/[^,]+)(?:, *([1-9]\d{0,7}))?", re.ASCII)
FORMS = "udpin:ADDRESS:PORT, udpout:HOST:PORT, tcp:HOST:PORT or /dev/DEVICE,BAUD"
SIGNING_EPOCH = 1420070400  # 2015; signatures count 10 microseconds from then
READS_AT_ONCE = 64  # limits the time spent reading a flood of messages
REOPEN_AFTER = 1.0


def read_key(path: Path) -> bytes:
    """64 hexadecimal digits are the key itself. Any other text is a passphrase, whose SHA-256 is the key."""
    try:
        text = path.expanduser().read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", "not UTF-8")
        raise UserError(f"signing key {path} cannot be read as text: {reason}") from None
    if len(text.splitlines()) != 1:
        raise UserError(f"signing key {path} must be one line: a passphrase, or 64 hexadecimal digits")
    return bytes.fromhex(text) if re.fullmatch(r"[0-9a-fA-F]{64}", text) else hashlib.sha256(text.encode()).digest()


class _Protocol(mavlink.MAVLink):
    def check_signature(self, msgbuf: bytearray, srcSystem: int, srcComponent: int) -> bool:
        # pymavlink notes a timestamp before it checks the signature, so one bad packet could lock out its sender.
        known = dict(self.signing.stream_timestamps)
        if not (good := super().check_signature(msgbuf, srcSystem, srcComponent)):
            self.signing.stream_timestamps = known
        return good


class Link:
    """Send with `mav`'s methods. The endpoint is opened by `keep_open`, which `receive` calls too."""

    def __init__(self, endpoint: str, system: int, component: int, key: bytes | None = None) -> None:
        self.endpoint, self.system, self.component = endpoint.strip(), system, component
        network = NETWORK.fullmatch(self.endpoint)
        if not (0 < int(network[3]) < 65536 if network else SERIAL.fullmatch(self.endpoint)):
            raise UserError(f"the MAVLink endpoint is {endpoint!r}, but must be {FORMS}")
        self._is_exposed = bool(network and network[1].lower() == "udpin" and not _is_loopback(network[2]))
        self.mav = _Protocol(self, system, component)
        self.mav.robust_parsing = True
        self.mav.signing.secret_key, self.mav.signing.sign_outgoing = key, key is not None
        self._port: Any = None
        self._next_try = 0.0
        self._failed = self._refused = False

    def check_trust(self, allow_unsigned: bool) -> None:
        """Call this before obeying anything. It logs who may command, and refuses a link that is open to all."""
        if self.mav.signing.secret_key:
            log.info("MAVLink signing is on: only messages signed with the key are obeyed")
        elif not self._is_exposed:
            log.info("MAVLink signing is off: commands are obeyed from the other end of %s only", self.endpoint)
        elif allow_unsigned:
            log.warning("MAVLink signing is off: anyone who can reach %s can choose targets", self.endpoint)
        else:
            raise UserError(
                f"{self.endpoint} listens beyond this computer, so anyone on the network could choose the target: "
                "set signing_key_file, or allow_unsigned:=true to accept that"
            )

    def wait(self, seconds: float) -> None:
        """Sleeps until there is something to receive, for at most this long."""
        select.select([self._port.fd] if self._port is not None else [], [], [], seconds)

    def receive(self) -> list[Any]:
        """The messages that have arrived. With a key, only those signed with it."""
        self.keep_open()
        messages: list[Any] = []
        try:
            for _ in range(READS_AT_ONCE):
                if self._port is None or not select.select([self._port.fd], [], [], 0)[0]:
                    break
                if data := self._port.recv(4096):
                    messages += self.mav.parse_buffer(data) or []
                elif isinstance(self._port, mavutil.mavtcp):
                    raise ConnectionError("closed by the other end")
        except OSError as error:
            self._fail(error)
        if not self._refused and any(getattr(each, "reason", "") == "Invalid signature" for each in messages):
            self._refused = True
            log.warning("MAVLink messages that are unsigned, replayed or signed with another key are being ignored")
        return [each for each in messages if each.get_msgId() in mavlink.mavlink_map]

    def write(self, packet: bytes) -> None:
        if self._port is not None:
            self._port.write(packet)

    def command(self, component: int, command: int, *values: float) -> None:
        """Sends a command to a component of this aircraft. Parameters that are left out are zero."""
        self.mav.command_long_send(self.system, component, command, 0, *values, *[0] * (7 - len(values)))

    def sender(self, system: int) -> Any:
        """A counterpart of `mav` that sends under another system id, signed with the same key."""
        mav = mavlink.MAVLink(self, system, self.component)
        mav.signing = self.mav.signing
        return mav

    def say(self, text: str, severity: int = mavlink.MAV_SEVERITY_WARNING, logged: bool = False) -> None:
        """Shows the pilot a line of up to 50 characters."""
        if logged:
            log.log(logging.WARNING if severity == mavlink.MAV_SEVERITY_WARNING else logging.INFO, text)
        self.mav.statustext_send(severity, text.encode("ascii", "replace")[:50])

    def close(self) -> None:
        if self._port is not None:
            self._port.close()
            self._port = None

    def keep_open(self) -> None:
        """Tries at most once a second while the endpoint is not there."""
        signing = self.mav.signing
        signing.timestamp = max(signing.timestamp, int((time.time() - SIGNING_EPOCH) * 1e5))
        if self._port is not None or time.monotonic() < self._next_try:
            return
        try:
            self._port = _open(self.endpoint)
        except OSError as error:
            self._fail(error)
        else:
            self._failed = False
            log.info("MAVLink is open on %s, as system %d, component %d", self.endpoint, self.system, self.component)

    def _fail(self, error: OSError) -> None:
        self.close()
        self._next_try = time.monotonic() + REOPEN_AFTER
        if not self._failed:
            log.warning("MAVLink endpoint %s is not open (%s); trying every second", self.endpoint, error)
        self._failed = True


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _open(endpoint: str) -> Any:
    if serial := SERIAL.fullmatch(endpoint):
        port = mavutil.mavserial(serial[1], baud=int(serial[2] or 115200))
        port.port.write_timeout = 0.02  # a full buffer must not stop the node
        return port
    kind, host, number = endpoint.split(":")
    kind, host = kind.lower(), socket.gethostbyname(host)  # pymavlink would hide a name that does not resolve
    if kind == "tcp":
        return mavutil.mavtcp(f"{host}:{number}", retries=1)
    port = mavutil.mavudp(f"{host}:{number}", input=kind == "udpin")
    if kind == "udpout":
        port.port.connect((host, int(number)))  # an unconnected socket would hear any sender, on every interface
    return port
