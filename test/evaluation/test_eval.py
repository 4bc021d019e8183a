import itertools
import json
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from benchmark_support import scored, siamfcpp, write, write_footage, write_rows, write_sequences

from siamfcpp_ros import Estimate, State, Tracker
from siamfcpp_ros.cli.options import TrackerOptions
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Zipped
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import benchmark_report, run_manifest, running
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.sources import open_source


@pytest.fixture
def data(tmp_path):
    return write_sequences(tmp_path / "data")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def no_plots(monkeypatch):
    """Drawing takes longer than all else here."""
    monkeypatch.setattr(benchmark_report, "write_report", lambda *_: None)


def evaluate(data, out, *options, **expected):
    return siamfcpp("eval", data, "--out", out, "--engine", "onnxruntime", "--jobs", 1, *options, **expected)


def rows(path):
    return np.loadtxt(path, delimiter=",")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_writes_results_and_a_report_and_workers_give_the_same(data, out, tmp_path, request):
    printed = evaluate(data, out)
    assert set(contents(out)) == {"one.txt", "two.txt", "run.json", "report.html"}
    one = rows(out / "one.txt")
    assert one.shape == (6, 6) and (one[:, 5] > 0).all()
    np.testing.assert_allclose(one[0, :5], [*rows(data / "one/groundtruth.txt")[0], 1], atol=1e-3)
    success = scored(data, out)["success"]
    assert success > 0.5 and f"{success:.3f}" in printed and f"{success:.3f}" in (out / "report.html").read_text()
    request.getfixturevalue("no_plots")
    evaluate(data, tmp_path / "parallel", "--jobs", 2)
    for name in ("one.txt", "two.txt"):
        np.testing.assert_array_equal(rows(tmp_path / "parallel" / name)[:, :5], rows(out / name)[:, :5])


def test_a_bad_sequence_spares_the_others_and_the_run_resumes(data, out, no_plots):
    frame = data / "one/img/4.jpg"
    intact = frame.read_bytes()
    frame.write_bytes(b"")
    assert "4.jpg is not an image" in evaluate(data, out, fails=True)
    done = contents(out)
    assert set(done) == {"two.txt", "run.json"}
    frame.write_bytes(intact)
    evaluate(shutil.copytree(data, data.with_name("moved"), copy_function=shutil.copy), out)
    assert contents(out)["two.txt"] == done["two.txt"] and len(rows(out / "one.txt")) == 6


@pytest.mark.parametrize(
    "change", ["settings", "plain", "realtime", "model", "engine", "threads", "code", "rate", "box", "frame", "results"]
)
def test_stale_results_are_neither_reused_nor_replaced_unasked(data, out, tmp_path, monkeypatch, no_plots, change):
    data = data / "one"
    evaluate(data, out)
    options = {
        "settings": ["--set", "size_rate=0.123"],
        "plain": ["--plain"],
        "realtime": ["--realtime"],
        "threads": ["--threads", 2],
        "rate": ["--fps", 10],
    }.get(change, [])
    if change == "model":
        manifest = shutil.copytree(load_model().folder, tmp_path / "model") / "model.json"
        write(manifest, manifest.read_text().replace('"provenance": {', '"provenance": {"other": 1,', 1))
        options = ["--model", manifest.parent]
    elif change == "engine":
        write(out / "run.json", (out / "run.json").read_text().replace("onnxruntime", "tensorrt"))
    elif change == "code":
        monkeypatch.setattr(run_manifest, "TRACKING_CODE", run_manifest.TRACKING_CODE[1:])
    elif change == "box":
        write_rows(data / "groundtruth.txt", rows(data / "groundtruth.txt") + 1)
    elif change == "frame":
        write_footage(data / "img", length=1, seed=5, first=3)
    elif change == "results":
        write_rows(out / "one.txt", rows(out / "one.txt")[:3])
    before = contents(out)
    assert "--overwrite" in evaluate(data, out, *options, fails=True)
    assert contents(out) == before
    evaluate(data, out, *options, "--overwrite")
    after = contents(out)
    assert after["one.txt"] != before["one.txt"]
    evaluate(data, out, *options)
    assert contents(out) == after


def test_the_code_that_a_run_records_includes_the_default_scorers(tmp_path, monkeypatch):
    scorers, tracker = tmp_path / "tracking/default_scorers.json", Tracker(engine="onnxruntime")
    monkeypatch.setattr(run_manifest, "__file__", str(tmp_path / "evaluation/run_manifest.py"))
    codes = [write(scorers, text) and run_manifest.describe(tracker, False)["code"] for text in ("[1]", "[2]")]
    assert codes[0] != codes[1]


def test_overwrite_never_mixes_runs_nor_touches_other_files(data, out, tmp_path, no_plots):
    evaluate(data, out)
    before = contents(out)
    assert "other sequences (two)" in evaluate(data, out, "--plain", "-s", "one", "--overwrite", fails=True)
    with run_manifest.locked(out):
        assert "another `siamfcpp eval`" in evaluate(data, out, "--overwrite", fails=True)
    assert contents(out) == before
    evaluate(data, out, "-s", "one", "--overwrite")
    assert contents(out)["two.txt"] == before["two.txt"]
    for name in ("one.txt", "report.html", "run.json"):
        mine = write(tmp_path / f"has-{name}" / name, "{}")
        assert "did not write" in evaluate(data, mine.parent, "--overwrite", fails=True)
        assert contents(mine.parent) == {name: b"{}"}


