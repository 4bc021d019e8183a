import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from bags_support import FOOTAGE, flown, image, scripted, siamfcpp, stamp_of, track, write_bag

from siamfcpp_ros import Estimate, State, UserError
from siamfcpp_ros.bags.events import Loss, losses
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.truth import Truth, read_truth, score_table
from siamfcpp_ros.sources import open_source

STATES = "IITTTCCLLTTTCTTTLLLI"
SPARSE = {3: (10, 20, 30, 40), 7: (np.nan,) * 4, 12: (11.5, 21, 31, 41)}


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    return Flight(write_bag(tmp_path_factory.mktemp("bags") / "<flight>", scripted(STATES)))


def test_losses(flight):
    assert losses(flight, flight.published) == [
        Loss(1, 4, 5, 9, True, State.LOST),
        Loss(1, 11, 12, 13, True, State.COASTING),
        Loss(1, 15, 16, 19, False, State.LOST),
    ]


def test_a_recovery_onto_another_object_is_an_id_switch(flight, tmp_path):
    boxes = FOOTAGE.truth()[: len(STATES)]
    boxes[13:16, 0] += 100
    np.savetxt(tmp_path / "truth.txt", boxes)
    siamfcpp("report", flight.bag.path, "--out", tmp_path, "--truth", tmp_path / "truth.txt", "--no-video")
    page = (tmp_path / "report.html").read_text()
    header, row = (re.findall(">([^<]+)</t", line) for line in page[page.index("<h2>States") :].splitlines()[2:4])
    assert dict(list(zip(header, row, strict=True))[-4:-1]) == {"Losses": "3", "Recoveries": "1", "ID switches": "1"}
    assert "COASTING for 0.05 s, then an ID switch" in page and "ID switch: 0.65 s, frame 13" in page


def test_tracking_an_absent_target_is_an_id_switch_and_a_recovery_with_no_label_is_marked(flight):
    found = losses(flight, flight.published, Truth(np.array([3, 10]), np.array([FOOTAGE.box(3), [np.nan] * 4])))
    outcomes = [(loss.recovered, loss.id_switch, loss.unlabelled) for loss in found]
    assert outcomes == [(False, True, False), (True, False, True), (False, False, False)]


def test_catching_up_is_no_loss(tmp_path):
    records = [track(0, 0, Estimate(State.LOST), 1, updated=False), *scripted("TTT")[2:]]
    flight = Flight(write_bag(tmp_path / "flight", records))
    assert losses(flight, flight.published) == []


def test_the_end_of_the_stream_is_no_loss_but_an_outage_is(tmp_path):
    away = [track(index, index, Estimate(State.NO_CAMERA), 1, updated=False) for index in (2, 3, 6, 7)]
    records = scripted("TTTTTT")
    flight = Flight(write_bag(tmp_path / "flight", [*records[:4], *away[:2], *records[8:], *away[2:]]))
    assert losses(flight, flight.published) == [Loss(1, 1, 2, 4, True, State.NO_CAMERA)]


def test_times_are_those_of_the_video_however_the_recorder_ran(tmp_path):
    """The tracker is recorded for a second before the camera, whose stamps run at twice the recorder's pace."""
    records = [track(0, 0, Estimate(State.NO_CAMERA), 0, updated=False)]
    for index, letter in enumerate("TTTLLT"):
        estimate = Estimate(State.TRACKING, FOOTAGE.box(index)) if letter == "T" else Estimate(State.LOST)
        stamp = stamp_of(2 * index + 1)
        records += [image(index + 20, FOOTAGE.picture(index), stamp=stamp)]
        records += [track(index + 20, index + 1, estimate, 1, stamp=stamp)]
    siamfcpp("report", write_bag(tmp_path / "flight", records), "--out", tmp_path)
    assert (
        '<a href="recorded.mp4#t=0.3010">At 0.30 s, target 1: LOST for 0.20 s' in (tmp_path / "report.html").read_text()
    )
    assert [stamp for stamp, _ in open_source(tmp_path / "recorded.mp4")][3] == pytest.approx(0.3)


