"""MOT's and CVAT's labels, and files that disagree, wherever labels are read."""

import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from benchmark_support import scored, siamfcpp, write, write_footage, write_rows
from click.testing import CliRunner

from siamfcpp_ros import UserError
from siamfcpp_ros.bags.truth import read_flight_labels
from siamfcpp_ros.cli.main import main
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.evaluation import benchmark_report
from siamfcpp_ros.imaging.video import VideoWriter

BOXES = np.array([[100 + 5 * frame, 50 + frame, 30, 40] for frame in range(8)], float)
HIDDEN = np.where(np.arange(8)[:, None] == 3, np.nan, BOXES)
MOT_HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"


def in_a_flight(path, chosen=None):
    return read_flight_labels(path, 10**18 + np.arange(8) * 10**8, 10, chosen)


def shown(boxes):
    return [(frame, box) for frame, box in enumerate(boxes.tolist()) if not np.isnan(box[0])]


def mot(boxes, key=1, tail="1,1,1.0", first=1):
    return "".join(f"{frame + first},{key},{','.join(map(str, box))},{tail}\n" for frame, box in shown(boxes))


def shape(box, more=""):
    x, y, width, height = box
    return f'<box label="car" {more} xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"/>'


def cvat_track(frames, key=0, label="car", boxes=BOXES):
    shapes = [shape(boxes[abs(frame)], f'frame="{abs(frame)}" outside="{int(frame < 0)}"') for frame in frames]
    return f'<track id="{key}" label="{label}">{"".join(shapes)}</track>'


def cvat(content, meta="<job><start_frame>0</start_frame><stop_frame>7</stop_frame></job>"):
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{content}</annotations>"


def cvat_images(names, shapes=None):
    """In CVAT's own order, which has 10 before 2."""
    images = sorted(zip(names, shapes or map(shape, BOXES), strict=True))
    return cvat("".join(f'<image id="{key}" name="{name}">{each}</image>' for key, (name, each) in enumerate(images)))


def saved(folder, name, text):
    archive, _, member = name.partition(":")
    if not member:
        return write(folder / name, text)
    with zipfile.ZipFile(folder / archive, "w") as file:
        file.writestr(member, text)
    return folder / archive


FRAME_NAMES = [f"frame_{frame:06}" for frame in range(8)]
POLYGONS = [f'<polygon label="car" points="{x},{y};{x + w},{y + 9};{x + 9},{y + h}"/>' for x, y, w, h in BOXES]
RIGHT = {
    "MOT16": ("gt.txt", mot(HIDDEN), HIDDEN),
    "MOT15": ("gt.txt", mot(HIDDEN, tail="1,4.5,7.25,0"), HIDDEN),
    "MOT results": ("gt.txt", mot(HIDDEN, -1, "0.9,-1,-1,-1"), HIDDEN),
    "MOT with its header": ("gt.csv", MOT_HEADER + mot(HIDDEN, tail="1,-1,-1,-1"), HIDDEN),
    "MOT from 0": ("gt.txt", mot(HIDDEN, first=0), HIDDEN),
    "MOT from CVAT": ("a.zip:gt/gt.txt", mot(HIDDEN), HIDDEN),
    "video": ("a.zip:annotations.xml", cvat(cvat_track([0, 1, 2, -3, 4, 5, 6, 7])), HIDDEN),
    "key frames": ("a.xml", cvat(cvat_track([0, 2, -3]) + cvat_track([4, 7], 1)), HIDDEN),
    "images of a video": ("a.xml", cvat_images(FRAME_NAMES), BOXES),
    "images by name": ("a.xml", cvat_images([f"{frame + 7}.jpg" for frame in range(8)]), BOXES),
    "polygons": ("a.xml", cvat_images(FRAME_NAMES, POLYGONS), BOXES),
}


