"""Passes a ground station's commands to the tracker's services."""

import math
import time
from contextlib import AbstractContextManager
from typing import Any

from rclpy.client import Client
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.mavlink.camera import Answer
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.messages import nanoseconds, time_message
from siamfcpp_ros.srv import InitTarget


class TrackerClient:
    def __init__(self, node: Node, viewing_delay: float, lock: AbstractContextManager[Any]) -> None:
        """`lock` is held while an answer is given."""
        self._viewing_delay, self._lock = viewing_delay, lock
        self._newest = 0, 0.0  # a frame's stamp, and when it reached the tracker on this machine's clock
        self._init_target = node.create_client(InitTarget, "init_target")
        self._stop_tracking = node.create_client(Trigger, "stop_tracking")
        self._record = node.create_client(SetBool, "record")

    def see(self, track: Track) -> None:
        if math.isfinite(track.latency):
            self._newest = nanoseconds(track.header.stamp), time.monotonic() - track.latency

    def can_record(self) -> bool:
        return bool(self._record.service_is_ready())

    def choose(self, box: Box, answer: Answer) -> bool:
        request = InitTarget.Request(**{name: float(value) for name, value in box._asdict().items()})
        if self._viewing_delay:
            # Counted from a frame's arrival, as the tracker counts it for clicks, so the camera's clock may be any.
            stamp_ns, arrived = self._newest
            if not stamp_ns:
                answer(False, "viewing_delay needs stamped images")
                return True
            seen = stamp_ns + round((time.monotonic() - self._viewing_delay - arrived) * 1e9)
            request.stamp = time_message(max(seen, 1))  # 0 would mean the newest
        return self._call(self._init_target, request, answer)

    def stop(self, answer: Answer) -> bool:
        return self._call(self._stop_tracking, Trigger.Request(), answer)

    def record(self, on: bool, answer: Answer) -> bool:
        return self._call(self._record, SetBool.Request(data=on), answer)

    def _call(self, client: Client, request: Any, answer: Answer) -> bool:
        def done(future: Any) -> None:
            with self._lock:
                answer(future.result().success, future.result().message)

        if not client.service_is_ready():
            return False
        client.call_async(request).add_done_callback(done)
        return True