def test_the_report_needs_no_truth_and_overwrites_nothing(flight, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    siamfcpp("report", flight.bag.path, "--unmarked")
    out = tmp_path / "<flight>_report"
    page = (out / "report.html").read_text()
    assert "&lt;flight&gt;" in page and "<flight>" not in page
    assert page.count("data:image/jpeg") == 8 and "At 0.25 s, target 1: LOST for 0.20 s, recovered." in page
    assert "median 8.0 ms" in page and 'src="recorded.mp4"' in page
    marked, unmarked = (
        [frame.bgr() for _, frame in open_source(out / f"{name}.mp4")] for name in ("recorded", "unmarked")
    )
    assert len(marked) == len(unmarked) == len(STATES)
    assert marked[3][2, 2].max() < 50 < unmarked[3][2, 2].max()  # the caption
    assert "exists already" in siamfcpp("report", flight.bag.path, fails=True)
    siamfcpp("report", flight.bag.path, "--overwrite", "--no-video")


def test_a_bag_without_images_has_a_report_and_one_without_tracks_has_advice(tmp_path):
    bag = write_bag(tmp_path / "tracks", scripted("TLT")[1::2])
    assert "no pictures" in siamfcpp("report", bag, "--out", tmp_path / "out")
    assert "--box" in siamfcpp("report", write_bag(tmp_path / "camera", [image(0)]), "--out", tmp_path, fails=True)


@pytest.mark.parametrize("readable", [0, 2])
def test_a_video_has_every_frame_or_is_not_linked(tmp_path, readable):
    records = scripted("TTTT")
    records[2 * readable :: 2] = [(*each[:3], each[3].replace(b"bgr8", b"what")) for each in records[2 * readable :: 2]]
    assert "malformed" in siamfcpp("report", write_bag(tmp_path / "flight", records), "--out", tmp_path)
    assert ("recorded.mp4" in (tmp_path / "report.html").read_text()) == bool(readable)
    assert not readable or open_source(tmp_path / "recorded.mp4").length == 4


def test_an_overwritten_report_leaves_no_video_of_the_earlier_one(tmp_path):
    bag, out = write_bag(tmp_path / "flight", flown()[0]), tmp_path / "report"
    siamfcpp("report", bag, "--out", out, "--replay", "--unmarked")
    assert (out / "replay.mp4").exists()
    siamfcpp("report", bag, "--out", out, "--overwrite")
    assert sorted(path.name for path in out.iterdir()) == ["recorded.mp4", "report.html", "unmarked.mp4"]


def test_a_report_compares_a_replay_with_the_flight_where_there_is_no_ros(tmp_path):
    bag = write_bag(tmp_path / "flight", flown()[0], "SQLITE3")
    np.savetxt(tmp_path / "truth.txt", FOOTAGE.truth())
    program = "import sys; sys.modules.update(rclpy=None, torch=None); from siamfcpp_ros.cli.main import main; main()"
    options = ["--truth", tmp_path / "truth.txt", "--set", "resize_rate=0", "--out", tmp_path]
    command = [sys.executable, "-c", program, "report", bag, *options]
    _, recorded, replay, _ = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2]).splitlines()
    assert recorded.split()[:2] == ["recorded", "21"] and replay.split()[:2] == ["replay", "21"]
    assert float(recorded.split()[2]) > 0.4 and recorded.split()[2:] != replay.split()[2:]
    assert "<td>default on onnxruntime" in (tmp_path / "report.html").read_text()
    assert "--set resize_rate=0" in (tmp_path / "report.html").read_text() and (tmp_path / "replay.mp4").exists()


def test_scores_cover_labelled_frames_with_a_target_and_give_none_away(flight):
    frames = np.array([0, 2, 3, 4, 7])  # idle, wrong, right, right, lost
    boxes = FOOTAGE.truth()[frames]
    boxes[1, 0] += 100
    columns, (row,) = score_table(Truth(frames, boxes), {"run": flight.by_frame(flight.published)})
    figures = dict(zip(columns, row, strict=True))
    assert (figures["Frames"], figures["Precision"], figures["TRACKING, off target"]) == (4, 0.5, 1)
    assert figures["AO"] == pytest.approx(0.5, abs=1e-4) and figures["Success"] == pytest.approx(10 / 21)


def rows(key, line="{},{},{},{},{}\n"):
    return "".join(line.format(key(frame), *box) for frame, box in SPARSE.items())


def cvat(tracks, size=(240, 180), span="<start_frame>0</start_frame><stop_frame>4</stop_frame>"):
    meta = f"<task>{span}<original_size><width>{size[0]}</width><height>{size[1]}</height></original_size></task>"
    box = '<box frame="{}" outside="{}" occluded="0" keyframe="1" xtl="10" ytl="20" xbr="40.5" ybr="60"/>'
    tracks = [
        f'<track id="{number}" label="car">{"".join(box.format(*each) for each in boxes)}</track>'
        for number, boxes in enumerate(tracks)
    ]
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{''.join(tracks)}</annotations>"


