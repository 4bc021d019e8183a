"""The camera node and the tracker as separate processes, as a newcomer first meets them."""

import itertools
import os
import subprocess
import sys
import zlib

import cv2
import numpy as np
from node_support import NEVER, box_of, overlap
from ros_support import ROOT, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CompressedImage, Image

from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.msg import Track
from siamfcpp_ros.srv import InitTarget
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import decode_compressed

CLIP = "UAV123_10fps-boat5"


def mean_overlap_through_the_nodes(ros, pictures, truth):
    """The camera plays the pictures to and fro, for as long as it takes to track as many frames."""
    (folder := ros.folder / "frames").mkdir()
    for number, picture in enumerate([*pictures, *pictures[-2:0:-1]]):
        cv2.imwrite(str(folder / f"{number}.bmp"), picture)
    true_box = {zlib.crc32(picture): Box(*map(float, box)) for picture, box in zip(pictures, truth, strict=True)}
    shown, tracks = {}, ros.listen(Track, "track")

    def on_image(image):
        shown[stamp_ns(image.header.stamp)] = true_box[zlib.crc32(image.data)]

    def paired():
        return [(track, shown[stamp]) for track in tracks if (stamp := stamp_ns(track.header.stamp)) in shown]

    ros.node.create_subscription(Image, "image", on_image, 10)
    tracker = ros.start("siamfcpp_ros", "node", history_seconds=60, camera_timeout=NEVER)
    ros.until(lambda: "ready" in tracker.log)
    ros.start("siamfcpp_ros", "node", "camera", source=folder, fps=10, subscribers=2)
    seen, box = ros.until(paired)[-1]
    assert ros.call(InitTarget, "init_target", **box._asdict(), stamp=seen.header.stamp).success

    def overlaps():
        return [overlap(box_of(track), box) for track, box in paired() if track.updated and track.target_id]

    ros.until(lambda: len(overlaps()) >= len(pictures))
    return np.nan_to_num(overlaps()).mean()


def test_camera_node_to_tracker_node(ros):
    footage = Footage((320, 240), length=20, fps=15)
    assert mean_overlap_through_the_nodes(ros, [frame.bgr() for _, frame in footage], footage.truth()) > 0.55


def test_real_drone_footage_over_dds(ros, shared):
    clip = next(clip for clip in open_dataset(shared / "sequences" / "aerial") if clip.name == CLIP)
    pictures = [frame.bgr() for _, frame in itertools.islice(clip.open(), 20)]
    assert mean_overlap_through_the_nodes(ros, pictures, clip.truth[:20]) > 0.5


def test_the_camera_compresses_on_demand_and_ends_with_its_footage(ros):
    picture = Footage((320, 240)).picture(0)
    cv2.imwrite(str(ros.folder / "0.png"), picture)
    images = ros.listen(CompressedImage, "front/compressed")
    camera = ros.start("siamfcpp_ros.nodes.camera", source=ros.folder, loop=False, remap={"image": "front"})
    ros.until(lambda: images and camera.popen.poll() == 0)
    assert cv2.PSNR(decode_compressed(images[0].data).bgr(), picture) > 28


def test_the_demo_ends_by_itself_and_leaves_a_video(tmp_path):
    command = [sys.executable, "-m", "siamfcpp_ros", "demo", "--no-window", "--seconds", "3"]
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "TRACKING" in done.stdout, done.stderr
    (video,) = tmp_path.glob("demo_output/*.mp4")
    assert cv2.VideoCapture(str(video)).read()[1].shape == (480, 640, 3)
