"""The camera node and the tracker as separate processes, as a newcomer first meets them."""

import os
import subprocess
import sys

import cv2
import numpy as np
from node_support import NEVER, box_of, overlap
from ros_support import ROOT, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import Image

from siamfcpp_ros.msg import Track
from siamfcpp_ros.srv import InitTarget
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.estimate import Box

CLIP = "UAV123_10fps-boat5"


def overlaps_from_camera_node(ros, source, truth, fps):
    """Plays `source`, and chooses the target on its first frame."""
    tracker = ros.start("siamfcpp_ros", "node", history_seconds=60, camera_timeout=NEVER)
    images, tracks = ros.listen(Image, "image", 100), ros.listen(Track, "track")
    ros.until(lambda: "ready" in tracker.log)
    camera = ros.start("siamfcpp_ros", "node", "camera", source=source, fps=fps, subscribers=2, loop=False)
    ros.until(lambda: images and tracks)
    answer = ros.call(InitTarget, "init_target", **Box(*truth[0])._asdict(), stamp=images[0].header.stamp)
    assert answer.success
    ros.until(lambda: len(images) == len(truth) or camera.popen.poll() is not None)
    boxes = {stamp_ns(image.header.stamp): Box(*box) for image, box in zip(images, truth, strict=False)}
    followed = [
        track for track in tracks if track.updated and track.target_id and stamp_ns(track.header.stamp) in boxes
    ]
    assert len(followed) > len(truth) / 4
    return camera, np.nan_to_num([overlap(box_of(track), boxes[stamp_ns(track.header.stamp)]) for track in followed])


def test_camera_node_to_tracker_node(ros, tmp_path):
    footage = Footage((320, 240), length=40)
    (tmp_path / "frames").mkdir()
    for index in range(footage.length):
        cv2.imwrite(str(tmp_path / "frames" / f"{index}.png"), footage.picture(index))
    camera, overlaps = overlaps_from_camera_node(ros, tmp_path / "frames", footage.truth().tolist(), 15)
    assert overlaps.mean() > 0.55
    assert camera.popen.wait(90) == 0


def test_real_drone_footage_over_dds(ros, shared):
    from siamfcpp_ros.evaluation.datasets import open_dataset

    clip = next(clip for clip in open_dataset(shared / "sequences" / "aerial") if clip.name == CLIP)
    _, overlaps = overlaps_from_camera_node(ros, clip.open().path, clip.truth[:40].tolist(), 10)
    assert overlaps.mean() > 0.5


def test_the_demo_ends_by_itself_and_leaves_a_video(tmp_path):
    command = [sys.executable, "-m", "siamfcpp_ros", "demo", "--no-window", "--seconds", "3"]
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "TRACKING" in done.stdout, done.stderr
    (video,) = tmp_path.glob("demo_output/*.mp4")
    assert cv2.VideoCapture(str(video)).read()[1].shape == (480, 640, 3)
