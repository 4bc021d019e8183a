"""A ground station in one window: it shows the tracker's overlay, and sends back clicks and drags."""

from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.live.targets import WITH_BOX, Choice
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.running import run, steady_timer
from siamfcpp_ros.nodes.tracker.overlays import COMPRESSED_OVERLAY
from siamfcpp_ros.nodes.tracker.requests import SERVICES
from siamfcpp_ros.operating.window import HINT, POLL_SECONDS, Window
from siamfcpp_ros.tracking.encodings import decode_compressed


class WindowNode(Node):
    def __init__(self) -> None:
        super().__init__("tracker_window")
        self._window = Window("siamfcpp", f"Waiting for {self.resolve_topic_name(COMPRESSED_OVERLAY)}")
        self._window.show(np.zeros((360, 640, 3), np.uint8))
        self._arrived: CompressedImage | None = None
        self._shown: tuple[Any, int, int] | None = None  # the picture's stamp, width and height
        self._camera_size: tuple[int, int] | None = None
        self._callers = {action: self.create_client(kind, name) for action, (kind, name, _) in SERVICES.items()}
        self.create_subscription(CompressedImage, COMPRESSED_OVERLAY, lambda new: setattr(self, "_arrived", new), 1)
        self.create_subscription(Track, "track", self._on_track, 1)
        steady_timer(self, POLL_SECONDS, self._refresh)

    def destroy_node(self) -> None:
        self._window.close()
        super().destroy_node()

    def _on_track(self, track: Track) -> None:
        if track.image_width:
            self._camera_size = track.image_width, track.image_height

    def _refresh(self) -> None:
        # The mouse comes first: what it did was done on the picture that is still up.
        choice = self._window.choice()
        if self._window.closed:
            raise SystemExit
        if choice:
            self._send(choice)
        if self._arrived and self._camera_size:
            self._show(self._arrived)
            self._arrived = None

    def _show(self, picture: CompressedImage) -> None:
        try:
            frame = decode_compressed(picture.data)
        except UserError as error:
            return warn(f"skipped a picture: {error}", "picture")
        if self._shown is None:
            self._window.message = HINT
        self._window.show(frame)
        self._shown = picture.header.stamp, frame.width, frame.height

    def _send(self, choice: Choice) -> None:
        client = self._callers[choice.action]
        request = client.srv_type.Request()
        if choice.action in WITH_BOX:
            if not (self._shown and self._camera_size):
                return
            request.stamp, *size = self._shown
            box = np.tile(np.divide(self._camera_size, size), 2) * choice.box
            request.x, request.y, request.width, request.height = box.tolist()
        if not client.service_is_ready():
            return self._answered(False, f"nothing serves {self.resolve_service_name(client.srv_name)}")
        answer = client.call_async(request)
        answer.add_done_callback(lambda _: self._answered(answer.result().success, answer.result().message))

    def _answered(self, success: bool, reason: str) -> None:
        self._window.message = HINT if success else f"Refused: {reason}"
        if not success:
            self.get_logger().warning(reason)


if __name__ == "__main__":
    run(WindowNode)
