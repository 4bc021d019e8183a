import numpy as np
import pytest
from bags_support import FOOTAGE, flown, image, record, replay, scripted, siamfcpp, stamp_of, track, write_bag

from siamfcpp_ros import Estimate, State, Tracker
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.messages import CHOICE, IMAGE, INPUT
from siamfcpp_ros.datasets.boxfiles import read_results
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.sources import open_source

AGREES = "the replay gives the node's state and box in all"


def test_a_replay_gives_the_nodes_boxes_on_a_line_for_each_frame(tmp_path):
    records, estimates = flown()
    bag = write_bag(tmp_path / "flight", records)
    assert AGREES in siamfcpp("track", bag, "--out", tmp_path / "out.txt", "--video", tmp_path / "out.mp4")
    results = read_results(tmp_path / "out.txt")
    assert len(results.boxes) == open_source(tmp_path / "out.mp4").length == 30
    for index in [0, 1, 5, 6, 7, *range(9, 30)]:
        assert np.allclose(results.boxes[index], estimates[index].box, atol=1e-3, equal_nan=True)
    assert np.allclose(results.boxes[2], FOOTAGE.box(2), atol=1e-3) and np.isfinite(results.boxes[3:5]).all()
    assert np.array_equal(results.boxes[8], results.boxes[7]) and np.isnan(results.seconds[8])


def test_a_setting_given_to_the_replay_outlasts_the_recorded_changes(tmp_path):
    flight, tracker = Flight(write_bag(tmp_path / "flight", flown()[0])), Tracker()
    notes = replay(flight, tracker, {"resize_rate": 0.0}).notes
    assert "another box in 20" in notes[-1]
    assert (tracker.settings.resize_rate, tracker.settings.coast_seconds) == (0, 0.31)


def test_a_restarted_node_on_a_looping_camera(tmp_path):
    flight = Flight(write_bag(tmp_path / "flight", flown()[0] + flown(delay=100)[0]))
    assert flight.track_frames.tolist() == [index for index in range(60) if index % 30 != 8]
    assert [each.frames for each in flight.choices if each.frames] == [[2, 3, 4], [32, 33, 34]]
    assert replay(flight, Tracker()).notes == [f"{AGREES} 58 tracks"]


def test_tracks_find_frames_whose_stamps_are_zero(tmp_path):
    flight = Flight(write_bag(tmp_path / "flight", flown(lambda _: 0)[0]))
    assert flight.track_frames.tolist() == [index for index in range(30) if index != 8]
    assert "share stamps" in flight.notes[0] and flight.fps == 20


@pytest.mark.parametrize("choices", [True, False])
def test_a_recorder_that_started_late_and_missed_a_frame(tmp_path, choices):
    kept = [each for each in flown()[0] if (choices if each[1] == CHOICE else each[2] >= stamp_of(6))]
    kept = [each for each in kept if (each[1], each[2]) != (IMAGE, stamp_of(15))]
    again = replay(Flight(write_bag(tmp_path / "flight", kept)), Tracker())
    assert "lacks the start of target 1" in again.notes[0] and "lacks 1 frames" in again.notes[1]
    assert overlaps(again.results["box"], np.delete(FOOTAGE.truth()[6:], 9, axis=0))[:19].min() > 0.3
    assert np.isnan(again.results["box"][19:]).all()


def test_a_box_tracks_a_cameras_bag_past_a_malformed_frame(tmp_path):
    records = [image(index, encoding="jpeg") for index in range(10)]
    records[4] = (*records[4][:3], records[4][3].replace(b"\xff\xd8", b"no"))
    bag, box = write_bag(tmp_path / "flight", records), ",".join(map(str, FOOTAGE.box(0)))
    assert "such as frame 4" in siamfcpp("track", bag, "--box", box, "--out", tmp_path / "out.txt")
    assert overlaps(read_results(tmp_path / "out.txt").boxes, FOOTAGE.truth()[:10]).min() > 0.4


def test_a_change_of_size_ends_the_target_and_keeps_the_results(tmp_path, caplog):
    bag = write_bag(tmp_path / "flight", [image(0), image(1), image(2, FOOTAGE.picture(2)[:100])])
    siamfcpp("track", bag, "--box", "9,9,30,30", "--out", tmp_path / "out.txt")
    assert "size changes at 0.10 s" in caplog.text
    boxes = read_results(tmp_path / "out.txt").boxes
    assert boxes[0].tolist() == [9, 9, 30, 30] and np.isnan(boxes[2]).all()


