"""Times the ways in which frames reach the tracker: JPEG messages, `track` on a video, a report and a bag's replay.

python -m benchmarks.files [jpeg] [video] [bag] [--sequence FOLDER] [--before CHECKOUT]

The footage is generated, or scaled from the folder's video.mp4 and groundtruth.txt. `--before` is another
checkout of this project, whose reports and replays are timed beside these. `video` and `bag` need two idle cores.
"""

import argparse
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import av
import cv2
import numpy as np

from siamfcpp_ros import Box, Estimate, State, Tracker
from siamfcpp_ros.cli.main import main as siamfcpp
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.imaging.buffers import keep_image_buffers
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import decode_compressed

ROOT = Path(__file__).resolve().parents[1]
SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
FPS = 30


def footage(options, size, count):
    """Pictures and true boxes. A short sequence is played forward and back."""
    if not options.sequence:
        source = Footage((1280, 720), min(count, 150))
        truth = source.truth()
    else:
        source = open_source(options.sequence / "video.mp4")
        truth = np.loadtxt(options.sequence / "groundtruth.txt", delimiter=",")
    pairs = [
        (frame.bgr(), box) for (_, frame), box in itertools.islice(zip(source, truth, strict=False), min(count, 150))
    ]
    for picture, box in itertools.islice(itertools.cycle(pairs + pairs[-2:0:-1]), count):
        scale = [size[0] / picture.shape[1], size[1] / picture.shape[0]] * 2
        yield cv2.resize(picture, size, interpolation=cv2.INTER_CUBIC), box * scale


def jpeg(options):
    print("JPEG, mean CPU ms a frame. `whole` decodes all of it and then tracks, and `lazy` is what the node does")
    print("size   model    decode  whole   lazy  lazy/whole  IoU whole, lazy")
    cv2.setNumThreads(1)
    for name in ("1080p", "4K"):
        pairs = [
            (cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, options.quality))[1], box)
            for picture, box in footage(options, SIZES[name], options.frames // 5)
        ]
        for model in options.models:
            (decode, whole, lazy), quality = _race_jpeg(model, pairs)
            print(
                f"{name:6} {model:8} {decode:6.2f} {whole:6.2f} {lazy:6.2f} {lazy / whole:11.2f}"
                f"  {quality[0]:.3f}, {quality[1]:.3f}"
            )


def _race_jpeg(model, pairs):
    whole, lazy, spent, boxes = Tracker(model), Tracker(model), [], []
    whole.init(cv2.imdecode(pairs[0][0], cv2.IMREAD_COLOR), pairs[0][1], 0)
    lazy.init(decode_compressed(pairs[0][0]), pairs[0][1], 0)
    for index, (content, _) in enumerate(pairs[1:], 1):
        began = time.process_time()
        picture = cv2.imdecode(content, cv2.IMREAD_COLOR)
        decoded = time.process_time()
        first = whole.update(picture, index / FPS)
        tracked = time.process_time()
        second = lazy.update(decode_compressed(content), index / FPS)
        spent.append((decoded - began, tracked - began, time.process_time() - tracked))
        boxes.append((first.box, second.box))
    truth = np.array([box for _, box in pairs[1:]])
    return 1000 * np.mean(spent, axis=0), [np.nan_to_num(overlaps(np.array(boxes)[:, n], truth)).mean() for n in (0, 1)]


def video(options):
    print("`siamfcpp track VIDEO`, wall ms a frame without start-up, the best of the repeats")
    print("size   model    decoding  tracking  command  command/slower")
    cv2.setNumThreads(-1)
    for name, model in itertools.product(("720p", "1080p"), options.models):
        path = options.scratch / f"{name}.mp4"
        if not path.exists():
            box = ",".join(map(str, _write_video(path, footage(options, SIZES[name], options.frames), SIZES[name])))
        runs = [_race_video(path, box, model) for _ in range(options.repeats)]
        decoding, tracking, command = 1000 * np.min(runs, axis=0) / (options.frames - 1)
        ratio = command / max(decoding, tracking)
        print(f"{name:6} {model:8} {decoding:8.2f} {tracking:9.2f} {command:8.2f} {ratio:15.2f}")


