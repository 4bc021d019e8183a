import json
import tarfile

import cv2
import numpy as np
import pytest
from training_support import corners, write_indexed, write_scene, write_video

from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.training.pairs import PairMaker
from siamfcpp_ros.training.recipe import PairSettings, load_recipe
from siamfcpp_ros.training.sampler import Sampler


def test_got10k_leaves_out_absent_frames(tmp_path):
    video = tmp_path / "train/GOT-10k_Train_000001"
    write_video(video, video, {"absence.label": "0\n1\n0\n"})
    (tmp_path / "train/list.txt").write_text("GOT-10k_Train_000001\n")
    [track] = find_datasets([tmp_path])[0].tracks
    assert [(each.frame, each.box[0], each.image.name) for each in track] == [
        (0, 20, "00000001.jpg"),
        (2, 40, "00000003.jpg"),
    ]


def test_lasot_takes_only_the_training_split(tmp_path):
    for name in ("kite-1", "kite-2"):
        video = tmp_path / "kite" / name
        write_video(video, video / "img", {"full_occlusion.txt": "0,1,0", "out_of_view.txt": "0,0,1"})
    with pytest.raises(UserError, match=r"training_set\.txt"):
        find_datasets([tmp_path])
    (tmp_path / "training_set.txt").write_text("kite-2\r\n\r\n")
    [[only]] = find_datasets([tmp_path])[0].tracks
    assert (only.frame, only.category, only.image.parent.parent.name) == (0, "kite", "kite-2")


def test_coco_gives_outlines_and_skips_crowds(tmp_path):
    box = [10, 20, 30, 40]
    write_scene(tmp_path / "train2017/a.jpg", box)
    label = {"image_id": 7, "category_id": 3, "bbox": box, "segmentation": [np.ravel(corners(box)).tolist()]}
    content = {
        "images": [{"id": 7, "file_name": "a.jpg"}],
        "categories": [{"id": 3, "name": "car"}],
        "annotations": [label, label | {"iscrowd": 1, "segmentation": {"counts": []}}],
    }
    (tmp_path / "annotations").mkdir()
    (tmp_path / "annotations/instances_train2017.json").write_text(json.dumps(content))
    [[only]] = find_datasets([tmp_path])[0].tracks
    assert (only.category, list(only.box), only.outline.tolist()) == ("car", box, corners(box))
    assert only.image.is_file()


def test_a_folder_of_archives_equals_the_unpacked_data(tmp_path):
    unpacked = write_indexed(tmp_path / "tiles")
    (tmp_path / "packed").mkdir()
    with tarfile.open(tmp_path / "packed/tiles.tar.gz", "w:gz") as archive:
        archive.add(unpacked, "tiles")
    loose, packed = find_datasets([unpacked, tmp_path / "packed"])
    assert loose.name == packed.name == "tiles"
    assert [(t[0].box, t[0].image.read_bytes()) for t in loose.tracks] == [
        (t[0].box, t[0].image) for t in packed.tracks
    ]


def test_bad_data_is_named(tmp_path):
    with pytest.raises(UserError, match="holds no training data"):
        find_datasets([tmp_path])
    (tmp_path / "index.jsonl").write_text('{"file": "a.png"}')
    with pytest.raises(UserError, match="objects"):
        find_datasets([tmp_path])


def write_index(folder, *changes):
    """Three frames of one object, and more that each have some keys changed."""
    usual = {"file": "a.png", "video": "field", "objects": [{"box": [10, 20, 30, 40], "track": 0}]}
    lines = [{"frame": number} | usual | change for number, change in enumerate([{}, {}, {}, *changes])]
    (folder / "index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"objects": [{"box": [None, 20, 30, 40], "track": 0}]}, r"the box \[null, 20, 30, 40\] is not four numbers"),
        ({"objects": [{"box": ["10", 20, 30, 40], "track": 0}]}, "the box .* is not four numbers"),
        ({"objects": [{"box": [10, 20, 30], "track": 0}]}, "the box .* is not four numbers"),
        ({"objects": [{"box": [10, 20, 30, 40]}]}, "track is missing"),
        ({"frame": "3"}, "the frame '3' is not a whole number"),
        ({"frame": 2.5}, "the frame 2.5 is not a whole number"),
    ],
)
def test_a_fault_in_an_index_is_refused_with_its_line(tmp_path, change, cause):
    with pytest.raises(UserError, match=f"index.jsonl, line 4: {cause}"):
        find_datasets([write_index(tmp_path, change)])


