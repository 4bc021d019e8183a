"""Sends pictures as H.264 over RTP. The ffmpeg program encodes them, so that they can have a low priority."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.health import Throttle

RETRY_SECONDS = 1.0
PACKET_BYTES = 1200  # passes through radios and VPNs whole
NICENESS = 10

Picture = Callable[[tuple[int, int]], np.ndarray]  # draws itself in BGR at the size given


@dataclass(frozen=True)
class RtpStream:
    """As the VideoStream message."""

    host: str
    port: int
    width: int
    height: int
    rate: float
    bit_rate: int

    def command(self, pixel_aspect: float) -> list[str]:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return [
            *shlex.split(
                f"ffmpeg -v error -probesize 32 -f rawvideo -pix_fmt yuv420p -s {self.width}x{self.height}"
                f" -r {self.rate} -i - -vf setsar=r={pixel_aspect:f}:max=1000"
                " -c:v libx264 -threads 1 -preset ultrafast -tune zerolatency"
                # A key frame every second lets a receiver join or recover. The small buffer keeps each frame prompt.
                f" -g {round(self.rate)} -b:v {self.bit_rate} -maxrate {self.bit_rate} -bufsize {self.bit_rate // 4}"
                " -f rtp -payload_type 96 -rtpflags skip_rtcp -flush_packets 1"
            ),
            f"rtp://{host}:{self.port}?pkt_size={PACKET_BYTES}",
        ]


def check_encoder() -> None:
    if shutil.which("ffmpeg") is None:
        raise UserError("video out needs the ffmpeg program: apt install ffmpeg")


class RtpSender:
    """Keeps the stream's rate, on which the bit rate depends, by passing over or repeating pictures.

    A new picture is sent as it comes, and waits only if the stream is a whole frame ahead.
    """

    def __init__(self, stream: RtpStream, first: Picture, pixel_aspect: float) -> None:
        self.stream, self._picture, self._command = stream, first, stream.command(pixel_aspect)
        self._fresh, self._closed = threading.Event(), threading.Event()
        self._fresh.set()
        self._encoder: subprocess.Popen[bytes] | None = None
        threading.Thread(target=self._run, name="video", daemon=True).start()

    def offer(self, picture: Picture) -> None:
        self._picture = picture
        self._fresh.set()

    def close(self) -> None:
        self._closed.set()
        if self._encoder is not None:
            self._encoder.kill()

    def _run(self) -> None:
        throttle = Throttle()
        while not self._closed.is_set():
            with tempfile.TemporaryFile("w+") as errors:
                try:
                    self._encode(errors.fileno())
                except Exception as error:  # as when the radio's interface is not up yet
                    errors.seek(0)
                    if not self._closed.is_set():
                        throttle.warn(
                            "video", f"video out failed, and is tried again: {errors.readline().strip() or error}"
                        )
            self._closed.wait(RETRY_SECONDS)

    def _encode(self, errors: int) -> None:
        # In a session of its own, so that Ctrl-C reaches only the node. It ends when its input does.
        with subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        ) as self._encoder:
            with contextlib.suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._encoder.pid, NICENESS)
            assert self._encoder.stdin is not None
            period, due, drawn = 1 / self.stream.rate, time.monotonic(), None
            while not self._closed.wait(due - period - time.monotonic()):
                self._fresh.wait(due + period - time.monotonic())
                self._fresh.clear()
                if (picture := self._picture) is not drawn:
                    drawn = picture
                    planes = cv2.cvtColor(picture((self.stream.width, self.stream.height)), cv2.COLOR_BGR2YUV_I420)
                self._encoder.stdin.write(planes.data)
                self._encoder.stdin.flush()
                due = max(due + period, time.monotonic() - period)