def test_real_time_drops_frames_and_gives_true_stamps(data, out, monkeypatch, no_plots):
    clock, stamps, update = itertools.count(0, 0.22), [], Tracker.update
    monkeypatch.setattr(running, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(Tracker, "update", lambda self, frame, at: stamps.append(at) or update(self, frame, at))
    evaluate(data / "one", out, "--realtime", "--fps", 10)
    boxes = rows(out / "one.txt")[:, :4]
    assert stamps == [0.2, 0.4]
    assert (boxes[:5] == boxes[0]).all() and (boxes[5] != boxes[0]).any()
    once = scored(data / "one", out)
    assert once["realtime"] and scored(data / "one", out, "--realtime") == once


def test_a_later_release_s_results_are_left_alone(data, out):
    write(out / "run.json", json.dumps({"format": run_manifest.FORMAT, "version": 99}))
    assert "upgrade" in evaluate(data, out, "--overwrite", fails=True)


@pytest.fixture
def lost_from_the_third_frame(monkeypatch):
    update, count = Tracker.update, itertools.count()
    lost = Estimate(State.LOST, confidence=0)
    monkeypatch.setattr(Tracker, "update", lambda *arguments: lost if next(count) else update(*arguments))


def submitted(out, name, member):
    with zipfile.ZipFile(out / "submission.zip") as archive:
        boxes, results = np.loadtxt(archive.open(member), delimiter=","), rows(out / f"{name}.txt")
        assert np.isnan(results[2:, :4]).all()
        np.testing.assert_array_equal(boxes, results[[0] + [1] * (len(results) - 1), :4])
        return archive.namelist()


def test_got10k_submission(tmp_path, out, lost_from_the_third_frame):
    name = "GOT-10k_Test_000001"
    folder = tmp_path / "got/test" / name
    write_rows(folder / "groundtruth.txt", write_footage(folder, "{:08}.jpg")[:1])
    evaluate(tmp_path / "got", out)
    assert submitted(out, name, f"{name}/{name}_001.txt") == [f"{name}/{name}_001.txt", f"{name}/{name}_time.txt"]
    assert "its own server" in siamfcpp("score", tmp_path / "got", out, fails=True)


def test_a_submission_lasts_as_long_as_its_results(tmp_path, data, out, no_plots):
    folder = tmp_path / "got/test/GOT-10k_Test_000001"
    write_rows(folder / "groundtruth.txt", write_footage(folder, length=2)[:1])
    evaluate(tmp_path / "got", out)
    evaluate(data / "one", out)
    assert (out / "submission.zip").exists()
    (folder / "2.jpg").write_bytes(b"")
    evaluate(tmp_path / "got", out, "--overwrite", fails=True)
    assert not (out / "submission.zip").exists()


def test_trackingnet_submission_from_unopened_zips(tmp_path, out, lost_from_the_third_frame):
    truth = write_footage(tmp_path / "frames", length=12, first=0)
    write_rows(tmp_path / "net/TEST/anno/-a_0.txt", truth[:1])
    shutil.make_archive(tmp_path / "net/TEST/zips/-a_0", "zip", tmp_path / "frames")
    evaluate(tmp_path / "net", out)
    assert submitted(out, "-a_0", "-a_0.txt") == ["-a_0.txt"]
    zipped, unzipped = Zipped(tmp_path / "net/TEST/zips/-a_0.zip", 30), open_source(tmp_path / "frames")
    for (_, ours), (_, theirs) in zip(zipped, unzipped, strict=True):
        np.testing.assert_array_equal(ours.bgr(), theirs.bgr())


def test_no_output_replaces_an_input_but_results_may_lie_among_them(data, no_plots):
    out, frame = data / "results", data / "one/img/3.jpg"
    before = frame.read_bytes()
    evaluate(data, out)
    evaluate(data, out, "--overwrite")
    (out / "report.html").symlink_to(frame)
    assert "is an input" in evaluate(data, out, fails=True)
    for report in frame, out / "report.html", out / "one.txt":
        assert "is an input" in siamfcpp("score", data, out, "--report", report, "--overwrite", fails=True)
    (out / "log.jsonl").hardlink_to(frame)
    for command in "train", "train-click":
        assert "is an input" in siamfcpp(command, data, "--out", out, fails=True)
    assert frame.read_bytes() == before


def test_time_comes_from_the_frames_and_an_assumed_rate_is_announced(data, out, monkeypatch, caplog, no_plots):
    times, stamps, update = [0, 0.033, 0.1, 0.25, 1.25, 1.3], [], Tracker.update
    for number, time in enumerate(times, 1):
        (data / f"one/img/{number}.jpg").rename(data / f"one/img/{1_700_000_000 + time:.3f}.jpg")
    monkeypatch.setattr(Tracker, "update", lambda self, frame, at: stamps.append(at) or update(self, frame, at))
    evaluate(data, out, "-s", "one")
    assert stamps == pytest.approx(times[1:], abs=1e-5) and "assumed" not in caplog.text
    evaluate(data, out)
    assert "two: no frame rate is known, so 30 a second is assumed" in caplog.text
    # The target stands still from frame 3. A tracker that takes 0.2 s a frame catches up only in the pause after it.
    truth = write_rows(data / "one/groundtruth.txt", [[50 * min(row, 3), 0, 40, 40] for row in range(6)])
    run = write(data / "slow.txt", truth.read_text().replace("\n", ",1,0.2\n"))
    assert scored(data / "one", run, "--realtime")["precision"] == 3 / 6
    assert scored(data / "one", run, "--realtime", "--fps", 30)["precision"] == 1 / 6


def test_a_worker_that_cannot_open_its_tracker_gives_the_cause(data):
    with pytest.raises(UserError, match="missing is not a model"):
        list(running._in_workers(TrackerOptions("missing"), open_dataset(data).clips, realtime=False, jobs=2))
