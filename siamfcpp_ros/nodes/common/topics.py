"""Where a camera's images are, after remapping."""

from rclpy.node import Node

TRANSPORTS = "compressed", "ffmpeg", "foxglove"  # image_transport puts each under the camera's own topic


def image_topic(node: Node) -> str:
    named = node.resolve_topic_name("image")
    camera, _, last = named.rpartition("/")
    return camera if camera and last in TRANSPORTS else named


def compressed_topic(node: Node) -> str:
    """Follows a remapping of `image`, as image_transport does, unless it has one of its own."""
    own = node.resolve_topic_name("image/compressed")
    remapped = own != node.resolve_topic_name("image/compressed", only_expand=True)
    return own if remapped else f"{image_topic(node)}/compressed"
