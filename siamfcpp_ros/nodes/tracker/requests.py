"""The services that choose targets. What viewers and detectors send takes the same way."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import rclpy.task
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from siamfcpp_ros.estimate import NO_BOX, Box
from siamfcpp_ros.live.requests import MOST_WAITING, Chooser
from siamfcpp_ros.live.targets import WITH_BOX, Action, Choice
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.srv import InitTarget, TargetId

SERVICES = {  # the type, the name, and the answer's words
    Action.START: (InitTarget, "init_target", "target {id} starts from box {box}"),
    Action.ADD: (InitTarget, "add_target", "target {id} is added from box {box}"),
    Action.RESUME: (InitTarget, "resume_target", "target {id} resumes from box {box}"),
    Action.SELECT: (TargetId, "select_target", "target {id} is selected"),
    Action.DROP: (TargetId, "drop_target", "target {id} is dropped"),
    Action.STOP: (Trigger, "stop_tracking", "idle"),
}


class RequestServer:
    def __init__(self, node: Node, chooser: Chooser) -> None:
        self._node, self._chooser = node, chooser
        # The callbacks are coroutines, so frames are received while an answer is awaited.
        options = {"qos_profile": QoSProfile(depth=MOST_WAITING), "callback_group": ReentrantCallbackGroup()}
        for action, (kind, name, _) in SERVICES.items():
            node.create_service(kind, name, self._server(action), **options)

    def choose(self, choice: Choice, stamp_ns: int = 0, delay: float = 0) -> rclpy.task.Future:
        """As `Chooser.choose`, but logged, and with the outcome that `_conclude` gives."""
        executor, answer = self._node.executor, self._chooser.choose(choice, stamp_ns, delay)
        outcome = rclpy.task.Future(executor=executor)
        # rclpy takes a millisecond to log, so that is left to its own thread.
        answer.add_done_callback(functools.partial(executor.create_task, self._conclude, outcome))
        return outcome

    def _conclude(self, outcome: rclpy.task.Future, answer: "Future[Choice]") -> None:
        """The outcome is whether it succeeded, the message, and the target's id."""
        if error := answer.exception():
            self._node.get_logger().warning(f"refused a target: {error}")
            outcome.set_result((False, str(error), 0))
        else:
            action, box, target_id = answer.result()
            message = SERVICES[action][2].format(id=target_id, box=",".join(f"{value:.1f}" for value in box))
            self._node.get_logger().info(message)
            outcome.set_result((True, message, target_id))
        self._node.executor.wake()  # or it may sleep on before it returns to the callback that awaits this

    def _server(self, action: Action) -> Callable[[Any, Any], Any]:
        async def serve(request: Any, response: Any) -> Any:
            if action in WITH_BOX:
                box = Box(request.x, request.y, request.width, request.height)
                outcome = self.choose(Choice(action, box), nanoseconds(request.stamp))
                response.success, response.message, response.target_id = await outcome
            else:
                outcome = self.choose(Choice(action, NO_BOX, getattr(request, "target_id", 0)))
                response.success, response.message, _ = await outcome
            return response

        return serve