def _write_video(path, pairs, size):
    """As a camera writes it, which is slower to decode than the tracker's own videos. Returns the first box."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", FPS, options={"preset": "superfast", "crf": "22"})
        stream.codec_context.width, stream.codec_context.height = size
        boxes = []
        for picture, box in pairs:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
            boxes.append(box)
        container.mux(stream.encode())
    return boxes[0]


def _race_video(path, box, model):
    moments = [time.perf_counter() for _ in open_source(path)]
    tracker, tracking, frames = Tracker(model), 0, iter(open_source(path))
    tracker.init(next(frames)[1], [float(each) for each in box.split(",")], 0)
    while batch := list(itertools.islice(frames, 50)):
        time.sleep(0.1)  # until the decoder's own threads rest
        began = time.perf_counter()
        for stamp, frame in batch:
            tracker.update(frame, stamp)
        tracking += time.perf_counter() - began
    starts, add = [], Tracker.add

    def timed_add(*given, **named):
        added = add(*given, **named)
        starts.append(time.perf_counter())
        return added

    with mock.patch.object(Tracker, "add", timed_add):
        words = ["track", str(path), "--box", box, "--model", model, "--out", f"{path}.txt", "--overwrite"]
        siamfcpp(words, standalone_mode=False)
    return moments[-1] - moments[0], tracking, time.perf_counter() - starts[0]


def bag(options):
    sys.path.insert(0, str(ROOT / "test/support"))
    from bags_support import image, track, write_bag

    print("A bag, whole commands in seconds as wall (CPU), the best of the repeats")
    for name, encoding in [("720p", "bgr8"), ("1080p", "jpeg")]:
        records, path, out = [], options.scratch / f"{name}_{encoding}", options.scratch / "out"
        for index, (picture, box) in enumerate(footage(options, SIZES[name], options.frames)):
            estimate = Estimate(State.TRACKING, Box(*box), 0.9, 0.8)
            records += [image(index, picture, encoding=encoding), track(index, index, estimate, 1)]
        write_bag(path, records)
        del records
        commands = {
            "report": ["report", path, "--out", out],
            "report --no-video": ["report", path, "--out", out, "--no-video"],
            "replay": ["track", path, "--out", out / "replay.txt"],
        }
        for label, words in commands.items():
            checkouts = [ROOT, *filter(None, [options.before])]
            now, *before = np.min([[_timed(each, words) for each in checkouts] for _ in range(options.repeats)], axis=0)
            line = f"{name:6} {encoding:5} {label:18} {now[0]:6.2f} ({now[1]:.2f})"
            for each in before:
                line += "  before {:6.2f} ({:.2f})  as fast: {:.2f}x ({:.2f}x)".format(*each, *(each / now))
            print(line)


def _timed(checkout, words):
    command = [sys.executable, "-m", "siamfcpp_ros", *map(str, words), "--overwrite"]
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        command, cwd=checkout, env={**os.environ, "PYTHONPATH": str(checkout)}, check=True, capture_output=True
    )
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main():
    parts = {"jpeg": jpeg, "video": video, "bag": bag}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="jpeg, video or bag; all by default")
    parser.add_argument("--sequence", type=Path)
    parser.add_argument("--before", type=lambda text: Path(text).resolve())
    parser.add_argument("--models", nargs="+", default=["default", "fast"])
    parser.add_argument("--frames", type=int, default=600, help="a fifth of them for jpeg")
    parser.add_argument("--quality", type=int, default=80, help="of the JPEGs in jpeg")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    keep_image_buffers()  # as the node and the commands do
    with tempfile.TemporaryDirectory() as scratch:
        options.scratch = Path(scratch)
        for name in options.parts or parts:
            parts[name](options)


if __name__ == "__main__":
    main()
