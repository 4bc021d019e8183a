"""Finds what a UDP port carries. Cameras send bare RTP as often as MPEG-TS, and FFmpeg must be told of RTP."""

import contextlib
import ipaddress
import socket
import tempfile
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources.addresses import redacted

LISTEN_SECONDS = 5.0
TELLING_PACKETS = 8
MPEG_TS_SYNC, MPEG_TS_BYTES = 0x47, 188
FIRST_DYNAMIC_TYPE = 96  # of RTP payloads; FFmpeg knows the fixed ones below it, such as MPEG-TS
# The first two bytes of an H.265 payload: a slice, a parameter set, an aggregate or a fragment, in layer 0.
H265_HEADERS = {bytes((kind << 1, 1)) for kind in (0, 1, 19, 20, 21, 32, 33, 34, 35, 39, 40, 48, 49)}
SDP = """v=0
o=- 0 0 IN IP4 {host}
s=-
c=IN IP4 {host}
t=0 0
m=video {port} RTP/AVP {kind}
a=rtpmap:{kind} {codec}/90000
"""


def host_and_port(address: str) -> tuple[str, int]:
    """Of `udp://HOST:PORT`. The host is empty if the address names none."""
    try:
        parts = urlsplit(address)
        if parts.scheme in ("udp", "rtp") and parts.port:
            return parts.hostname or "", parts.port
    except ValueError:
        pass
    raise UserError(f"{redacted(address)} is not of the form udp://HOST:PORT, with a port from 1 to 65535")


@contextlib.contextmanager
def ffmpeg_input(address: str) -> Iterator[tuple[str, str]]:
    """Listens for a moment, and gives the name and the options with which FFmpeg reads what it heard."""
    host, port = host_and_port(address)
    try:
        host = socket.gethostbyname(host or "0.0.0.0")
        multicast = ipaddress.ip_address(host).is_multicast
        packets = _listen(host, port, multicast)
    except TimeoutError:
        raise UserError(f"nothing arrives on {redacted(address)}") from None
    except OSError as error:
        raise UserError(f"cannot listen on {redacted(address)}, which must name this machine: {error}") from error
    # Without localaddr, FFmpeg listens on every interface, whatever the address says.
    options = "buffer_size;4194304" + ("" if multicast else f"|localaddr;{host}")
    if is_mpeg_ts(packets):
        options += "|fflags;+noparse"  # its packets are whole frames already, and the parser would hold one back
    kind = packets[0][1] & 0x7F
    if not all(packet[0] >> 6 == 2 and packet[1] & 0x7F == kind for packet in packets):  # not RTP
        yield f"udp://{host}:{port}?{urlsplit(address).query}", f"{options}|overrun_nonfatal;1"
    elif kind < FIRST_DYNAMIC_TYPE:
        yield f"rtp://{host}:{port}", options
    else:
        codec = "H265" if all(_payload(packet)[:2] in H265_HEADERS for packet in packets) else "H264"
        with tempfile.NamedTemporaryFile("w", suffix=".sdp") as description:
            description.write(SDP.format(host=host, port=port, kind=kind, codec=codec))
            description.flush()
            yield description.name, f"{options}|protocol_whitelist;file,udp,rtp"


def is_mpeg_ts(packets: list[bytes]) -> bool:
    """A sender may cut the stream anywhere, so a datagram need not begin with one of its packets."""
    stream = b"".join(packets)
    in_step = (set(stream[offset::MPEG_TS_BYTES]) == {MPEG_TS_SYNC} for offset in range(MPEG_TS_BYTES))
    return len(stream) >= 4 * MPEG_TS_BYTES and any(in_step)


def _listen(host: str, port: int, multicast: bool) -> list[bytes]:
    packets: list[bytes] = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, multicast)
        listener.bind((host, port))
        if multicast:
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(host) + bytes(4))
        deadline = time.monotonic() + LISTEN_SECONDS
        while len(packets) < TELLING_PACKETS:
            listener.settimeout(max(deadline - time.monotonic(), 1e-3))
            if len(packet := listener.recv(2048)) > 12:
                packets.append(packet)
    return packets


def _payload(packet: bytes) -> bytes:
    """After the RTP header, its contributing sources and its extension."""
    rest = packet[12 + 4 * (packet[0] & 0x0F) :]
    return rest[4 + 4 * int.from_bytes(rest[2:4], "big") :] if packet[0] & 0x10 else rest
