import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import traffic_support as traffic
from bags_support import FOOTAGE, image, scripted, siamfcpp, write_bag
from picking_support import screen  # noqa: F401
from video_support import packets

from siamfcpp_ros import Box, Estimate, State, Tracker
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources import open_source

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parents[2])}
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


@pytest.mark.parametrize("part", ["flight/flight.mcap", "flight/metadata.yaml", "link.txt", "new/../truth.txt"])
@pytest.mark.parametrize("bag", ["flight", "flight/flight.mcap"])
def test_no_part_of_a_bag_or_its_labels_is_replaced(clip, bag, part):
    write_bag(Path("flight"), scripted("TT"))
    Path("link.txt").hardlink_to("flight/flight.mcap")
    Path("truth.txt").write_text("1,2,3,4\n" * 2)
    options = "--truth", "truth.txt", "--overwrite"
    assert "is an input" in siamfcpp("track", bag, "--box", BOX, "--out", part, *options, fails=True)
    Path("report.html").symlink_to(Path(part).resolve())
    assert "is an input" in siamfcpp("report", bag, "--out", ".", *options, fails=True)


def test_a_folders_images_and_the_model_are_inputs_but_earlier_results_beside_them_are_not(clip):
    cv2.imwrite("1.png", FOOTAGE.picture(0))
    Path("out.txt").write_text("earlier")
    Path("model").mkdir()
    Path("model/model.json").touch()
    for out, *options in (["1.png"], ["model/model.json", "--model", "model"]):
        assert "is an input" in siamfcpp("track", ".", "--box", BOX, "--out", out, "--overwrite", *options, fails=True)
    siamfcpp("track", ".", "--box", BOX, "--out", "out.txt", "--overwrite")
    assert Path("out.txt").read_text().startswith(BOX)


def test_frames_after_a_gap_keep_their_rows(clip):
    with VideoWriter("gap.mp4", 20) as video:
        for index in [*range(8), *range(11, 20)]:
            video.write(FOOTAGE.picture(index), stamp=index / 20)
    siamfcpp("track", "gap.mp4", "--box", BOX, "--out", "out.txt", "--video", "out.mp4")
    rows = np.loadtxt("out.txt", delimiter=",")
    assert np.flatnonzero(np.isnan(rows[:, 5])).tolist() == [8, 9, 10] and np.isnan(rows[8:11]).all()
    assert overlaps(rows[14:, :4], FOOTAGE.truth()[14:20]).min() > 0.4 and open_source("out.mp4").length == 20


@pytest.mark.parametrize("source", ["clip.mp4", "flight", "."])
def test_a_later_start_keeps_the_lines_of_the_frames_before(clip, source):
    write_bag(Path("flight"), [image(index) for index in range(12)])
    for index in range(12):
        cv2.imwrite(f"t_{index / 20:.3f}.png", FOOTAGE.picture(index))
    box = ",".join(map(str, FOOTAGE.box(7)))
    siamfcpp("track", source, "--box", box, "--start", 0.35, "--out", "out.txt", "--video", "out.mp4")
    rows = np.loadtxt("out.txt", delimiter=",")
    assert np.isnan(rows[:7]).all() and overlaps(rows[7:, :4], FOOTAGE.truth()[7:12]).min() > 0.4
    assert [stamp for stamp, _ in open_source("out.mp4")] == pytest.approx(np.arange(5) / 20)
    assert "ends at 0.550 s" in siamfcpp("track", source, "--box", box, "--start", 0.6, fails=True)


def test_the_target_is_dropped_where_a_video_changes_its_size(clip, caplog):
    parts = [packets([FOOTAGE.picture(index)[:, :width].copy() for index in range(4)]) for width in (240, 180)]
    Path("a.h264").write_bytes(b"".join(data for part in parts for _, data in part))
    siamfcpp("track", "a.h264", "--box", BOX, "--out", "out.txt")
    assert np.isnan(np.loadtxt("out.txt", delimiter=",")[:, 0]).tolist() == [False] * 4 + [True] * 4
    assert "size changes" in caplog.text


