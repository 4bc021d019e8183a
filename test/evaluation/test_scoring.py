import importlib.util
import re
import tarfile

import cv2
import numpy as np
import pytest
from benchmark_support import random_run, scored, siamfcpp, write, write_rows

from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.evaluation import metrics
from siamfcpp_ros.evaluation.running import in_real_time
from siamfcpp_ros.evaluation.scoring import compare, summarise

BOX, HALF, FAR, ABSENT = [10, 10, 20, 20], [10, 10, 20, 10], [200, 200, 20, 20], [np.nan] * 4


def figures(truth, boxes, confidence=None, rules="standard"):
    results = Results(np.array(boxes, float), None if confidence is None else np.array(confidence, float))
    return summarise([compare("clip", np.array(truth, float), results, rules)]).figures


@pytest.mark.parametrize("scale", [1, 50])
def test_figures_of_a_worked_example(scale):
    truth, boxes = [BOX, BOX, BOX, BOX, ABSENT, ABSENT], [FAR, BOX, HALF, ABSENT, ABSENT, FAR]
    got = figures(truth, boxes, scale * np.array([1, 0.9, 0.8, 0.1, 0.1, 0.3]))
    expected = {
        "success": (20 + 20 + 10 + 0) / 21 / 4,
        "precision": 3 / 4,
        "normalised_precision": 2 / 4,
        "ao": 1.5 / 3,
        "sr50": 1 / 3,
        "long_term_precision": 2.5 / 3,
        "long_term_recall": 2.5 / 4,
        "f_score": 5 / 7,
        "max_gm": (2 / 3 * 1 / 2) ** 0.5,
        "confidence_auroc": 1,
    }
    assert {name: got[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rules", "hits", "precision"), [("standard", 2 / 3, 2 / 3), ("otb", 2 / 4, 4 / 4), ("lasot", 2 / 4, 3 / 4)]
)
def test_rules_for_absent_lost_and_edge_frames(rules, hits, precision):
    edge = [0, 10, 20, 20]
    got = figures([BOX, BOX, ABSENT, edge], [BOX, ABSENT, FAR, edge], rules=rules)
    assert (got["success"], got["precision"]) == pytest.approx((hits * 20 / 21, precision))


def test_max_gm_and_auroc_match_their_definitions():
    random, p = np.random.default_rng(0), np.linspace(0, 1, 5001)
    for tpr, tnr in [(1, 0), (1, 1), *random.random((30, 2))]:
        assert metrics.max_gm(tpr, tnr) == pytest.approx(np.sqrt((1 - p) * tpr * ((1 - p) * tnr + p)).max(), abs=1e-6)
        high, low = random.integers(6, size=(2, 15))
        assert metrics.auroc(high, low) == pytest.approx((np.sign(high[:, None] - low).mean() + 1) / 2)


@pytest.mark.parametrize(
    ("seconds", "handled", "shown"),
    [
        (0, [0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 4, 5, 6, 7]),
        (0.01, [0, 1, 2, 3, 4, 5, 6, 7], [0, 0, 1, 2, 3, 4, 5, 6]),
        (0.1, [0, 1, 2, 3, 4, 5, 6, 7], [0, 0, 1, 2, 3, 4, 5, 6]),
        (0.22, [0, 2, 4, 6], [0, 0, 0, 0, 0, 2, 2, 4]),
    ],
)
def test_real_time_takes_the_newest_frame_and_shows_only_what_is_ready(seconds, handled, shown):
    seen = []
    rows = in_real_time(
        zip(np.arange(8) / 10, range(8), strict=True), lambda _, index: seen.append(index) or (index, seconds)
    )
    assert (seen, rows[:, 0].tolist()) == (handled, shown)


def test_real_time_scoring_punishes_a_slow_tracker(tmp_path):
    truth = write_rows(tmp_path / "truth.txt", [[15 * index, 0, 40, 40] for index in range(10)])
    for seconds, precision in ((0.01, 1), (0.3, 0.2)):
        run = write(tmp_path / "run.txt", truth.read_text().replace("\n", f",1,{seconds}\n"))
        assert scored(truth, run)["precision"] == 1
        assert scored(truth, run, "--realtime", "--fps", 10)["precision"] == pytest.approx(precision)
    assert "no seconds" in siamfcpp("score", truth, truth, "--realtime", fails=True)


@pytest.mark.parametrize("seed", range(3))
def test_success_and_precision_agree_with_got10k(seed):
    experiments = pytest.importorskip("got10k.experiments")
    toolkit = object.__new__(experiments.ExperimentUAV123)
    toolkit.nbins_iou, toolkit.nbins_ce = 21, 51
    random, runs, theirs = np.random.default_rng(seed), [], []
    for frames in random.integers(2, 200, 10):
        truth, boxes = random_run(random, frames)
        truth[1:][random.random(frames - 1) < 0.1] = np.nan
        runs.append(compare("clip", truth, Results(boxes)))
        boxes[0] = truth[0]
        theirs.append(toolkit._calc_curves(*toolkit._calc_metrics(boxes, truth)))
    curves = summarise(runs).curves
    np.testing.assert_allclose(curves["precision"][1], np.mean([each[1] for each in theirs], axis=0))
    np.testing.assert_allclose(curves["success"][1], np.mean([each[0] for each in theirs], axis=0))


def test_ao_and_sr_agree_with_got10k_on_its_own_layout(tmp_path, monkeypatch):
    experiments = pytest.importorskip("got10k.experiments")
    random, root, results = np.random.default_rng(4), tmp_path / "data", tmp_path / "results/GOT-10k/mine"
    names = [f"GOT-10k_Val_{index:06}" for index in range(1, 5)]
    write(root / "val/list.txt", "\n".join(names))
    picture = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1].tobytes()
    for name, frames in zip(names, (9, 20, 45, 90), strict=True):
        truth, boxes = random_run(random, frames)
        write_rows(root / "val" / name / "groundtruth.txt", truth)
        write(root / "val" / name / "meta_info.ini", "[METAINFO]\nresolution: (300, 280)")
        for label in ("cover", "absence", "cut_by_image"):
            write_rows(root / "val" / name / f"{label}.label", random.integers(4, size=(frames, 1)))
        for index in range(frames):
            (root / "val" / name / f"{index:08}.jpg").write_bytes(picture)
        write_rows(results / name / f"{name}_001.txt", boxes)
        write_rows(results / name / f"{name}_time.txt", np.ones((frames, 1)))
    toolkit = experiments.ExperimentGOT10k(str(root), "val", str(tmp_path / "results"), str(tmp_path / "reports"))
    monkeypatch.setattr(toolkit, "plot_curves", lambda *_: None)
    theirs, ours = toolkit.report(["mine"])["mine"]["overall"], scored(root, results)
    assert [ours["ao"], ours["sr50"], ours["sr75"]] == pytest.approx(
        [theirs["ao"], theirs["sr"], theirs["succ_curve"][75]]
    )


