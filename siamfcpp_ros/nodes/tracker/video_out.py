"""The overlay as a video stream for a ground station, and its announcement."""

import dataclasses

from rclpy.node import Node

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.rtp import RtpSender, RtpStream, check_encoder
from siamfcpp_ros.msg import VideoStream
from siamfcpp_ros.nodes.common.messages import LATCHED
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.tracker.overlays import TrackedFrame
from siamfcpp_ros.sources.udp import host_and_port


class VideoOut:
    def __init__(self, node: Node) -> None:
        address = declare(node, "video.address", "", "udp://HOST:PORT to send the overlay to as H.264. Empty is off.")
        self._width = declare(node, "video.width", 1280, "A wider picture is reduced to this.", 64, 4096)
        self._rate = declare(node, "video.rate", 30.0, "Frames a second of the stream.", 1, 120)
        self._bit_rate = declare(node, "video.bit_rate", 2_000_000, "Bits a second of the stream.", 50_000, 10**8)
        self._node, self._destination = node, host_and_port(address) if address else None
        self._sender: RtpSender | None = None
        self._frame_size = 0, 0
        if self._destination is not None:
            if self._destination[0] in ("", "0.0.0.0"):
                raise UserError("video.address must name the ground station: udp://HOST:PORT")
            check_encoder()
            self._announcements = node.create_publisher(VideoStream, "track/video", LATCHED)

    def offer(self, tracked: TrackedFrame) -> None:
        if self._destination is None:
            return
        size = tracked.frame.width, tracked.frame.height
        if self._sender is not None and size == self._frame_size:
            self._sender.offer(tracked.drawn)
            return
        self.close()
        scale = min(self._width / size[0], 1)
        width, height = (max(round(side * scale / 2), 1) * 2 for side in size)  # 4:2:0 has even sides
        stream = RtpStream(*self._destination, width, height, self._rate, self._bit_rate)
        self._sender, self._frame_size = RtpSender(stream, tracked.drawn, tracked.frame.pixel_aspect), size
        self._announcements.publish(VideoStream(**dataclasses.asdict(stream)))
        self._node.get_logger().info(f"sending {width}x{height} video to {stream.host}:{stream.port}")

    def close(self) -> None:
        if self._sender is not None:
            self._sender.close()
