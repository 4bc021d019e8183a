"""A real RTSP server and real senders, all on loopback. Each frame shows its own number as a row of bits."""

import shutil
import signal
import socket
import subprocess
import threading
import time

import numpy as np
import pytest

from siamfcpp_ros.sources.addresses import escaped

DEADLINE = 90
BITS = 16
USER, PASSWORD = "pilot", "s3c@r3t#word"
SERVER = """
logLevel: info
rtspAddress: 127.0.0.1:{port}
rtspTransports: [{transports}]
rtpAddress: 127.0.0.1:{rtp}
rtcpAddress: 127.0.0.1:{rtcp}
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
- {{user: {user}, pass: "{password}", permissions: [{{action: read}}, {{action: publish}}]}}
paths:
  all_others:
"""
ENCODERS = {
    "h264": ["-c:v", "libx264", "-x264-params", "repeat-headers=1"],
    "h265": ["-c:v", "libx265", "-x265-params", "repeat-headers=1:log-level=none:pools=none"],
}


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


def until(condition):
    end = time.monotonic() + DEADLINE
    while not (result := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.01)
    return result


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def numbered(picture, number):
    picture = picture.copy()
    picture[-8:, : 8 * BITS] = np.repeat(255 * (number >> np.arange(BITS) & 1), 8)[:, None]
    return picture


def number_of(picture):
    return int((picture[-4, 4 : 8 * BITS : 8, 1] > 127) @ (1 << np.arange(BITS)))


class RtspServer:
    def __init__(self, folder, transports="tcp"):
        self._folder, self.port = folder, free_port()
        self.address = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{self.port}/camera"
        rtp = free_port(socket.SOCK_DGRAM) // 2 * 2
        ports = {"port": self.port, "rtp": rtp, "rtcp": rtp + 1}
        (folder / "mediamtx.yml").write_text(
            SERVER.format(transports=transports, user=USER, password=PASSWORD, **ports)
        )
        self.start()

    def start(self):
        log = self._folder / "mediamtx.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=self._folder, stdout=output)
        until(lambda: "[RTSP]" in log.read_text())

    def close(self):
        self.process.kill()
        self.process.wait()


class Sender:
    """Encodes numbered pictures in real time. `sent[n]` is when picture n went to the encoder."""

    def __init__(self, address, container, codec="h264", picture=None, fps=30, transport="tcp"):
        self._picture = picture or (lambda _: np.full((96, 160, 3), 90, np.uint8))
        height, width = self._picture(0).shape[:2]
        command = f"ffmpeg -v quiet -probesize 32 -f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {fps} -i -".split()
        command += [
            *ENCODERS[codec],
            *["-threads", "1", "-preset", "ultrafast", "-tune", "zerolatency", "-pix_fmt", "yuv420p", "-g", "10"],
        ]
        command += ["-rtsp_transport", transport] if container == "rtsp" else []
        command += ["-flush_packets", "1", "-f", container, escaped(address)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)
        self.sent, self._fps = [], fps
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def _send(self):
        began = time.monotonic()
        while True:
            picture = numbered(self._picture(len(self.sent)), len(self.sent))
            time.sleep(max(began + len(self.sent) / self._fps - time.monotonic(), 0))
            self.sent.append(time.monotonic())
            try:
                self.process.stdin.write(picture.data)
            except BrokenPipeError:
                return

    def close(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
        self._thread.join()
        self.process.stdin.close()


@pytest.fixture
def started():
    """`started(thing)` gives the thing back, and closes it when the test ends."""
    things = []
    yield lambda thing: things.append(thing) or thing
    for thing in reversed(things):
        thing.close()
