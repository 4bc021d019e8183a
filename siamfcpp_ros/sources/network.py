"""Reads an RTSP or UDP stream with PyAV, set up for the least delay."""

import contextlib
import functools
import os
import time
from typing import Any

import av

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import udp
from siamfcpp_ros.sources.addresses import escaped, redacted
from siamfcpp_ros.sources.capture import OPEN_SECONDS, STALL_SECONDS, Arrivals
from siamfcpp_ros.sources.decoding import StreamDecoder

SCHEMES = "rtsp", "rtsps", "udp", "rtp"
USERS_OPTIONS = "OPENCV_FFMPEG_CAPTURE_OPTIONS"  # as name;value|name;value, which cameras' manuals tell users to set
# FFmpeg would study some 40 frames first. The decoder finds all that it needs in the first key frame.
NO_PROBING = {"analyzeduration": "1", "fpsprobesize": "0"}
RTSP = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "probesize": "32"}


def check_address(address: str) -> None:
    if (scheme := address.partition(":")[0].lower()) not in SCHEMES:
        raise UserError(f"{redacted(address)}: an address must begin with {', '.join(f'{s}://' for s in SCHEMES)}")
    if not scheme.startswith("rtsp"):
        udp.host_and_port(address)


def read_stream(address: str) -> Arrivals:
    rtsp = address.lower().startswith("rtsp")
    users = dict(pair.partition(";")[::2] for pair in os.environ.get(USERS_OPTIONS, "").split("|") if pair)
    with contextlib.nullcontext((escaped(address), RTSP)) if rtsp else udp.ffmpeg_input(address) as (name, options):
        try:
            container = av.open(
                name, container_options=NO_PROBING | options | users, timeout=(OPEN_SECONDS, STALL_SECONDS)
            )
        except av.FFmpegError as error:  # whose own text quotes the address whole
            advice = "is the camera on, and are the address, the path and the password right?"
            raise UserError(
                f"cannot open {redacted(address)} ({error.strerror}): {advice if rtsp else 'it is not a video'}"
            ) from None
    if not (videos := [each for each in container.streams.video if each.codec_context]):
        container.close()
        raise UserError(f"{redacted(address)} carries no video that can be read")
    return _arrivals(container, videos[0])


def _arrivals(container: Any, stream: Any) -> Arrivals:
    """Ends when the packets do, or when they no longer give pictures, as after a change of codec."""
    decoder, deadline = StreamDecoder(stream, "SLICE"), time.monotonic() + OPEN_SECONDS
    with container, contextlib.suppress(av.FFmpegError):
        for packet in container.demux():
            if packet.stream_index == stream.index and (pictures := decoder.pictures(packet)):
                for picture in pictures:
                    rate = float(stream.codec_context.framerate or stream.average_rate or 0)
                    yield float((picture.pts or 0) * stream.time_base), rate, functools.partial(decoder.frame, picture)
                deadline = time.monotonic() + OPEN_SECONDS
            elif time.monotonic() > deadline:
                return
