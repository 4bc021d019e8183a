"""How targets are chosen: by the services, and by what viewers and detectors send."""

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
from siamfcpp_ros.live.targets import WITH_BOX, Action, Choice
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.srv import InitTarget, TargetId

DELAY_HELP = "Seconds by which the operator's video is late. Clicks that carry no image's stamp start that far back."
SERVICES = {  # the name, and the answer's words
    Action.START: ("init_target", "starts from"),
    Action.ADD: ("add_target", "is added from"),
    Action.RESUME: ("resume_target", "resumes from"),
    Action.SELECT: ("select_target", "is selected"),
    Action.DROP: ("drop_target", "is dropped"),
}


class RequestServer:
    def __init__(self, node: Node, live: LiveTracking, why_not_ready: Callable[[], str]) -> None:
        self._node, self._why_not_ready = node, why_not_ready
        self.chooser = Chooser(live)
        declare(node, "viewing_delay", 0.0, DELAY_HELP, 0, 60, live=True)
        # The callbacks are coroutines, so frames are received while an answer is awaited.
        options = {"qos_profile": QoSProfile(depth=MOST_WAITING), "callback_group": ReentrantCallbackGroup()}
        for action, (name, _) in SERVICES.items():
            node.create_service(InitTarget if action in WITH_BOX else TargetId, name, self._server(action), **options)
        node.create_service(Trigger, "stop_tracking", self._stop_tracking, **options)

    def choose(self, request: TargetRequest) -> "Future[Choice]":
        """Returns at once, and logs the outcome when it is known."""
        answer: Future[Choice] = Future()
        try:
            if reason := self._why_not_ready():
                raise UserError(reason)
            answer = self.chooser.choose(request)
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

    def _server(self, action: Action) -> Callable[[Any, Any], Any]:
        async def serve(request: Any, response: Any) -> Any:
            if action in WITH_BOX:
                choice = Choice(action, Box(request.x, request.y, request.width, request.height))
                answer = self.choose(TargetRequest(choice, nanoseconds(request.stamp)))
            else:
                answer = self.choose(TargetRequest(Choice(action, target_id=request.target_id)))
            await self._awaitable(answer)
            response.success, response.message = answer.exception() is None, _outcome(answer)
            if response.success and action in WITH_BOX:
                response.target_id = answer.result().target_id
            return response

        return serve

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
    action, box, target_id = answer.result()
    where = f" box {','.join(f'{value:.1f}' for value in box)}" if action in WITH_BOX else ""
    return f"target {target_id} {SERVICES[action][1]}{where}"
