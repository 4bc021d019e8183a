"""That the benchmarks measure what they say. How fast anything is belongs to their output, not here."""

import gc
import itertools
import json
import mmap
import re
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from engines_support import siamfcpp

from benchmarks import encodings, peers, soak
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.evaluation.speed import TimedTracker
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.tracker import Tracker


class Ticking(Engine):
    """Always sees a target in the middle. It is also the clock, which only its searches move."""

    name = "ticking"

    def __init__(self, cost, leak=0):
        super().__init__(load_model())
        self.now, self._cost, self._leak, self._kept = 0.0, cost, leak, []
        middle = self.model.spec.search_size // 2
        cell = [1, 1, middle - 32, middle - 32, middle + 32, middle + 32]
        self._cells = np.tile(np.float32(cell)[:, None], self.model.spec.cells**2)

    def embed(self, template):
        return np.zeros(self.model.spec.kernel_shape, np.float32)

    def search(self, crop, kernel):
        self.now += self._cost(len(self._kept))
        # Mapped, since the heap may have free pages that are resident already.
        self._kept.append(self._leak and mmap.mmap(-1, self._leak, mmap.MAP_SHARED | mmap.MAP_POPULATE))
        return self._cells


def test_timing_a_tracker_keeps_no_more_memory_than_running_it():
    def kept_by(tracker):
        footage = Footage((320, 240), 60)
        tracemalloc.start()
        tracker.init(BgrFrame(footage.picture(0)), footage.box(0), 0.0)
        for index in range(1, 60):
            tracker.update(BgrFrame(footage.picture(index)), index / 30)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    tracker = Tracker("fast", "onnxruntime")
    assert kept_by(TimedTracker(tracker, lambda: 0.0)) < 1.5 * kept_by(tracker)


def test_each_stage_gets_its_own_time():
    engine = Ticking(lambda _: 0.005)

    class SlowFrame(BgrFrame):
        def sample(self, *arguments):
            engine.now += 0.002
            return super().sample(*arguments)

        def exact(self):
            engine.now += 0.001
            return self

    frame = SlowFrame(np.zeros((100, 100, 3), np.uint8))
    timed = TimedTracker(Tracker(engine=engine, plain=True), lambda: engine.now)
    timed.init(frame, (40, 40, 20, 20), 0)
    for stamp in range(1, 10):
        timed.update(frame, stamp)
    medians = {name: row["p50_ms"] for name, row in timed.stages().items()}
    assert medians == pytest.approx({"crop": 2, "network": 5, "decision": 1, "outside the network": 3, "update": 8})


@pytest.mark.parametrize("encoding", encodings.ENCODERS)
def test_the_benchmarks_messages_show_the_footage(encoding):
    picture = cv2.GaussianBlur(Footage((320, 240)).picture(0), (7, 7), 0)
    decoded = encodings.message(picture, encoding)().bgr()
    if encoding.startswith("mono"):
        picture, decoded = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), decoded[..., 0]
    assert np.corrcoef(picture.ravel(), decoded.ravel())[0, 1] > 0.97


def test_every_encoding_is_timed_without_the_network(monkeypatch):
    monkeypatch.setattr(encodings, "SIZES", [(320, 240), (640, 480)])
    output = CliRunner().invoke(encodings.main, ["--frames", "10", "--engine", "onnxruntime"]).stdout
    assert [line.split()[0] for line in output.splitlines()[1:]] == list(encodings.ENCODERS)
    engine = Ticking(lambda _: 0.005)
    monkeypatch.setattr(encodings, "time", SimpleNamespace(process_time=lambda: engine.now))
    times = encodings.outside_network(Tracker(engine=engine, plain=True), Footage(), "bgr8", 10)
    assert engine.now > 0 and times["p99_ms"] == pytest.approx(0, abs=1e-9)


def test_bench_reports_every_stage():
    result = siamfcpp("bench", "--frames", 10, "--engine", "onnxruntime")
    assert result.exit_code == 0
    assert {"crop", "network", "decision", "update"} <= {line.split("  ")[0] for line in result.stdout.splitlines()}


def test_bench_runs_on_the_users_frames(tmp_path):
    footage = Footage(length=9)
    for index in range(9):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), footage.picture(index))
    box = ",".join(map(str, footage.box(0)))
    result = siamfcpp("bench", tmp_path, "--box", box, "--no-formats", "--json")
    report = json.loads(result.stdout)
    assert (report["frames"], report["size"], report["tracking_share"]) == (8, [640, 480], 1)


def test_the_peers_are_timed_or_say_why_not(shared, tmp_path):
    def output(weights):
        return CliRunner().invoke(peers.main, [str(weights), "--frames", "10", "--engine", "onnxruntime"]).output

    assert re.search(r"NanoTrack V2 +mean.*\nNanoTrack V3 +mean", output(shared / "peers"))
    (tmp_path / "vit.onnx").write_text("not weights")
    assert re.search(r"no file like \*nano\*backbone.*\nVitTrack +not run", output(tmp_path))


@pytest.mark.parametrize("name", ["NanoTrack V2", "NanoTrack V3"])
def test_the_nanotrack_that_is_timed_follows_its_target(name, shared):
    footage, peer = Footage(), peers.PEERS[name](shared / "peers", 1)
    peer.init(footage.picture(0), footage.box(0))
    boxes = [(peer.update(footage.picture(index)), footage.box(index)) for index in range(2, 60, 2)]
    assert overlaps(*np.array(boxes).swapaxes(0, 1)).mean() > 0.6


def test_bad_input_is_explained(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), Footage().picture(0))
    assert "go together" in siamfcpp("bench", tmp_path).output
    assert "needs at least 7 frames" in siamfcpp("bench", tmp_path, "--box", "9,9,50,50").output
    assert "expected X,Y,W,H" in siamfcpp("bench", tmp_path, "--box", "9,9,50").output


@pytest.mark.parametrize(
    ("cost", "leak", "steady"),
    [(lambda _: 1, 0, True), (lambda n: 1 + n / 300, 0, False), (lambda _: 1, 1e-3, False)],
)
def test_the_soak_sees_a_leak_and_a_drift(cost, leak, steady):
    gc.collect()  # or what earlier tests left could be freed meanwhile, and hide the leak
    engine = Ticking(cost, int(leak * soak.resident_megabytes() * 1e6))
    reads = itertools.count()
    report = soak.soak(Tracker(engine=engine, plain=True), 140, lambda: engine.now + next(reads) * 1e-3)
    assert report["steady"] == steady


def test_the_soak_flies_through_a_loss_and_a_new_target(monkeypatch):
    whole = soak.soak
    monkeypatch.setattr(soak, "WINDOWS", 2)
    monkeypatch.setattr(soak, "soak", lambda tracker, _, clock: whole(tracker, soak.EPISODE + 10, clock))
    output = CliRunner().invoke(soak.main, ["1000"]).stdout
    assert re.search(r"2 targets, [1-9]\d* losses; frames: \d{2,} TRACKING", output)
