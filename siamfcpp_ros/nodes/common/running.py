"""Runs a node until it ends or is told to."""

import contextlib
import ctypes
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer

from siamfcpp_ros.errors import UserError, needed_for
from siamfcpp_ros.imaging.buffers import keep_image_buffers
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.overrides import refuse_unknown
from siamfcpp_ros.sources.addresses import redacted

PR_SET_PDEATHSIG = 1  # from prctl.h
SIGNAL_PERIOD = 0.1
# The launch file starts a node again after a crash, but not after a refusal, which would only repeat.
REFUSED, CRASHED = 1, os.EX_SOFTWARE


def run(make_node: Callable[[], Node], publishes_images: bool = False) -> None:
    """A node ends by raising SystemExit or UserError, in a callback or a thread. `destroy_node` is always called."""
    _end_with_launch()
    keep_image_buffers()
    if publishes_images:  # or one would fill the segment that all the node's other messages go through
        use_shared_memory()
    try:
        # rclpy's own handlers shut the context down under threads that are still publishing.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        sys.exit(f"Error: ROS cannot start with these arguments: {redacted(str(error))}")
    endings, handler = _endings(), _ToRosLog()
    library_log = logging.getLogger("siamfcpp_ros")
    library_log.addHandler(handler)
    library_log.setLevel(logging.INFO)
    library_log.propagate = False
    node, status = None, 0
    try:
        with needed_for("this node"):
            node = make_node()
            handler.logger = node.get_logger()
            refuse_unknown(node)
            _spin(node, endings)
    except UserError as error:
        handler.logger.fatal(redacted(str(error)))
        status = REFUSED
    except Exception:
        handler.logger.fatal(redacted(traceback.format_exc()))
        status = REFUSED if node is None else CRASHED
    except SystemExit:
        pass
    finally:
        if node is not None:
            node.destroy_node()
        # From Kilted on, this also calls destroy_node on a node whose constructor failed, and which lacks its parts.
        with contextlib.suppress(AttributeError):
            rclpy.try_shutdown()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C may come twice: from the terminal, and from the launch
    if any(thread.daemon for thread in threading.enumerate()):
        # An engine build cannot be interrupted, and aborts the process if Python is torn down around it.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def steady_timer(node: Node, period: float, callback: Callable[[], object]) -> Timer:
    """Not on ROS time, which may be paused."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def _spin(node: Node, endings: list[BaseException]) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    steady_timer(node, SIGNAL_PERIOD, lambda: None)  # Python handles no signal while its main thread waits inside ROS
    while not endings:
        try:
            executor.spin_once()
        except rclpy_implementation.RCLError as error:  # a client that died, or a transition that is not allowed
            node.get_logger().error(f"a request failed: {error}", throttle_duration_sec=1.0)
    raise endings[0]


def _endings() -> list[BaseException]:
    """Grows on SIGINT, SIGTERM or SIGHUP, and when an error ends another thread."""
    endings: list[BaseException] = []
    threading.excepthook = lambda ended: endings.append(ended.exc_value or ended.exc_type())
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        # A dropped SSH link must not leave the gimbal turning, nor end a node under nohup.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: endings.append(SystemExit()))
    return endings


def _end_with_launch() -> None:
    """`ros2 launch` leaves its nodes running when it is killed, and an orphaned follower would go on steering."""
    if launch := os.environ.pop("SIAMFCPP_LAUNCH_PID", ""):
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if not Path("/proc", launch).exists():  # it ended while this process was starting
            sys.exit()


class _ToRosLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.logger = get_logger("siamfcpp_ros")

    def emit(self, record: logging.LogRecord) -> None:
        text = redacted(self.format(record))
        if record.levelno >= logging.WARNING:  # rclpy ties a severity to the line that logs
            self.logger.warning(text)
        else:
            self.logger.info(text)
