"""The tracker node under a 720p, 30 Hz camera in another process: python -m benchmarks.node [--help]

Latency is Track.latency, from the image's arrival in the node. The round trip adds DDS both ways and this process.
It times `update` alone, and then the node as it is and under each load: requests, JPEG copies, viewers and video out.
"""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import click
import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, PointCloud2

from siamfcpp_ros import Tracker
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.dds import PROFILE_VARIABLES, confine_to_this_machine, use_shared_memory
from siamfcpp_ros.nodes.common.messages import nanoseconds, time_message
from siamfcpp_ros.srv import InitTarget
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((1280, 720), length=60)
PERIOD = 1 / 30
VIEWED = {
    "overlays": {"track/image": Image, "track/image/compressed": CompressedImage, "track/picture": PointCloud2},
    "copies": {"track/frames/compressed": CompressedImage},
}


def paced_frames(count):
    """Indices that run to and fro, so that the target never jumps."""
    indices = itertools.cycle([*range(1, FOOTAGE.length), *range(FOOTAGE.length - 2, -1, -1)])
    due = time.monotonic()
    for index in itertools.islice(indices, count):
        due = max(due + PERIOD, time.monotonic())
        time.sleep(max(due - time.monotonic(), 0))
        yield index


def update_alone(model, pictures, count):
    tracker, times = Tracker(model, "onnxruntime"), []
    tracker.init(pictures[0], FOOTAGE.box(0), 0.0)
    for number, index in enumerate(paced_frames(count), 1):
        began = time.perf_counter()
        tracker.update(pictures[index], number * PERIOD)
        times.append(time.perf_counter() - began)
    return times


@contextlib.contextmanager
def process(*arguments):
    child = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, text=True)
    try:
        yield child
    finally:
        child.send_signal(signal.SIGCONT)
        child.terminate()
        child.wait()


@contextlib.contextmanager
def tracker_node(model, **parameters):
    """Gives the process, and the seconds until it was ready."""
    parameters |= {"model": model, "engine": "onnxruntime"}
    options = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    began = time.monotonic()
    with process("-m", "siamfcpp_ros.nodes.tracker", "--ros-args", *options) as child:
        if not any("ready" in line for line in child.stderr):
            raise click.ClickException("the tracker node did not start")
        threading.Thread(target=child.stderr.read, daemon=True).start()
        yield child, time.monotonic() - began


class Camera:
    def __init__(self, pictures, reliability):
        self._node = rclpy.create_node("benchmark")
        self._images = [Image(width=1280, height=720, step=3840, encoding="bgr8") for _ in pictures]
        for image, picture in zip(self._images, pictures, strict=True):
            image.data.frombytes(picture.tobytes())
        self._publisher = self._node.create_publisher(Image, "image", QoSProfile(depth=2, reliability=reliability))
        self._client = self._node.create_client(InitTarget, "init_target")
        self._tracks = []
        self._node.create_subscription(Track, "track", lambda track: self._tracks.append((time.time_ns(), track)), 100)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._thread = threading.Thread(target=self._executor.spin)
        self._thread.start()

    def close(self):
        self._executor.shutdown()
        self._thread.join()

    def wait_for_subscribers(self, topics):
        while not all(map(self._node.count_subscribers, topics)):
            time.sleep(0.1)

    def start_target(self):
        self._tracks.clear()
        while sum(track.updated for _, track in self._tracks) < 10:
            self._send(0)
            time.sleep(PERIOD)
        self._client.wait_for_service()
        answer = self._client.call(InitTarget.Request(**FOOTAGE.box(0)._asdict()))
        assert answer.success, answer.message

    def run(self, count, requests=0):
        """Latencies and round trips of the frames that were handled. `requests` are sent at once, every second."""
        self.start_target()
        self._tracks.clear()
        sent = set()
        for number, index in enumerate(paced_frames(count)):
            sent.add(self._send(index))
            for _ in range(0 if number % 30 else requests):
                self._client.call_async(InitTarget.Request(**FOOTAGE.box(index)._asdict()))
        time.sleep(0.4)
        tracks = [(heard, track) for heard, track in self._tracks if nanoseconds(track.header.stamp) in sent]
        trips = [(heard - nanoseconds(track.header.stamp)) / 1e9 for heard, track in tracks]
        return [track.latency for _, track in tracks], trips

    def _send(self, index):
        self._images[index].header.stamp = time_message(stamp_ns := time.time_ns())
        self._publisher.publish(self._images[index])
        return stamp_ns