def test_an_index_as_a_data_frame_writes_it(tmp_path):
    unseen = {"frame": 3.0, "objects": [{"box": [np.inf, np.nan, 30, 40], "track": 0}]}
    still = {"video": None, "frame": None, "objects": [{"box": [10, 20, 30, 40], "class": None, "polygon": None}]}
    [dataset] = find_datasets([write_index(tmp_path, unseen, {}, still, still | {"file": "b.png"})])
    assert [len(track) for track in dataset.tracks] == [4, 1, 1]
    [clip] = dataset.clips
    assert np.isnan(clip.truth).all(axis=1).tolist() == [False, False, False, True, False]


def test_the_shared_archives_are_read(shared):
    [videos] = find_datasets([shared / "training/davis2016.tar.gz"])
    assert (len(videos.tracks), sum(map(len, videos.tracks))) == (50, 866)


def make_pairs(folder, settings, count):
    maker = PairMaker(Sampler(find_datasets([folder]), {}, {}), settings, 255, [1])
    return [maker.make() for _ in range(count)]


def red_box(image):
    rows, columns = np.nonzero((image[..., 2].astype(int) - image[..., 1]) > 150)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


@pytest.mark.parametrize("pasted", [0, 1])
def test_the_box_follows_the_object_through_every_warp(tmp_path, pasted):
    # With one image, nothing else red can appear.
    settings = PairSettings(negative=0, deformation=1, pasted=pasted, shift=0.1)
    pairs = make_pairs(write_indexed(tmp_path, count=1), settings, 60)
    errors = np.array([red_box(pair.search) - pair.box for pair in pairs])
    assert np.abs(np.median(errors, axis=0)).max() < 1.5
    assert np.percentile(np.abs(errors), 90) < 4
    for pair in pairs:
        rows, columns = np.nonzero(pair.template[..., 3])
        assert np.abs(red_box(pair.template) - (columns.min(), rows.min(), columns.max(), rows.max())).max() < 6


def test_the_share_of_negative_pairs_is_the_recipes(tmp_path):
    pairs = make_pairs(write_indexed(tmp_path, count=20), PairSettings(), 200)
    assert 0.24 < np.mean([np.isnan(pair.box).all() for pair in pairs]) < 0.42


def test_the_shipped_recipe_makes_the_same_pairs_from_the_same_seed(tmp_path):
    settings = load_recipe("default").pairs
    once, again = (make_pairs(write_indexed(tmp_path), settings, 40) for _ in range(2))
    assert all(np.array_equal(a.search, b.search) for a, b in zip(once, again, strict=True))
    assert len({pair.search.tobytes() for pair in once}) == 40


@pytest.mark.parametrize("box", [(1500, 800, 30, 20), (600, 300, 400, 300)])
def test_a_kept_frame_is_cut_down_with_its_box(tmp_path, box):
    x, y, width, height = box
    picture = np.zeros((1080, 1920, 3), np.uint8)
    picture[y : y + height, x : x + width] = (0, 0, 255)
    cv2.imwrite(str(tmp_path / "1.png"), picture)
    np.savetxt(tmp_path / "groundtruth.txt", [box])
    [[only]] = find_datasets([tmp_path])[0].tracks
    kept, (x, y, width, height) = cv2.imdecode(np.frombuffer(only.image, np.uint8), cv2.IMREAD_COLOR), only.box
    assert kept.size < picture.size / 4
    assert red_box(kept) == pytest.approx([x, y, x + width - 1, y + height - 1], abs=1.5)