def test_the_wrong_camera_is_refused(tmp_path):
    bag = write_bag(tmp_path / "flight", [*scripted("TT"), image(0, topic="/other", stamp=5)])
    assert "the node read another topic" in siamfcpp("track", bag, "--topic", "/other", fails=True)


def test_a_tracker_without_choices_does_not_take_anothers(tmp_path):
    bag = write_bag(tmp_path / "flight", [*flown()[0], track(0, 0, Estimate(State.IDLE), 0, topic="/other/track")])
    assert [len(Flight(bag, None, topic).choices) for topic in ("/track", "/other/track")] == [3, 0]


def test_another_model_keeps_its_own_settings(tmp_path):
    tracker = Tracker()
    own, fingerprint = tracker.settings, tracker.engine.model.fingerprint.encode()
    records = [(*each[:3], each[3].replace(fingerprint, b"0" * len(fingerprint))) for each in flown()[0]]
    notes = replay(Flight(write_bag(tmp_path / "flight", records)), tracker).notes
    assert notes[0].startswith("another model flew") and tracker.settings == own


def test_a_bag_of_an_earlier_release_is_replayed_on_its_models_successor_and_says_so(tmp_path):
    former = b"b8e4cf73800c743a3d3e5f5d2d1d346cfa6c304f8552502e2708270ef7211246"  # `fast` of release 0.3.0
    fingerprint = Tracker().engine.model.fingerprint.encode()
    records = [
        (*each[:3], each[3].replace(fingerprint, former).replace(b"search_budget", b"shape_penalty"))
        for each in flown()[0]
    ]
    said = siamfcpp("track", write_bag(tmp_path / "flight", records), "--out", tmp_path / "out.txt")
    assert "the model fast of release 0.3.0 flew" in said and "shipped/fast, with their own settings" in said
    assert "coast_seconds=0.31" in said and "another release flew" in said
    assert len(read_results(tmp_path / "out.txt").boxes) == 30


def test_a_removed_setting_is_passed_over_and_the_others_apply(tmp_path):
    records = [(*each[:3], each[3].replace(b"search_budget", b"shape_penalty")) for each in flown()[0]]
    flight, tracker = Flight(write_bag(tmp_path / "flight", records)), Tracker()
    assert "shape_penalty" in flight.choices[0].message.setting_names
    release, agreement = replay(flight, tracker).notes
    assert "another release flew" in release and "state and box in all" in agreement
    assert tracker.settings.resize_rate == 0.93


def test_a_replay_tells_the_tracker_what_the_node_told_it(tmp_path, monkeypatch):
    def told(frame, sequence, **fields):
        fields = {"target_id": 1, "sequence": sequence, "zoom": 1.0, "candidates": np.zeros(0), **fields}
        return record("/tracker_input", INPUT, stamp_of(max(frame, 4)) + 13_000_000, stamp_of(frame), **fields)

    inputs = [told(3, 5, catch_up=True, zoom=1.25), told(10, 9, after_gap=True, candidates=np.arange(8.0))]
    flight, tracker, calls = Flight(write_bag(tmp_path / "flight", flown()[0] + inputs)), Tracker(), {}

    def update(_frame, stamp, after_gap=False, candidates=(), zoom=1.0, only=None):
        calls[round((stamp - stamp_of(0) / 1e9) * 20)] = after_gap, list(candidates), zoom
        return Estimate(State.LOST)

    monkeypatch.setattr(tracker, "update", update)
    replay(flight, tracker)
    special = {frame: call for frame, call in calls.items() if call != (False, [], 1)}
    assert special == {3: (False, [], 1.25), 10: (True, [(0, 1, 2, 3), (4, 5, 6, 7)], 1)} and len(calls) == 22


def test_an_interrupted_replay_keeps_the_lines_that_it_reached(tmp_path, monkeypatch):
    bag, update = write_bag(tmp_path / "flight", flown()[0]), Tracker.update

    def interrupted(tracker, frame, stamp, **told):
        if stamp > stamp_of(11) / 1e9 + 0.01:
            raise KeyboardInterrupt
        return update(tracker, frame, stamp, **told)

    monkeypatch.setattr(Tracker, "update", interrupted)
    siamfcpp("track", bag, "--out", tmp_path / "out.txt", fails=True)
    boxes = read_results(tmp_path / "out.txt").boxes
    assert len(boxes) == 12 and np.allclose(boxes[11], flown()[1][11].box, atol=1e-3)
