"""How late a live source hands on its frames: python -m benchmarks.streams

ffmpeg encodes numbered frames at 30 Hz and sends them on loopback, for RTSP through mediamtx. The delay runs from a
frame going into the encoder to its coming out of the source. Half way, the reader is held up for a second.
Every tenth frame is a key frame.
"""

import contextlib
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

import click
import numpy as np

from siamfcpp_ros.imaging.buffers import keep_image_buffers
from siamfcpp_ros.sources.live import LiveSource
from siamfcpp_ros.synthetic import Footage

sys.path.append(str(Path(__file__).parents[1] / "test/support"))
from stream_support import RtspServer, Sender, free_port, number_of, until


def row(label, name, sender, frames):
    numbers, delays, stamp_errors, stop = [], [], [], threading.Event()

    def deliver(moment, frame):
        numbers.append(number_of(frame.bgr()))
        sent = sender.sent[numbers[-1]]
        delays.append(1000 * (time.monotonic() - sent))
        stamp_errors.append(1000 * (moment - sent))
        if len(delays) == frames // 2:
            time.sleep(1)
        if len(delays) == frames:
            stop.set()

    with contextlib.closing(sender):
        until(lambda: len(sender.sent) > 35)
        joined = len(sender.sent)
        LiveSource(name).run(deliver, stop)
    figures = (
        numbers[0] - joined,
        *np.percentile(delays, (50, 99)),
        delays[frames // 2],
        np.std(delays),
        np.std(stamp_errors),
    )
    print(f"| {label} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--frames", default=240, help="For each row.")
@click.option("--height", default=720)
def main(frames, height):
    keep_image_buffers()  # as the node and the commands do
    footage = Footage((height * 16 // 9, height), length=30)
    pictures = [footage.picture(index) for index in range(footage.length)]
    options = {"picture": lambda number: pictures[abs(number % 58 - 29)]}
    print("| | frames missed on joining | delay p50, ms | p99 | after the hold-up | jitter of arrivals | of stamps |")
    print("|---|---|---|---|---|---|---|")
    # The source reads by TCP. The sender does not, as ffmpeg then often waits 40 ms for an acknowledgement.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(RtspServer(Path(folder), "tcp, udp")) as server:
        row("RTSP", server.address, Sender(server.address, "rtsp", transport="udp", **options), frames)
    for label, scheme, container in ("RTP over UDP", "rtp", "rtp"), ("MPEG-TS over UDP", "udp", "mpegts"):
        place = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
        row(label, f"udp://{place}", Sender(f"{scheme}://{place}?localaddr=127.0.0.1", container, **options), frames)


if __name__ == "__main__":
    main()
