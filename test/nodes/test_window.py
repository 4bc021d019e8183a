"""The window, on a virtual screen and under a real pointer."""

import subprocess
import sys
import time

import numpy as np
import pytest
from picking_support import screen  # noqa: F401
from ros_support import image_message, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import Image

from siamfcpp_ros import Estimate, State, UserError
from siamfcpp_ros.live.targets import Action
from siamfcpp_ros.msg import TargetChoice, Track
from siamfcpp_ros.operating.window import Window, gesture_box, has_screen
from siamfcpp_ros.synthetic import Footage


@pytest.fixture
def window(screen, monkeypatch):
    for name, value in screen.environment.items():
        monkeypatch.setenv(name, value)
    with Window("test") as window:
        yield window


@pytest.mark.parametrize("display", ["", "nonsense"])
def test_no_screen_is_an_answer_not_a_crash(monkeypatch, display):
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert not has_screen()
    with pytest.raises(UserError, match="no screen"):
        Window("test")


def test_the_toolkit_is_loaded_only_for_a_window():
    check = "import sys, siamfcpp_ros.operating.window; sys.exit('pygame' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_any_gesture_stays_on_the_picture():
    rng = np.random.default_rng(0)
    for _ in range(500):
        shown, size = rng.integers(20, 2000, (2, 2))
        start = rng.integers(shown)
        box = np.array(gesture_box(start, start + rng.integers(-2000, 2000, 2) // rng.integers(1, 999), shown, size))
        assert (box >= 0).all() and (box[:2] + box[2:] <= size + 1).all()
        assert (box[2:] == 0).all() or (box[2:] >= 1).all()


def test_an_unsteady_click_is_a_click():
    assert gesture_box((100, 50), (103, 48), (640, 480), (1280, 960)) == (200, 100, 0, 0)


@pytest.mark.parametrize(("size", "scale"), [((320, 240), 2), ((2048, 1152), 0.5)])
def test_a_drag_in_any_direction_is_a_box_in_the_frames_pixels(screen, window, size, scale):
    frame = np.zeros((size[1], size[0], 3), np.uint8)
    window.show(frame, Estimate(State.IDLE))
    screen.drag((300, 100), (200, 160))
    assert window.choice(wait=60).box == pytest.approx(np.divide((200, 100, 100, 60), scale))


def test_the_wheel_magnifies_about_the_pointer(screen, window):
    frame = np.zeros((480, 640, 3), np.uint8)
    window.show(frame)
    screen.do("mousemove", 450, 90, "click", "--repeat", 2, 4)
    while window._view[2] > 300:
        window.choice(wait=0.1)
    screen.drag((450, 90), (540, 135))
    assert window.choice(wait=60).box == pytest.approx((450, 90, 40, 20), abs=1)


def test_keys_say_what_a_click_is_for_and_escape_closes(screen, window):
    frame = np.zeros((480, 640, 3), np.uint8)
    window.show(frame)
    screen.click(30, 40)
    assert window.pick(frame) == (Action.START, (30, 40, 0, 0), 0)
    for key, action in ("shift", Action.ADD), ("ctrl", Action.RESUME):
        screen.do("keydown", key, "click", 1, "keyup", key, "click", 1)
        assert [window.choice(wait=60).action for _ in range(2)] == [action, Action.START]
    screen.do("key", "Delete", "key", "Escape")
    assert window.choice(wait=60).action is Action.DROP and window.pick(frame) is None


def test_window_node_chooses_on_the_frame_shown_and_stops(screen, ros):
    picture, sent = Footage((1280, 720)).picture(0), []
    ros.start("siamfcpp_ros.nodes.tracker", history_seconds=30, **{"overlay.width": 640})
    client = ros.start("siamfcpp_ros.nodes.window", environment=screen.environment)
    camera = ros.node.create_publisher(Image, "image", 1)
    tracks, choices = ros.listen(Track, "track"), ros.listen(TargetChoice, "target_choice")

    def film():
        sent.append(time.time_ns())
        camera.publish(image_message(picture, sent[-1]))

    def drag():
        film()
        screen.drag((200, 100), (260, 140))

    ros.until(lambda: choices, drag, 0.3)
    assert (choices[0].x, choices[0].y, choices[0].width, choices[0].height) == (400, 200, 120, 80)

    # The picture stands still under a held button, so the request names a frame from before the press.
    screen.do("mousemove", 20, 40, "mousedown", 1)
    ros.spin(1)
    seen = len(tracks)
    resumed = time.time_ns()
    ros.until(lambda: sum(each.updated for each in tracks[seen:]) > 3, film, 0.1)
    screen.do("mousemove", 70, 80, "mouseup", 1)
    held = ros.until(lambda: [each for each in choices if each.x == 40], film, 0.1)[0]
    assert stamp_ns(held.header.stamp) < resumed

    screen.do(
        "keydown", "shift", "mousemove", 400, 200, "mousedown", 1, "mousemove", 460, 240, "mouseup", 1, "keyup", "shift"
    )
    added = ros.until(lambda: [each for each in choices if each.action == TargetChoice.ADD], film, 0.1)[0]
    ros.until(lambda: tracks[-1].sequence >= added.sequence, film, 0.1)  # a track from after that choice
    assert (added.x, added.y, tracks[-1].target_id) == (800, 400, held.target_id)
    screen.do("key", "Delete")
    ros.until(lambda: choices[-1].action == TargetChoice.DROP and choices[-1].target_id == held.target_id, film, 0.1)
    screen.click(50, 50, button=3)
    ros.until(lambda: choices[-1].action == TargetChoice.STOP, film, 0.1)
    ros.until(lambda: tracks[-1].state == Track.IDLE, film, 0.1)
    screen.do("key", "Escape")
    assert client.popen.wait(60) == 0
