"""Real nodes in processes of their own, and a node in the test's process to talk to them.

Use the fixture with `from ros_support import ros  # noqa: F401`.
"""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image

import siamfcpp_ros.msg  # noqa: F401  (builds the messages here, where no test's deadline is running)

ROOT = Path(__file__).resolve().parents[2]
DEADLINE = 90
_numbers = itertools.count()


class Process:
    def __init__(self, command, log, environment):
        self._log = log
        with log.open("w") as output:
            self.popen = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=environment)
        self.stopped = False

    @property
    def log(self):
        return self._log.read_text()

    def stop(self, how=signal.SIGINT):
        """Returns the exit status."""
        self.stopped = True
        self.popen.send_signal(how)
        try:
            return self.popen.wait(30)
        finally:
            self.popen.kill()


class Ros:
    """Relative names are in a namespace of its own, which the processes that it starts share."""

    def __init__(self, folder):
        self.folder = folder
        self.namespace = f"/test_{os.getpid()}_{next(_numbers)}"
        self.context = rclpy.Context()
        rclpy.init(context=self.context)
        self.node = rclpy.create_node("test", namespace=self.namespace, context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.processes = []
        self._clients = {}

    def start(self, module, *arguments, namespace=None, remap=None, environment=None, **parameters):
        """Runs `python -m module`, which may be in test/."""
        command = [sys.executable, "-m", module, *map(str, arguments), "--ros-args"]
        for name, value in {"__ns": namespace or self.namespace, **(remap or {})}.items():
            command += ["-r", f"{name}:={value}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        paths = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "test/support"), os.environ.get("PYTHONPATH")]))
        variables = {**os.environ, "PYTHONPATH": paths, "ROS_LOG_DIR": str(self.folder), **(environment or {})}
        self.processes.append(Process(command, self.folder / f"process{len(self.processes)}.log", variables))
        return self.processes[-1]

    def listen(self, kind, topic, qos=100, **options):
        """A list that grows while the test spins."""
        messages = []
        self.node.create_subscription(kind, topic, messages.append, qos, **options)
        return messages

    def until(self, condition, each=None, period=0.05):
        """Spins until `condition()` is true, and returns it. Calls `each()` every `period` seconds meanwhile."""
        end, due = time.monotonic() + DEADLINE, 0
        while not (result := condition()):
            died = any(not process.stopped and process.popen.poll() for process in self.processes)
            if died or time.monotonic() > end:
                logs = "\n".join(process.log[-4000:] for process in self.processes)
                pytest.fail(f"{'a process died' if died else 'the condition never held'}\n{logs}")
            if time.monotonic() >= due:
                due = time.monotonic() + period
                if each:
                    each()
            self.executor.spin_once(timeout_sec=max(due - time.monotonic(), 0))
        return result

    def spin(self, seconds, each=None, period=0.05):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() >= end, each, period)

    def client(self, kind, service):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service, qos_profile=QoSProfile(depth=100))
        self.until(self._clients[service].service_is_ready)
        return self._clients[service]

    def call(self, kind, service, each=None, **fields):
        future = self.client(kind, service).call_async(kind.Request(**fields))
        self.until(future.done, each)
        return future.result()

    def set_parameter(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def close(self):
        for process in self.processes:
            if process.popen.poll() is None:
                process.stop()
        self.executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self.context)


@pytest.fixture
def ros(tmp_path):
    session = Ros(tmp_path)
    yield session
    session.close()


def image_message(pixels, stamp_ns=0, encoding="bgr8", frame_id="camera"):
    message = Image(height=pixels.shape[0], width=pixels.shape[1], step=pixels.strides[0], encoding=encoding)
    message.header.frame_id = frame_id
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
    message.data.frombytes(pixels.tobytes())
    return message


def stamp_ns(stamp):
    return stamp.sec * 10**9 + stamp.nanosec
