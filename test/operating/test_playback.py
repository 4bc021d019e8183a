"""A file in the window, under real keys."""

import threading

import numpy as np
import pytest
import traffic_support as traffic
from picking_support import screen  # noqa: F401
from stream_support import until

from siamfcpp_ros import State, Tracker, UserError
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.operating.following import Following
from siamfcpp_ros.operating.playback import Playback
from siamfcpp_ros.operating.window import Window
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((640, 360), 40, fps=2)
MISSING = 17, 18, 19


def test_an_operator_seeks_steps_and_corrects_the_target(screen, monkeypatch, tmp_path):
    for name, value in screen.environment.items():
        monkeypatch.setenv(name, value)
    with VideoWriter(tmp_path / "a.mp4", 2) as video:
        for index in sorted(set(range(40)) - set(MISSING)):
            video.write(FOOTAGE.picture(index), stamp=index / 2)
    source, failures = open_source(tmp_path / "a.mp4"), []

    def press(key, seconds):
        screen.do("mousemove", 5, 5, "key", key)
        until(lambda: window.message.startswith(f"{seconds:.3f} s, paused"))

    def operate():
        try:
            until(lambda: "paused" in window.message)
            for key, seconds in ("Up", 5), ("Up", 10), ("Left", 8), ("Right", 10), ("Page_Up", 19.5), ("Page_Down", 0):
                press(key, seconds)
            screen.click(640 * 0.3, 375)
            until(lambda: window.message.startswith("6.000 s"))
            screen.drag((100, 100), (160, 150))
            until(lambda: len(playback.outcomes) > 14)
            screen.do("key", "space")
            until(lambda: "paused" in window.message)
            press("Page_Down", 0)
            press("Up", 5)
            screen.drag((300, 200), (340, 240))
            until(lambda: len(playback.outcomes) == 11)
            press("Up", 10)
        except Exception as error:
            failures.append(error)
        screen.do("key", "Escape")

    with Window("test") as window:
        playback = Playback(source, Following(Tracker("fast"), source), window)
        operator = threading.Thread(target=operate)
        operator.start()
        playback.run(0, [])
        operator.join()
    assert not failures
    tracked = [outcome.state is not State.IDLE for outcome in playback.outcomes]
    assert np.flatnonzero(tracked).tolist() == [*range(10, 17), 20]
    assert playback.outcomes[10].box == pytest.approx((300, 200, 40, 40))
    playback.write_video(tmp_path / "b.mp4")
    assert open_source(tmp_path / "b.mp4").length == 11


def test_a_choice_on_an_earlier_frame_takes_every_target_back_and_a_refusal_takes_none():
    following, frames = Following(Tracker("fast"), FOOTAGE), [BgrFrame(traffic.picture(index)) for index in range(30)]

    def add(lane, index, earlier=None):
        return following.choose(frames[index], Choice(Action.ADD, traffic.box(lane, index)), index / 30, earlier)

    def follows(index, lanes):
        found = following.step(frames[index], index / 30).targets
        expected = {number: pytest.approx(traffic.box(lane, index).centre, abs=5) for number, lane in lanes.items()}
        return {number: each.box.centre for number, each in found.items()} == expected

    first = add(0, 0)
    add(1, 0)
    assert all(follows(index, {1: 0, 2: 1}) for index in range(1, 29))
    with pytest.raises(UserError, match="followed already"):
        add(0, 0, first)
    assert follows(29, {1: 0, 2: 1})
    add(2, 0, first)
    assert follows(1, {1: 0, 3: 2})
