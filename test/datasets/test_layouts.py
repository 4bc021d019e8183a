"""Each benchmark's folders in small. Frames are empty files, since only their choice and order are checked."""

import json
from pathlib import Path

import numpy as np
import pytest
from benchmark_support import scored, write, write_rows

from siamfcpp_ros import UserError
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.layouts import UAV123_PARTS


def frames(folder, pattern, first, last):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(first, last + 1):
        (folder / pattern.format(number)).touch()


def truth(path, rows, separator=","):
    write_rows(path, [[row, 5, 10, 10] for row in range(1, rows + 1)], separator)


def flags(path, count, *raised):
    write_rows(path, [[int(index in raised) for index in range(count)]])


def spans(dataset):
    sources = {clip.name: clip.open() for clip in dataset}
    return {name: (source.paths[0].stem, source.paths[-1].stem, source.fps) for name, source in sources.items()}


def test_otb(tmp_path):
    for name, first, last, rows in (
        ("David", 1, 770, 471),
        ("Football1", 1, 81, 74),
        ("Tiger1", 1, 354, 354),
        ("BlurCar1", 247, 250, 4),
    ):
        frames(tmp_path / name / "img", "{:04}.jpg", first, last)
        truth(tmp_path / name / "groundtruth_rect.txt", rows, "\t")
    for name in ("Jogging", "Human4"):
        frames(tmp_path / name / "img", "{:04}.jpg", 1, 3)
        for target in (1, 2):
            truth(tmp_path / name / f"groundtruth_rect.{target}.txt", 3)
    write(tmp_path / "Human4/groundtruth_rect.1.txt", "")
    write(tmp_path / "__MACOSX/groundtruth_rect.txt", "\0")
    flags(tmp_path / "att/david.txt", 11, 0, 10)
    dataset = open_dataset(tmp_path)
    assert spans(dataset) == {
        "BlurCar1": ("0247", "0250", 30),
        "David": ("0300", "0770", 30),
        "Football1": ("0001", "0074", 30),
        "Tiger1": ("0006", "0354", 30),
        **dict.fromkeys(["Human4-2", "Jogging-1", "Jogging-2"], ("0001", "0003", 30)),
    }
    assert dataset.only(["tiger1"]).clips[0].truth[0, 0] == 6
    assert dataset.only(["David"]).clips[0].attributes == ("illumination variation", "low resolution")
    (tmp_path / "David/img/0400.jpg").unlink()
    with pytest.raises(UserError, match=r"David is frames 300-770 .* lacks 400"):
        spans(dataset)


def test_dtb70_in_the_folder_that_its_archive_makes(tmp_path):
    frames(tmp_path / "DTB70/Gull2/img", "{:05}.jpg", 1, 3)
    truth(tmp_path / "DTB70/Gull2/groundtruth_rect.txt", 3)
    flags(tmp_path / "DTB70/att/Gull2.txt", 11, 0, 10)
    dataset = open_dataset(tmp_path)
    assert (dataset.name, spans(dataset)) == ("DTB70", {"Gull2": ("00001", "00003", 30)})
    assert dataset.clips[0].attributes == ("scale variation", "motion blur")