@pytest.mark.parametrize("form", RIGHT)
def test_a_flight_and_a_score_read_the_same_boxes(tmp_path, form):
    name, text, boxes = RIGHT[form]
    path = saved(tmp_path, name, text)
    labels = in_a_flight(path)
    assert labels.frames.tolist() == list(range(8))
    np.testing.assert_allclose(labels.boxes, boxes)
    results = write_rows(tmp_path / "run.txt", np.vstack([BOXES[:5], BOXES[5:] + 9]))
    assert scored(path, results)["ao"] == scored(write_rows(tmp_path / "plain.txt", boxes), results)["ao"] < 0.9


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", mot(BOXES) + mot(BOXES + 50, 2), "several objects. Choose with --object: 1, 2"),
        ("a.txt", mot(BOXES[:4]) + mot(BOXES[4:], 2, first=5), "several objects"),
        ("a.txt", mot(BOXES) * 2, "line 9: an earlier line labels the same frame"),
        ("a.txt", mot(BOXES, tail="0,1,1"), "to be ignored"),
        ("a.txt", mot(BOXES / 640), "look normalised"),
        ("a.txt", mot(BOXES, tail="1,1"), "MOT has 9 or 10 columns"),
        ("a.txt", mot(BOXES, first=10**12), "can be read"),
        ("a.txt", mot(BOXES[:2]) + mot(BOXES[:1], first=9_999_999), "only 0 to 1,000,000"),
        ("a.txt", "".join(mot(BOXES[:1], n, first=f) for n in range(11) for f in (1, 999_999)), "frames in all"),
        ("a.csv", "frame,id,x,y,w,h,conf\n" + mot(BOXES, 1, "1") + mot(BOXES, 2, "1"), "from 0, or from 1"),
        ("a.xml", cvat(cvat_track([0, 1, -2]) + cvat_track([4, 5, -6], 1, "dog")), r"0 \(car\), 1 \(dog\)"),
        ("a.xml", cvat(cvat_track([0, 1]), "<project><tasks><task/><task/></tasks></project>"), "several videos"),
        ("a.xml", cvat_images(FRAME_NAMES, [2 * shape(box) for box in BOXES]), "no tracks to tell them apart"),
        ("a.xml", "<annotation><object/></annotation>", "begins with <annotation>"),
        ("a.zip:obj_train_data/frame_000000.txt", "0 0.5 0.5 0.1 0.1", "neither annotations.xml nor gt.txt"),
        ("a.json", "{}", "is JSON"),
    ],
)
def test_doubtful_labels_are_refused_everywhere(tmp_path, name, text, message):
    path = saved(tmp_path, name, text)
    for read in in_a_flight, open_dataset:
        with pytest.raises(UserError, match=message):
            read(path)


def test_many_objects_in_a_long_video_take_little_memory(tmp_path):
    path = write(tmp_path / "gt.txt", "".join(mot(BOXES, key, first=1 + 4999 * key) for key in range(200)))
    tracemalloc.start()
    assert len(open_dataset(path, object_id=199).clips[0].truth) == 8
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("labels", ["annotations.xml", "gt/gt.txt", "groundtruth.txt"])
@pytest.mark.parametrize("beside_the_video", [True, False])
def test_tracks_lines_for_dropped_frames_are_not_scored(tmp_path, labels, beside_the_video):
    kept = [0, 1, 2, 3, 4, 8, 9, 10]
    with VideoWriter(tmp_path / ("video.mp4" if beside_the_video else "elsewhere/a.mp4"), 10) as video:
        for number in kept:
            video.write(np.zeros((120, 200, 3), np.uint8), stamp=number / 10)
    rows = np.full((11, 6), np.nan)
    rows[kept] = np.column_stack([BOXES, np.ones((8, 2))])
    texts = {"annotations.xml": cvat(cvat_track(range(8))), "gt/gt.txt": mot(BOXES)}
    path = write(tmp_path / labels, texts[labels]) if labels in texts else write_rows(tmp_path / labels, BOXES)
    results = write_rows(tmp_path / "run.txt", rows)
    assert scored(path, results)["ao"] == 1
    if labels == "gt/gt.txt":  # which may end before the video does
        write(path, mot(BOXES[:7]))
        assert scored(path, results)["ao"] == 1 if beside_the_video else "beside the labels" in refused(path, results)


def refused(*paths):
    return CliRunner().invoke(main, ["score", *map(str, paths)]).output


def test_an_object_is_chosen_by_its_id(tmp_path):
    path = write(tmp_path / "gt.txt", mot(BOXES + 200, 1) + mot(HIDDEN, 4))
    np.testing.assert_array_equal(in_a_flight(path, 4).boxes, HIDDEN)
    assert scored(path, write_rows(tmp_path / "run.txt", BOXES), "--object", 4)["ao"] == 1
    with pytest.raises(UserError, match=r"it has: 1, 4"):
        in_a_flight(path, 2)


def test_frames_that_are_skipped_or_ignored_are_not_absent(tmp_path):
    every_other = np.where(np.arange(8)[:, None] % 2, np.nan, BOXES)
    path = write(tmp_path / "gt.txt", mot(every_other).replace("54.0,30.0,40.0,1,", "54.0,30.0,40.0,0,"))
    assert in_a_flight(path).frames.tolist() == [0, 2, 6]
    figures = scored(path, write_rows(tmp_path / "run.txt", BOXES))
    assert (figures["f_score"], figures["true_negative_rate"]) == (1, None)


