"""A node that acts on the selected target. Put your controller in `steer` and `hold`."""

import contextlib

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

from siamfcpp_ros.msg import Track

SILENCE = 0.5  # seconds without a message after which the tracker is taken to be gone


class Consumer(Node):
    def __init__(self) -> None:
        super().__init__("consumer")
        self.create_subscription(Track, "track", self.on_track, 1)
        self.watchdog = self.create_timer(SILENCE, lambda: self.hold("the tracker is silent"))

    def on_track(self, track: Track) -> None:
        self.watchdog.reset()
        if track.state == Track.TRACKING:  # in any other state, the box is a guess or NaN
            self.steer(track.target_id, track.offset_x, track.offset_y)
        else:
            self.hold("no target is seen")

    def steer(self, target_id: int, right: float, down: float) -> None:
        """A controller with a memory should clear it when `target_id` changes."""
        print(f"target {target_id} is {right:+.2f} right and {down:+.2f} down", flush=True)

    def hold(self, reason: str) -> None:
        print(f"holding still: {reason}", flush=True)


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Consumer())