def test_uav123_uav20l_and_10fps(tmp_path):
    full, tenth = tmp_path / "UAV123", tmp_path / "UAV123_10fps"
    frames(full / "data_seq/UAV123/car16", "{:06}.jpg", 1, 420)
    frames(full / "data_seq/UAV123/car1_s", "{:06}.jpg", 1, 5)
    frames(tenth / "data_seq/UAV123_10fps/car16", "{:06}.jpg", 1, 141)
    for name, rows in (("UAV123/car16_1", 415), ("UAV123/car16_2", 6), ("UAV123/car1_s", 4), ("UAV20L/car16", 420)):
        truth(full / f"anno/{name}.txt", rows)
    truth(tenth / "anno/UAV123_10fps/car16_2.txt", 3)
    flags(full / "anno/UAV20L/att/car16.txt", 12, 2)
    assert spans(open_dataset(full)) == {
        "car1_s": ("000001", "000004", 30),
        "car16_1": ("000001", "000415", 30),
        "car16_2": ("000415", "000420", 30),
    }
    for long in (open_dataset(full, "uav20l"), open_dataset(full / "anno/UAV20L")):
        assert (spans(long), long.clips[0].attributes) == ({"car16": ("000001", "000420", 30)}, ("low resolution",))
    for slow in (open_dataset(tenth), open_dataset(tmp_path, "UAV123@10fps")):
        assert spans(slow) == {"car16_2": ("000139", "000141", 10)}
    with pytest.raises(UserError, match="it has UAV123, UAV20L"):
        open_dataset(full, "val")


def test_uav123_cuts_are_those_of_got10k():
    got10k = pytest.importorskip("got10k")
    for subset in json.loads((Path(got10k.__file__).parent / "datasets/uav123.json").read_text()).values():
        for name, theirs in subset.items():
            assert UAV123_PARTS.get(name, (name, 1)) == (theirs["folder_name"], theirs["start_frame"])


@pytest.mark.parametrize("toolkit", ["UAV-benchmark-SOT_v1.0", "UAV-benchmark-S/UAV-benchmark-SOT_v1.0"])
@pytest.mark.parametrize("given", ["", "UAV-benchmark-S"])
def test_uavdt(tmp_path, toolkit, given):
    frames(tmp_path / "UAV-benchmark-S/S0101", "img{:06}.jpg", 1, 3)
    truth(tmp_path / toolkit / "anno/S0101_gt.txt", 3)
    flags(tmp_path / toolkit / "anno/att/S0101_att.txt", 9, 3)
    dataset = open_dataset(tmp_path / given)
    assert spans(dataset) == {"S0101": ("img000001", "img000003", 30)}
    assert dataset.clips[0].attributes == ("small object",)


def test_visdrone(tmp_path):
    name = "uav0000011_00000_s"
    for split, folder, rows in (("test-challenge", "initialization", 1), ("test-dev", "annotations", 3)):
        frames(tmp_path / f"VisDrone2019-SOT-{split}/sequences" / name, "img{:07}.jpg", 1, 3)
        truth(tmp_path / f"VisDrone2019-SOT-{split}/{folder}/{name}.txt", rows)
    flags(tmp_path / f"VisDrone2019-SOT-test-dev/attributes/{name}_attr.txt", 12, 2)
    dev, challenge = open_dataset(tmp_path), open_dataset(tmp_path, "test-challenge")
    assert spans(dev) == spans(challenge) == {name: ("img0000001", "img0000003", 30)}
    assert dev.clips[0].attributes == ("camera motion",)
    assert (dev.clips[0].withheld, challenge.clips[0].withheld) == (False, True)


@pytest.mark.parametrize("group", ["bus", ""])
def test_lasot(tmp_path, group):
    for name in ("bus-2", "bus-10"):
        frames(tmp_path / group / name / "img", "{:08}.jpg", 1, 4)
        truth(tmp_path / group / name / "groundtruth.txt", 4)
        write(tmp_path / group / name / "full_occlusion.txt", "0,1,0,0")
        write(tmp_path / group / name / "out_of_view.txt", "0,0,0,1")
    assert list(spans(open_dataset(tmp_path))) == ["bus-2", "bus-10"]
    write(tmp_path / "testing_set.txt", "bus-10\r\n")
    dataset = open_dataset(tmp_path)
    assert (dataset.rules, list(spans(dataset))) == ("lasot", ["bus-10"])
    np.testing.assert_array_equal(dataset.clips[0].truth[:, 0], [1, np.nan, 3, np.nan])
    write(tmp_path / "testing_set.txt", "bus-10\ncat-1\n")
    with pytest.raises(UserError, match="missing: cat-1"):
        open_dataset(tmp_path)