@pytest.mark.parametrize("source", ["gap.mp4", "flight"])
def test_the_tracker_is_told_of_an_outage(clip, monkeypatch, source):
    numbers, told = [0, 1, 2, 3, 5, 6, 7, 8, 9, 25, 26], []
    write_bag(Path("flight"), [image(index) for index in numbers])
    with VideoWriter("gap.mp4", 20) as video:
        for index in numbers:
            video.write(FOOTAGE.picture(index), stamp=index / 20)
    monkeypatch.setattr(Tracker, "update", lambda *_, after_gap: told.append(after_gap) or Estimate(State.LOST))
    siamfcpp("track", source, "--box", BOX)
    assert told == [index == 25 for index in numbers[1:]]


@pytest.mark.parametrize(("ending", "source"), [(signal.SIGTERM, "long.mp4"), (signal.SIGHUP, "flight")])
def test_a_signal_leaves_a_picture_for_each_line(clip, ending, source):
    pictures = [FOOTAGE.picture(0)] * 2000
    if source == "flight":
        write_bag(Path(source), [image(index, each, encoding="jpeg") for index, each in enumerate(pictures)])
    else:
        with VideoWriter(source, 20) as video:
            for each in pictures:
                video.write(each)
    options = "--box", BOX, "--out", "out.txt", "--video", "out.mp4"
    with subprocess.Popen([sys.executable, "-m", "siamfcpp_ros", "track", source, *options], env=ENVIRONMENT) as run:
        while run.poll() is None and not (Path("out.txt").exists() and Path("out.txt").stat().st_size > 1000):
            time.sleep(0.01)
        run.send_signal(ending)
    lines = len(np.loadtxt("out.txt", delimiter=","))
    assert run.returncode == 128 + ending and lines < 2000
    assert len(list(open_source("out.mp4"))) in (lines - 1, lines)


@pytest.mark.parametrize("option", ["--out", "--video"])
def test_a_disk_that_is_full_already_is_an_error(clip, option):
    Path("full.mp4").symlink_to("/dev/full")
    output = siamfcpp("track", clip, "--box", BOX, option, "full.mp4", "--overwrite", fails=True)
    assert "No space left on device: 'full.mp4'" in output


def test_with_a_screen_and_no_box_a_drag_chooses_the_target(clip, screen):
    command = [sys.executable, "-m", "siamfcpp_ros", "track", clip, "--out", "out.txt"]
    with subprocess.Popen(command, env={**ENVIRONMENT, **screen.environment}) as process:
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


def test_several_boxes_give_mot_rows_that_score_reads_as_labels(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 30) as video:
        for index in range(12):
            video.write(traffic.picture(index))
    boxes = [f"--box={','.join(map(str, traffic.box(lane, 0)))}" for lane in range(3)]
    siamfcpp("track", tmp_path / "a.mp4", *boxes, "--out", tmp_path / "gt.txt")
    rows = np.loadtxt(tmp_path / "gt.txt", delimiter=",")
    assert rows[:, :2].tolist() == [[frame, number] for frame in range(1, 13) for number in (1, 2, 3)]
    assert (
        overlaps(rows[:, 2:6], np.array([traffic.box(number - 1, frame - 1) for frame, number in rows[:, :2]])).min()
        > 0.5
    )
    siamfcpp("track", tmp_path / "a.mp4", boxes[1], "--out", tmp_path / "alone.txt")
    scored = siamfcpp("score", tmp_path / "gt.txt", tmp_path / "alone.txt", "--object", 2, "--json")
    assert json.loads(scored)["success"] > 0.8
    assert "followed already" in siamfcpp("track", tmp_path / "a.mp4", boxes[0], boxes[0], fails=True)