def test_agrees_with_the_independent_scorer(shared, tmp_path):
    spec = importlib.util.spec_from_file_location("independent", shared / "score.py")
    spec.loader.exec_module(independent := importlib.util.module_from_spec(spec))
    random, sequences = np.random.default_rng(2), shared / "sequences/aerial"
    for file in sequences.glob("*/groundtruth.txt"):
        truth = np.loadtxt(file, delimiter=",")
        doubt = random.random((len(truth), 1))
        boxes = metrics.held(truth) * (1 + random.uniform(-0.1, 0.1, truth.shape) * doubt**3)
        boxes[doubt[:, 0] > 0.95] = np.nan
        write_rows(tmp_path / f"{file.parent.name}.txt", np.hstack([boxes, 1 - doubt, doubt / 100]))
    ours, theirs = scored(sequences, tmp_path), independent.figures(sequences, tmp_path)
    assert [ours[key] for key in ("success", "precision", "f_score", "milliseconds")] == pytest.approx(
        [theirs[key] for key in ("AUC", "P20", "F", "ms")], abs=2e-4
    )


@pytest.fixture(scope="module")
def published(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    with tarfile.open(shared / "published.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize(
    ("tracker", "benchmark", "success", "precision"),
    [
        ("SiamFCpp-AlexNet", "OTB2015", 0.6797, 0.8841),
        ("SiamFCpp-GoogLeNet", "OTB2015", 0.6825, 0.8959),
        ("SiamRPN++", "OTB2015", 0.6955, 0.9054),
        ("NanoTrackV3", "DTB70", 0.6287, 0.8126),
        ("AutoTrack", "UAV123_10fps", 0.4820, 0.6540),
    ],
)
def test_reproduces_published_results(published, tracker, benchmark, success, precision):
    whole_tiger = ["--truth", f"Tiger1={published}/groundtruth/OTB2015_Tiger1_frames1-354.txt"]
    options = whole_tiger if tracker.startswith("SiamFCpp") else []
    got = scored(published / "groundtruth" / benchmark, published / "results" / tracker / benchmark, *options)
    assert got["name"] == tracker
    assert (got["success"], got["precision"]) == pytest.approx((success, precision), abs=0.001)


def test_short_missing_or_doubtful_results_name_the_sequence(tmp_path):
    truth, run = tmp_path / "truth", tmp_path / "run"
    for name in ("Jogging-1", "Human4-2"):
        write_rows(truth / f"{name}.txt", [BOX] * 3)
    write_rows(run / "jogging_1.txt", [BOX] * 3)
    assert "no results for Human4-2" in siamfcpp("score", truth, run, fails=True)
    assert list(scored(truth, run, "-s", "jog*")["sequences"]) == ["Jogging-1"]
    write_rows(run / "Human4.txt", [BOX] * 2)
    assert re.search("Human4-2: .* has 2 rows, but the ground truth has 3", siamfcpp("score", truth, run, fails=True))
    write_rows(run / "Jogging.1.txt", [BOX] * 3)
    assert "Jogging-1: both" in siamfcpp("score", truth, run, fails=True)


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    truth, report = tmp_path / "truth", tmp_path / "page.html"
    runs = [tmp_path / "<b>$_$", tmp_path / "_plain"]
    write_rows(truth / "<script>.txt", [BOX] * 3)
    write_rows(runs[0] / "<script>.txt", [[*BOX, 1], [*BOX, 0.9], [*FAR, 0.2]])
    write_rows(runs[1] / "<script>.txt", [BOX] * 3)
    assert [each["precision"] for each in scored(truth, *runs, "--report", report)] == pytest.approx([2 / 3, 1])
    page = report.read_text()
    assert "&lt;script&gt;" in page and "&lt;b&gt;$_$: AUROC 1.000" in page
    assert not re.search("<script|<b>|href=", page)
    assert re.findall('src="([a-z]+)', page) == ["data"] * 5
    assert "exists already" in siamfcpp("score", truth, runs[0], "--report", report, fails=True)
    assert report.read_text() == page


def test_the_report_never_replaces_what_it_scores(tmp_path):
    truth, run = (write_rows(tmp_path / name, [BOX] * 3) for name in ("truth.txt", "run.txt"))
    assert "named twice" in siamfcpp("score", truth, run, "--report", run, "--overwrite", fails=True)
    assert run.read_text() == truth.read_text()