def view(topics):
    rclpy.init()
    node = rclpy.create_node("viewer")
    for topic, kind in topics.items():
        node.create_subscription(kind, topic, lambda _: None, 1, raw=True)
    with contextlib.suppress(ExternalShutdownException):
        rclpy.spin(node)


def percentiles(seconds):
    return " | ".join(f"{value:.2f}" for value in np.percentile(seconds, (50, 99)) * 1000) if seconds else "- | -"


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="default")
@click.option("--frames", default=600, help="For each row.")
@click.option("--best-effort", is_flag=True, help="The camera's reliability.")
@click.option("--stock-dds", is_flag=True, help="The camera goes without the shared-memory profile.")
@click.option("--viewer", hidden=True)
def main(model, frames, best_effort, stock_dds, viewer):
    if viewer:
        return view(VIEWED[viewer])
    confine_to_this_machine()
    if not stock_dds:
        use_shared_memory()
    rclpy.init()
    pictures = [FOOTAGE.picture(index) for index in range(FOOTAGE.length)]
    camera = Camera(pictures, ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE)
    os.environ.pop(PROFILE_VARIABLES[0], None)

    def row(name, node, requests=0):
        used = processor_seconds(node.pid)
        latencies, trips = camera.run(frames, requests)
        used = (processor_seconds(node.pid) - used) / frames * 1000
        print(f"| {name} | {percentiles(latencies)} | {percentiles(trips)} | {frames - len(trips)} | {used:.1f} |")

    print(f"| ms, over {frames} frames | p50 | p99 | round trip p50 | p99 | frames lost | CPU a frame |")
    print("|---|---|---|---|---|---|---|")
    print(f"| `update` alone | {percentiles(update_alone(model, pictures, frames))} | | | | |")
    with contextlib.closing(camera):
        with tracker_node(model) as (node, start):
            row("the node", node)
            row("10 requests at once, every second", node, requests=10)
            with process("-m", "benchmarks.node", "--viewer", "copies"):
                camera.wait_for_subscribers(VIEWED["copies"])
                row("JPEG copies for a compact recording", node)
            with process("-m", "benchmarks.node", "--viewer", "overlays") as watcher:
                camera.wait_for_subscribers(VIEWED["overlays"])
                row("overlays and RViz picture subscribed", node)
                watcher.send_signal(signal.SIGSTOP)
                row("that subscriber frozen", node)
            used = processor_seconds(node.pid)
            time.sleep(5)
            idle = (processor_seconds(node.pid) - used) / 5
        if shutil.which("ffmpeg"):
            with socket.socket(type=socket.SOCK_DGRAM) as station:
                station.bind(("127.0.0.1", 0))
                address = f"udp://127.0.0.1:{station.getsockname()[1]}"
                with tracker_node(model, **{"video.address": address}) as (node, _):
                    row("video out", node)
        with tracker_node(model, history_seconds=0) as (node, _):
            camera.run(100)
            memory, maps = peak_megabytes(node.pid), Path(f"/proc/{node.pid}/maps").read_text()
    print(f"\nStart to ready: {start:.2f} s. With no frames: {idle:.1%} of a core.")
    print(f"Peak memory without history: {memory:.0f} MB, {'with' if 'libtorch' in maps else 'without'} torch.")


if __name__ == "__main__":
    main()
