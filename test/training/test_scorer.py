"""`siamfcpp calibrate`, and the fit that it makes."""

import json

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from siamfcpp_ros import State, Tracker
from siamfcpp_ros.cli.main import main
from siamfcpp_ros.evaluation.staging import KINDS, Stretch, stage
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.evidence import CUES
from siamfcpp_ros.training.scorer import SIGNS, Record, fit, folds


def drawn(weights, count=8000):
    """Pairs of hypotheses, of which one or neither is the target, as the weights have it."""
    rng = np.random.default_rng(0)
    judgement = np.arange(2 * count) // 2
    record = Record(rng.normal(size=(2 * count, len(SIGNS))), np.zeros(2 * count), judgement, judgement // 100)
    reach, draw = record.probabilities(weights).reshape(-1, 2).cumsum(axis=1), rng.random((count, 1))
    return record._replace(iou=0.8 * (np.diff(draw < reach, prepend=False)).ravel())


def test_the_fit_gives_back_the_true_weights_and_does_as_well_on_other_sequences():
    weights = np.where(SIGNS, SIGNS, -1) * np.random.default_rng(1).uniform(0.1, 0.5, len(SIGNS))
    record = drawn(weights)
    assert fit(record, 0 * weights) == pytest.approx(weights, abs=0.1)
    crossed = sum(held.loss(fitted) for held, fitted in folds(record, 0 * weights))
    assert crossed == pytest.approx(record.loss(weights), rel=0.02)


def test_a_little_footage_moves_the_weights_little():
    prior = SIGNS * 0.5
    assert fit(drawn(SIGNS * 0.1, 3), prior) == pytest.approx(prior, abs=0.15)


def test_a_cue_never_gets_the_wrong_sign():
    weights = SIGNS * 0.5
    weights[2 * CUES.index("colours")] = -1
    fitted = fit(drawn(weights, 2000), 0 * weights)
    assert fitted[2 * CUES.index("colours")] == 0 and fitted[2 * CUES.index("score")] > 0.2
    assert (fitted * SIGNS >= 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_staged_truth_stays_on_the_target(kind):
    truth = np.array([(100 + index, 90, 20, 16) for index in range(60)], float)
    pictures = [cv2.rectangle(np.full((200, 320, 3), 60, np.uint8), box.astype(int), (250,) * 3, -1) for box in truth]
    own = Stretch("own", pictures, truth, np.ones(60, bool), 1 / 30)
    other = Stretch("other", [pictures[0] * 0 + 60], truth[:1], np.ones(1, bool), 1 / 30)
    stands_out, absent = [], 0
    for seed in range(6):
        for _, picture, box, _ in stage(own, kind, other, np.random.default_rng(seed)):
            absent += box is not None and np.isnan(box[0])
            if box is not None and min(box[:2]) > 0 and (box[:2] + box[2:] < picture.shape[1::-1]).all():
                x, y = (box[:2] + box[2:] / 2).astype(int)
                stands_out.append(abs(picture[y, x].mean() - np.median(picture[::9, ::9])) > 25)
    assert np.mean(stands_out) > 0.95 and (absent > 20) == (kind not in ("plain", "look"))


def sequences(folder, count, frames=40):
    for seed in range(count):
        footage, place = Footage((320, 240), frames, seed=seed), folder / f"clip{seed}"
        (place / "img").mkdir(parents=True)
        for index in range(frames):
            cv2.imwrite(str(place / f"img/{index + 1:04}.jpg"), footage.picture(index))
        np.savetxt(place / "groundtruth.txt", footage.truth(), delimiter=",")
    return footage


def test_calibrate_stores_a_scorer_that_the_model_then_tracks_with(tmp_path):
    footage = sequences(tmp_path / "data", 3)
    result = CliRunner().invoke(main, ["calibrate", "fast", str(tmp_path / "data"), str(tmp_path / "m"), "--rounds=1"])
    assert result.exit_code == 0 and "Cross entropy on 3 sequences" in result.output, result.output
    stored, tracker = (
        json.loads((tmp_path / "m/model.json").read_text())["spec"]["calibration"],
        Tracker(tmp_path / "m"),
    )
    assert set(stored) == {*CUES, "quality"} and tracker.scorer.table == stored != Tracker("fast").scorer.table
    tracker.init(footage.picture(0), footage.box(0))
    assert all(tracker.update(footage.picture(index)).state == State.TRACKING for index in range(1, 20))


def test_calibrate_refuses_footage_that_is_too_short(tmp_path):
    sequences(tmp_path / "data", 1, frames=10)
    result = CliRunner().invoke(main, ["calibrate", "fast", str(tmp_path / "data"), str(tmp_path / "m")])
    assert result.exit_code == 1 and "needs 40 frames" in result.output and not (tmp_path / "m").exists()
