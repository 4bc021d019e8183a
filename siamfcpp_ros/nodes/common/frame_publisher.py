"""A camera's topics after remapping, and its frames on them: raw and as JPEG, each only while somebody subscribes."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.jpeg import CompactJpeg
from siamfcpp_ros.live.worker import Worker

TRANSPORTS = "compressed", "ffmpeg", "foxglove"  # image_transport puts each under the camera's own topic


def camera_topics(node: Node) -> tuple[str, str]:
    """Raw and compressed. The second follows a remapping of `image`, as in image_transport, unless it has its own."""
    named, compressed = node.resolve_topic_name("image"), node.resolve_topic_name("image/compressed")
    camera, _, last = named.rpartition("/")
    raw = camera if camera and last in TRANSPORTS else named
    remapped = compressed != node.resolve_topic_name("image/compressed", only_expand=True)
    return raw, compressed if remapped else f"{raw}/compressed"


def image_message(header: Header, picture: np.ndarray) -> Image:
    height, width = picture.shape[:2]
    message = Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width)
    message.data.frombytes(np.ascontiguousarray(picture).data)
    return message


def jpeg_message(header: Header, jpeg: np.ndarray) -> CompressedImage:
    message = CompressedImage(header=header, format="bgr8; jpeg compressed bgr8")
    message.data.frombytes(jpeg.data)
    return message


class FramePublisher:
    def __init__(self, node: Node, raw: str | None, compressed: str, qos: QoSProfile, most_waiting: int) -> None:
        self._raw = node.create_publisher(Image, raw, qos) if raw else None
        self._compressed = node.create_publisher(CompressedImage, compressed, qos)
        self._jpeg, self.worker = CompactJpeg(), Worker("frames", most_waiting)

    @property
    def subscribers(self) -> int:
        return sum(each.get_subscription_count() for each in (self._raw, self._compressed) if each)

    def publish(self, shot: Shot) -> None:
        frame = shot.decode()
        if self._raw and self._raw.get_subscription_count():
            self._raw.publish(image_message(shot.header, frame.bgr()))
        if self._compressed.get_subscription_count():
            self._compressed.publish(jpeg_message(shot.header, self._jpeg.encode(frame)))

    def offer(self, shot: Shot) -> None:
        """Returns at once."""
        if self.subscribers:
            self.worker.offer(lambda: self.publish(shot))