def test_lasot_toolkit_annotations(tmp_path):
    truth(tmp_path / "annos/bus-2.txt", 3)
    write(tmp_path / "annos/absent/bus-2.txt", "0\n1\n0\n")
    flags(tmp_path / "annos/att/bus-2.txt", 14, 5)
    for dataset in (open_dataset(tmp_path), open_dataset(tmp_path / "annos")):
        assert (dataset.rules, dataset.clips[0].attributes) == ("lasot", ("rotation",))
        np.testing.assert_array_equal(dataset.clips[0].truth[:, 0], [1, np.nan, 3])


def test_got10k_and_trackingnet_default_to_their_test_sets(tmp_path):
    for name, rows in (("test/GOT-10k_Test_000001", 1), ("val/GOT-10k_Val_000001", 3)):
        frames(tmp_path / "got" / name, "{:08}.jpg", 1, 3)
        truth(tmp_path / "got" / name / "groundtruth.txt", rows)
    for chunk, rows in (("TEST", 1), ("TRAIN_0", 11)):
        frames(tmp_path / "net" / chunk / "frames/-a_0", "{}.jpg", 0, 10)
        truth(tmp_path / "net" / chunk / "anno/-a_0.txt", rows)
    for folder, subset, server, expected in (
        ("got", None, "GOT-10k", {"GOT-10k_Test_000001": ("00000001", "00000003", 10)}),
        ("got", "val", None, {"GOT-10k_Val_000001": ("00000001", "00000003", 10)}),
        ("net", None, "TrackingNet", {"-a_0": ("0", "10", 30)}),
        ("net", "train_0", None, {"-a_0": ("0", "10", 30)}),
    ):
        dataset = open_dataset(tmp_path / folder, subset)
        assert (dataset.submission, spans(dataset)) == (server, expected)


def test_own_sequences_in_groups(tmp_path):
    for name, rows in (("day/a", 11), ("night/b", 12)):
        frames(tmp_path / name / "img", "{}.png", 1, 11)
        truth(tmp_path / name / "groundtruth.txt", rows)
    dataset = open_dataset(tmp_path, fps=5)
    assert [clip.attributes for clip in dataset] == [("day",), ("night",)]
    assert spans(dataset.only(["a"])) == {"a": ("1", "11", 5)}
    with pytest.raises(UserError, match=r"b: 11 frames in .* for 12 rows"):
        spans(dataset)
    truth(tmp_path / "night/a/groundtruth.txt", 1)
    with pytest.raises(UserError, match="more than one sequence named a"):
        open_dataset(tmp_path)


def test_letter_case_leaves_out_no_sequence(tmp_path):
    for name, file, images, suffix in (("a", "groundtruth.txt", "img", "txt"), ("b", "GroundTruth.TXT", "IMG", "TXT")):
        frames(tmp_path / "own" / name / images, "{}.png", 1, 3)
        truth(tmp_path / "own" / name / file, 3)
        truth(tmp_path / f"flat/{name}.{suffix}", 3)
    assert list(spans(open_dataset(tmp_path / "own"))) == ["a", "b"]
    assert list(scored(tmp_path / "flat", tmp_path / "flat")["sequences"]) == ["a", "b"]


def test_a_folder_of_benchmarks_or_of_nothing_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not a data set"):
        open_dataset(tmp_path)
    truth(tmp_path / "UAV123/anno/UAV123/car3.txt", 1)
    truth(tmp_path / "UAVDT/anno/S0101_gt.txt", 1)
    with pytest.raises(UserError, match="several benchmarks"):
        open_dataset(tmp_path)


def test_real_sequences_have_their_own_rates(shared):
    dataset = open_dataset(shared / "sequences")
    assert len(dataset.clips) == 30
    assert [clip.open().fps for clip in dataset.only(["*BMX3", "*wakeboard7"])] == [30, 10]