@pytest.mark.parametrize(
    "text",
    [
        rows(int),
        "\ufeffFlight 3\r\nFrame;X;Y;Width;Height\r\n" + rows(int, "{};{};{};{};{}\r\n").replace("nan", "") + "\r\n",
        "x y w h frame\n" + rows(int, "{1} {2} {3} {4} {0}\n"),
        ",x,y,w,h\n" + rows(int),
        rows(stamp_of),
        rows(lambda frame: f"{stamp_of(frame) / 1e9 + 0.004:.3f}"),
        "timestamp (ms),x,y,w,h\n" + rows(lambda frame: stamp_of(frame) // 10**6),
        "sec,nanosec,x,y,w,h\n" + rows(lambda frame: "{},{}".format(*divmod(stamp_of(frame), 10**9))),
        "".join(reversed(rows(int).splitlines(keepends=True))),
    ],
)
def test_sparse_truth_by_frame_or_stamp(flight, tmp_path, text):
    (tmp_path / "truth.csv").write_bytes(text.encode())
    truth = read_truth(tmp_path / "truth.csv", flight)
    assert truth.frames.tolist() == list(SPARSE) and np.array_equal(truth.boxes, list(SPARSE.values()), equal_nan=True)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1,2,3,4\n" * 19, "19 rows for the bag's 20 frames"),
        ("a.txt", "1,1,2,3,4\n20,1,2,3,4\n", "line 2: no such frame: the bag's are numbered 0 to 19"),
        ("a.txt", "1,1,2,3,4\n1,1,2,3,4\n", "line 2: an earlier line"),
        ("a.txt", "time,x,y,w,h\n0.15,1,2,3,4\n", "line 2: no frame has this stamp"),
        ("a.txt", "frame,x,y,width\n1,2,3,4\n", "frame,x,y,width do not make a box"),
        ("a.txt", "frame,u,v,bw,bh\n1,5,5,3,4\n", "u,v,bw,bh do not make a box"),
        ("a.xml", "<annotations>", "not a .CVAT for video"),
        ("a.xml", cvat([]), "no such track"),
        ("a.xml", cvat([[(1, 0)], [(1, 0)]]), r"--object: 0 \(car\), 1 \(car\)"),
        ("a.xml", cvat([[(20, 0)]]), "runs to frame 20"),
        ("a.xml", cvat([[(1, 0)]], span="<stop_frame>9999999999999</stop_frame>"), "runs to frame 9999999999999"),
        ("a.xml", cvat([[(1, 0)]], (100, 100)), "labels a 100x100 video"),
    ],
)
def test_truth_that_does_not_fit_is_refused(flight, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_truth(tmp_path / name, flight)


@pytest.mark.parametrize(
    ("header", "line"),
    [("x,y,w,h,occluded", "{},2,3,4,0"), ("label,x,y,w,h", "car,{},2,3,4"), ("id,x,y,w,h", "1,{},2,3,4")],
)
def test_a_fifth_column_need_not_number_the_frames(flight, tmp_path, header, line):
    lefts = list(range(len(STATES)))[::-1]
    (tmp_path / "truth.csv").write_text("\n".join([header, *map(line.format, lefts)]))
    assert read_truth(tmp_path / "truth.csv", flight).boxes[:, 0].tolist() == lefts


def test_cvat(flight, tmp_path):
    text = cvat([[(0, 0), (1, 0), (2, 1)], [(3, 0), (4, 1)]], (120, 90))
    (tmp_path / "a.XML").write_text(text)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("annotations.xml", text)
    for name, track_id, visible in [("a.XML", None, [0, 1, 3]), ("a.zip", None, [0, 1, 3]), ("a.zip", 1, [3])]:
        truth = read_truth(tmp_path / name, flight, track_id)
        assert truth.frames.tolist() == [0, 1, 2, 3, 4]
        assert np.flatnonzero(~np.isnan(truth.boxes[:, 0])).tolist() == visible
        assert truth.boxes[3].tolist() == [20, 40, 61, 80]


def test_cvat_shapes_are_sparse_labels(flight, tmp_path):
    (tmp_path / "a.xml").write_text(cvat([[(0, 0), (1, 1)], [(3, 0), (4, 1)]]))
    assert read_truth(tmp_path / "a.xml", flight).frames.tolist() == [0, 3]
