"""Finds what a UDP port carries. Cameras send bare RTP as often as MPEG-TS, and FFmpeg must be told of RTP."""

import contextlib
import ipaddress
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources.addresses import redacted

LISTEN_SECONDS = 5.0
TELLING_PACKETS = 8
MPEG_TS_SYNC, MPEG_TS_BYTES = 0x47, 188
FIRST_DYNAMIC_TYPE, FIXED_TYPES = 96, {26: "JPEG", 32: "MPV", 33: "MP2T"}  # of RTP payloads
H264_SLICES, H264_AGGREGATE, H264_FRAGMENT = (1, 5), 24, 28
# The first two bytes of an H.265 payload: any unit up to a fragment, in layer 0 and any temporal layer.
H265_HEADERS = {bytes((kind << 1, layer)) for kind in range(50) for layer in range(1, 8)}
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
def ffmpeg_input(address: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Listens for a moment, and gives the name and the options with which FFmpeg reads what it heard."""
    host, port = host_and_port(address)
    try:
        host = socket.gethostbyname(host or "0.0.0.0")
        multicast = ipaddress.ip_address(host).is_multicast
        packets = _listen(host, port, multicast)
    except TimeoutError:
        raise UserError(f"no video arrives on {redacted(address)}") from None
    except OSError as error:
        raise UserError(f"cannot listen on {redacted(address)}, which must name this machine: {error}") from error
    # Without localaddr, FFmpeg listens on every interface, whatever the address says.
    options = {"buffer_size": "4194304"} | ({} if multicast else {"localaddr": host})
    flows = _rtp_flows(packets)
    if len(flows) > 1:  # each numbers its own packets, which FFmpeg would try to put in one order
        options["reorder_queue_size"] = "0"
    kind, codec = _video_flow(flows) or (None, "")
    if is_mpeg_ts(packets if kind is None else flows[kind]):
        options["fflags"] = "+noparse"  # its packets are whole frames already, and the parser would hold one back
    if kind is None:
        yield f"udp://{host}:{port}?{urlsplit(address).query}", options | {"overrun_nonfatal": "1"}
        return
    with tempfile.NamedTemporaryFile("w", suffix=".sdp") as description:
        description.write(SDP.format(host=host, port=port, kind=kind, codec=codec))
        description.flush()
        yield description.name, options | {"protocol_whitelist": "file,udp,rtp"}


def _rtp_flows(packets: list[bytes]) -> dict[int, list[bytes]]:
    """The payloads by their type, or none if these are not RTP. Sound and RTCP may come to the same port."""
    flows = defaultdict(list)
    for packet in packets if all(each[0] >> 6 == 2 for each in packets) else ():
        flows[packet[1] & 0x7F].append(_payload(packet))
    return flows


def _video_flow(flows: dict[int, list[bytes]]) -> tuple[int, str] | None:
    """The payload type and the codec of a flow that has shown itself to be video."""
    for kind, payloads in flows.items():
        if len(payloads) < TELLING_PACKETS:
            continue
        if kind in FIXED_TYPES:
            return kind, FIXED_TYPES[kind]
        if kind >= FIRST_DYNAMIC_TYPE and all(payload[:2] in H265_HEADERS for payload in payloads):
            return kind, "H265"
        if kind >= FIRST_DYNAMIC_TYPE and 3 * sum(map(_is_h264_picture, payloads)) >= len(payloads):
            return kind, "H264"
    return None


def _is_h264_picture(payload: bytes) -> bool:
    """The first byte alone does not tell, as Opus mostly begins with that of an aggregate or a fragment."""
    first, second, third = payload[:3].ljust(3, b"\xff")
    if first & 0x9F == H264_AGGREGATE:
        return 0 < second * 256 + third <= len(payload) - 3
    return second & 0x3F in H264_SLICES if first & 0x9F == H264_FRAGMENT else first & 0x9F in H264_SLICES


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
        while len(packets) < TELLING_PACKETS or ((flows := _rtp_flows(packets)) and not _video_flow(flows)):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            listener.settimeout(left)
            if len(packet := listener.recv(65536)) > 12:
                packets.append(packet)
    return packets


def _payload(packet: bytes) -> bytes:
    """After the RTP header, its contributing sources and its extension."""
    rest = packet[12 + 4 * (packet[0] & 0x0F) :]
    return rest[4 + 4 * int.from_bytes(rest[2:4], "big") :] if packet[0] & 0x10 else rest
