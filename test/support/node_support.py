"""A tracker node with a camera that the test turns by hand."""

import math

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from ros_support import image_message, stamp_ns
from sensor_msgs.msg import Image

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.msg import TargetChoice, Track
from siamfcpp_ros.srv import InitTarget
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((320, 240), length=10_000)
NEVER = 3600  # as a camera_timeout, for tests that stop between frames


def stamp_of(index):
    return 100 * 10**9 + index * 10**9 // 30


def box_of(track):
    return Box(track.x, track.y, track.width, track.height)


def overlap(first, second):
    width = min(first.x + first.width, second.x + second.width) - max(first.x, second.x)
    height = min(first.y + first.height, second.y + second.height) - max(first.y, second.y)
    both = max(width, 0) * max(height, 0)
    return both / (first.width * first.height + second.width * second.height - both)


def has_no_box(track):
    return all(math.isnan(value) for value in (*box_of(track), track.offset_x, track.offset_y, track.azimuth))


class Rig:
    def __init__(self, ros, name="", script=None, remap=None, **parameters):
        """`name` is a namespace within the test's. `script` is the first for scripted_tracker.py."""
        self.ros, self.prefix = ros, f"{ros.namespace}/{name}".rstrip("/")
        self._script = ros.folder / f"script{name}"
        self.script(script or "")
        self.process = ros.start(
            "scripted_tracker" if script else "siamfcpp_ros.nodes.tracker",
            namespace=self.prefix,
            remap=remap,
            environment={"ENGINE_SCRIPT": str(self._script)},
            **{"camera_timeout": NEVER, "history_seconds": 60, **parameters},
        )
        self.tracks = ros.listen(Track, f"{self.prefix}/track")
        self.choices = ros.listen(TargetChoice, f"{self.prefix}/target_choice")
        self._diagnostics = ros.listen(DiagnosticArray, "/diagnostics")
        self.camera = None
        self.index = 0

    def script(self, text):
        self._script.with_suffix(".new").write_text(text)
        self._script.with_suffix(".new").replace(self._script)

    def ready(self):
        self.ros.until(lambda: "ready" in self.process.log)
        return self.connect()

    def connect(self, qos=10, kind=Image, topic="image", message=None):
        """Replaces the camera, and returns when its first frame has been handled."""
        if self.camera is not None:
            self.ros.node.destroy_publisher(self.camera)
        self.camera = self.ros.node.create_publisher(kind, f"{self.prefix}/{topic}", qos)
        offered, readers = self.camera.qos_profile.reliability, self.ros.node.get_subscriptions_info_by_topic
        self.ros.until(lambda: {each.qos_profile.reliability for each in readers(self.camera.topic_name)} == {offered})
        message = message or self.frame(self.index)
        count = len(self.tracks)
        self.ros.until(
            lambda: any(track.header == message.header for track in self.tracks[count:]),
            lambda: self.camera.publish(message),
            period=0.2,
        )
        self.step(message)
        return self

    def frame(self, index, stamp=None):
        return image_message(FOOTAGE.picture(index), stamp_of(index) if stamp is None else stamp)

    def send(self):
        self.index += 1
        self.camera.publish(self.frame(self.index))

    def step(self, message=None):
        """Publishes the next frame, or `message`, and returns its track."""
        if message is None:
            self.index += 1
            message = self.frame(self.index)
        count = len(self.tracks)
        message.header.frame_id = f"camera{count}"  # tells it from frames with the same stamp
        self.camera.publish(message)
        return self.ros.until(lambda: [track for track in self.tracks[count:] if track.header == message.header])[0]

    def request(self, box=None, stamp=0):
        box = Box(*map(float, box or FOOTAGE.box(self.index)))
        return {**box._asdict(), "stamp": Time(sec=stamp // 10**9, nanosec=stamp % 10**9)}

    def choose(self, box=None, stamp=0):
        return self.ros.call(InitTarget, f"{self.prefix}/init_target", **self.request(box, stamp))

    def follows(self, track):
        index = round((stamp_ns(track.header.stamp) - stamp_of(0)) * 30 / 1e9)
        return track.state == Track.TRACKING and overlap(box_of(track), FOOTAGE.box(index)) > 0.4

    def status(self, condition=lambda _: True, each=None):
        """The next diagnostics to meet `condition`, as a dict with `level` and `message`."""

        def found():
            for array in self._diagnostics:
                for status in array.status:
                    values = {pair.key: pair.value for pair in status.values}
                    values |= {"level": status.level, "message": status.message}
                    if status.name == f"{self.prefix}/tracker: tracking" and condition(values):
                        return values

        self._diagnostics.clear()
        return self.ros.until(found, each)
