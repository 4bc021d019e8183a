"""Sends the overlay as H.264 over RTP. The ffmpeg program encodes it, so that it can have a low priority."""

import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import annotated
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.sources.udp import host_and_port

RETRY_SECONDS = 1.0
PACKET_BYTES = 1200  # passes through radios and VPNs whole
COMMAND = (
    "nice -n 10 ffmpeg -v error -probesize 32 -f rawvideo -pix_fmt yuv420p -s {width}x{height} -r {rate} -i -"
    " -vf setsar=r={aspect:f}:max=1000 -c:v libx264 -threads 1 -preset ultrafast -tune zerolatency"
    # A key frame every second lets a receiver join or recover. The small buffer keeps each frame prompt.
    " -g {rate:.0f} -b:v {bit_rate} -maxrate {bit_rate} -bufsize {buffer}"
    " -f rtp -payload_type 96 -rtpflags skip_rtcp -flush_packets 1"
)


class RtpSender:
    """Keeps the stream's rate, on which the bit rate depends, by passing over or repeating pictures.

    A new picture is sent as it comes, and waits only if the stream is a whole frame ahead.
    """

    def __init__(self, address: str, width: int, rate: float, bit_rate: int, announce: Callable[[dict], None]) -> None:
        """`announce` is given the fields of the VideoStream message whenever they change."""
        host, port = host_and_port(address)
        if host in ("", "0.0.0.0"):
            raise UserError("video.address must name the ground station: udp://HOST:PORT")
        if shutil.which("ffmpeg") is None:
            raise UserError("video out needs the ffmpeg program: apt install ffmpeg")
        self._url = f"rtp://{f'[{host}]' if ':' in host else host}:{port}?pkt_size={PACKET_BYTES}"
        self._stream: dict = {"host": host, "port": port, "rate": rate, "bit_rate": bit_rate}
        self._width, self._announce = width, announce
        self._fresh, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._run, name="video", daemon=True).start()

    def offer(self, frame: Frame, estimate: Estimate) -> None:
        self._offered = frame, estimate
        self._fresh.set()

    def close(self) -> None:
        self._closed.set()
        self._fresh.set()

    def _run(self) -> None:
        self._fresh.wait()
        while not self._closed.is_set():
            with tempfile.TemporaryFile("w+") as errors:
                try:
                    self._encode(errors.fileno())
                except Exception as error:  # as when the radio's interface is not up yet
                    errors.seek(0)
                    warn(f"video out failed, and is tried again: {errors.readline().strip() or error}", "video")
                    self._closed.wait(RETRY_SECONDS)

    def _encode(self, errors: int) -> None:
        """Until the frames change their size."""
        first, stream = self._offered[0], self._stream
        scale = min(self._width / first.width, 1)
        width, height = (max(round(side * scale / 2), 1) * 2 for side in (first.width, first.height))  # even, for 4:2:0
        if (stream := stream | {"width": width, "height": height}) != self._stream:
            self._stream = stream
            self._announce(stream)
        command = COMMAND.format(**stream, aspect=first.pixel_aspect, buffer=stream["bit_rate"] // 4).split()
        command.append(self._url)
        # In a session of its own, so that Ctrl-C reaches only the node. It ends when its input does.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
        ) as encoder:
            assert encoder.stdin is not None
            period, due, drawn = 1 / stream["rate"], time.monotonic(), None
            while not self._closed.wait(due - period - time.monotonic()):
                self._fresh.wait(due + period - time.monotonic())
                self._fresh.clear()
                if (offered := self._offered) is not drawn:
                    drawn, frame = offered, offered[0]
                    if (frame.width, frame.height) != (first.width, first.height):
                        return
                    planes = cv2.cvtColor(annotated(*offered, (width, height)), cv2.COLOR_BGR2YUV_I420)
                encoder.stdin.write(planes.data)
                encoder.stdin.flush()
                due = max(due + period, time.monotonic() - period)