def test_results_in_mots_layout_have_no_row_while_lost(tmp_path):
    truth, lost = write_rows(tmp_path / "truth.txt", BOXES), np.vstack([HIDDEN[:7], [np.nan] * 4])
    run = write(tmp_path / "run.txt", mot(lost, tail="0.5,-1,-1,-1"))
    assert scored(truth, run)["precision"] == 6 / 8
    assert "a second box" in siamfcpp("score", truth, write(run, mot(BOXES) + mot(BOXES, 2)), fails=True)
    assert "has 9 rows" in siamfcpp("score", truth, write(run, mot(BOXES, first=2)), fails=True)


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        ("a centre and a size", BOXES + np.array([15, 20, 0, 0])),
        ("corner", np.hstack([BOXES[:, :2], BOXES[:, :2] + BOXES[:, 2:]])),
        ("y,x,height,width", BOXES[:, [1, 0, 3, 2]]),
    ],
)
def test_files_that_agree_only_in_another_layout_are_refused(tmp_path, layout, rows):
    plain, other = write_rows(tmp_path / "plain.txt", BOXES), write_rows(tmp_path / "other.txt", rows)
    assert layout in siamfcpp("score", plain, other, fails=True)
    assert layout in siamfcpp("score", other, plain, fails=True)


def test_the_picture_shows_that_a_still_targets_numbers_are_corners(tmp_path):
    write_footage(tmp_path / "img", length=2)
    write_rows(tmp_path / "groundtruth.txt", [[150, 100, 200, 160]] * 2)
    with pytest.raises(UserError, match="fit the 320x240 picture only if read as two corners"):
        open_dataset(tmp_path)
    write_rows(tmp_path / "groundtruth.txt", [[50, 40, 200, 160]] * 2)
    assert open_dataset(tmp_path).clips[0].truth[0].tolist() == [50, 40, 200, 160]


def test_rows_of_different_frames_are_not_compared(tmp_path):
    def numbered(name, frames):
        rows = "".join(f"{frame},100,50,30,40\n" for frame in frames)
        return write(tmp_path / name, "frame,x,y,w,h\n" + rows)

    truth = numbered("truth.csv", [0, 5, 10])
    assert scored(truth, numbered("run.csv", [1, 6, 11]))["ao"] == 1
    assert "different frame numbers" in siamfcpp("score", truth, numbered("run.csv", [0, 1, 2]), fails=True)


@pytest.mark.parametrize("layout", ["plain", "MOT", "CVAT", "index"])
def test_training_and_evaluation_read_the_same_layouts(tmp_path, monkeypatch, layout):
    folder = tmp_path / "data/flight"
    boxes = write_footage(folder / "img1", length=8).round(1)
    first = 0 if layout == "plain" else 2
    labelled = np.where(np.arange(8)[:, None] < first, np.nan, boxes)
    if layout == "plain":
        write_rows(folder / "groundtruth.txt", boxes)
    elif layout == "MOT":
        write(folder / "gt/gt.txt", mot(labelled) + mot(boxes[:2], 2))
        write(folder / "seqinfo.ini", "[Sequence]\nframeRate=25\n")
    elif layout == "CVAT":
        size = "<original_size><width>160</width><height>120</height></original_size>"
        write(folder / "annotations.xml", cvat(cvat_track(range(2, 8), boxes=boxes / 2), size))
    else:
        entries = (
            {"file": f"flight/img1/{n + 1}.jpg", "video": "flight", "frame": n, "objects": [{"box": box, "track": 1}]}
            for n, box in shown(labelled)
        )
        write(folder.parent / "index.jsonl", "\n".join(map(json.dumps, entries)))
    clip = open_dataset(folder.parent).clips[0]
    np.testing.assert_allclose(clip.truth, boxes[first:])
    assert clip.open().fps == (25 if layout == "MOT" else 30)
    track = find_datasets([folder.parent])[0].tracks[0]
    assert [each.frame for each in track] == list(range(first, 8))
    np.testing.assert_allclose([each.box[2:] for each in track], boxes[first:, 2:])
    monkeypatch.setattr(benchmark_report, "write_report", lambda *_: None)
    siamfcpp("eval", folder.parent, "--out", tmp_path / "out", "--engine", "onnxruntime", "--jobs", 1)
    assert scored(folder.parent, tmp_path / "out")["success"] > 0.5


def test_damaged_labels_are_read_or_refused_but_never_crash(tmp_path):
    random, refused = np.random.default_rng(2), 0
    for _ in range(300):
        name, text, _ = RIGHT[random.choice(list(RIGHT))]
        text = list(text)
        text[random.integers(len(text))] = random.choice([*',;\n "-.e90', ""])
        try:
            labels = in_a_flight(saved(tmp_path, name, "".join(text)))
        except UserError:
            refused += 1
        else:
            assert len(labels.frames) == len(labels.boxes) and (np.diff(labels.frames) > 0).all()
    assert 0 < refused < 300
