import contextlib
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from bags_support import FOOTAGE, siamfcpp
from picking_support import screen  # noqa: F401

from siamfcpp_ros import Box
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources import open_source

BOX = ",".join(f"{value:.3f}" for value in FOOTAGE.box(0))


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with VideoWriter("clip.mp4", 20) as video:
        for index in range(12):
            video.write(FOOTAGE.picture(index))
    return tmp_path / "clip.mp4"


def test_a_video_gives_a_line_and_a_picture_for_each_frame(clip):
    siamfcpp("track", clip, "--box", BOX, "--out", "new/out.txt", "--video", "new/out.mp4")
    rows = np.loadtxt("new/out.txt", delimiter=",")
    assert rows.shape == (12, 6) and np.allclose(rows[0, :5], [*FOOTAGE.box(0), 1], atol=1e-3)
    assert overlaps(rows[:, :4], FOOTAGE.truth()[:12]).min() > 0.4 and (rows[:, 5] > 0).all()
    assert open_source("new/out.mp4").length == 12


def test_a_click_and_standard_output(clip):
    x, y = FOOTAGE.box(0).centre
    rows = np.loadtxt(siamfcpp("track", clip, "--click", f"({x}, {y})").splitlines(), delimiter=",")
    box = Box(*rows[0, :4])
    assert len(rows) == 12 and box.x <= x <= box.x + box.width and box.y <= y <= box.y + box.height


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "no screen"),
        (["--box", "1,2,3"], "expected X,Y,W,H"),
        (["--box", "900,2,3,4"], "outside the 240x180 image"),
        (["--box", "1,2,nan,4"], "finite"),
        (["--box", BOX, "--click", "1,2"], "not both"),
        (["--box", BOX, "--video", "clip.mp4"], "named twice"),
        (["--box", BOX, "--video", "out.gif"], "must end in"),
        (["--box", BOX, "--fps", "nan", "--video", "out.mp4"], "not a positive number"),
        (["--box", BOX, "--topic", "/camera"], "not a bag"),
    ],
)
def test_a_refused_run_leaves_earlier_results(clip, options, message):
    clip.with_name("out.txt").write_text("earlier")
    assert message in siamfcpp("track", clip, *options, "--out", "out.txt", "--overwrite", fails=True)
    assert clip.with_name("out.txt").read_text() == "earlier"


def test_nothing_is_overwritten_unasked(clip):
    clip.with_name("out.txt").write_text("earlier")
    assert "exists already" in siamfcpp("track", clip, "--box", BOX, "--out", "out.txt", fails=True)


def test_a_camera_that_is_unplugged_keeps_its_results(clip, monkeypatch):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda device, *rest: capture(str(clip) if device == 7 else device, *rest))
    output = siamfcpp("track", 7, "--box", BOX, "--out", "out.txt", "--video", "out.mp4", fails=True)
    assert "camera 7 stopped" in output
    assert len(np.loadtxt("out.txt", delimiter=",")) == open_source("out.mp4").length == 12


def test_with_a_screen_and_no_box_a_drag_chooses_the_target(clip, screen):
    command = [sys.executable, "-m", "siamfcpp_ros", "track", clip, "--out", "out.txt"]
    environment = {**os.environ, **screen.environment, "PYTHONPATH": str(Path(__file__).resolve().parents[2])}
    with subprocess.Popen(command, env=environment) as process:
        try:
            while process.poll() is None and not Path("out.txt").exists():
                screen.drag((160, 80), (320, 200))  # the window shows 240 pixels as 640
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
            assert process.wait(90) == 0
        finally:
            process.kill()
    rows = np.loadtxt("out.txt", delimiter=",")
    assert len(rows) == 12 and np.allclose(rows[0, :4], (60, 30, 60, 45), atol=1)
