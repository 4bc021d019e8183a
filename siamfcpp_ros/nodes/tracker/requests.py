"""How a target is chosen: `init_target`, `stop_tracking`, and what viewers and detectors send."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import rclpy.task
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.requests import MOST_WAITING, Chooser, TargetRequest
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.srv import InitTarget

DELAY_HELP = "Seconds by which the operator's video is late. Clicks that carry no image's stamp start that far back."


class RequestServer:
    def __init__(self, node: Node, live: LiveTracking, hindrance: Callable[[], str]) -> None:
        """`hindrance` says why no target can be taken now, if none can."""
        self._node, self._hindrance = node, hindrance
        self.chooser = Chooser(live)
        declare(node, "viewing_delay", 0.0, DELAY_HELP, 0, 60, live=True)
        # The callbacks are coroutines, so frames are received while an answer is awaited.
        options = {"qos_profile": QoSProfile(depth=MOST_WAITING), "callback_group": ReentrantCallbackGroup()}
        node.create_service(InitTarget, "init_target", self._init_target, **options)
        node.create_service(Trigger, "stop_tracking", self._stop_tracking, **options)

    def choose(self, request: TargetRequest) -> "Future[tuple[int, Box]]":
        """Returns at once, and logs the outcome when it is known."""
        answer: Future[tuple[int, Box]] = Future()
        try:
            if hindrance := self._hindrance():
                raise UserError(hindrance)
            answer = self.chooser.start(request)
        except UserError as error:
            answer.set_exception(error)
        # rclpy takes a millisecond to log, which the tracking thread cannot spare.
        answer.add_done_callback(functools.partial(self._node.executor.create_task, self._log))
        return answer

    def _log(self, answer: Future) -> None:
        if answer.exception() is None:
            self._node.get_logger().info(_outcome(answer))
        else:
            self._node.get_logger().warning(f"refused a target: {_outcome(answer)}")

    async def _init_target(self, request: Any, response: Any) -> Any:
        box = Box(request.x, request.y, request.width, request.height)
        answer = self.choose(TargetRequest(box, nanoseconds(request.stamp)))
        await self._awaitable(answer)
        response.success, response.message = answer.exception() is None, _outcome(answer)
        response.target_id = answer.result()[0] if response.success else 0
        return response

    async def _stop_tracking(self, _request: Any, response: Any) -> Any:
        await self._awaitable(self.chooser.stop())
        response.success, response.message = True, "idle"
        return response

    def _awaitable(self, answer: Future) -> rclpy.task.Future:
        executor = self._node.executor
        done = rclpy.task.Future(executor=executor)

        def finish(_answer: Future) -> None:
            done.set_result(None)
            executor.wake()

        answer.add_done_callback(finish)
        return done


def _outcome(answer: Future) -> str:
    if (error := answer.exception()) is not None:
        return str(error)
    target_id, box = answer.result()
    return f"target {target_id} starts from box {','.join(f'{value:.1f}' for value in box)}"
