"""Small data sets on disk, and the command line in this process."""

import json

import cv2
import numpy as np
from click.testing import CliRunner

from siamfcpp_ros.cli.main import main
from siamfcpp_ros.synthetic import Footage


def siamfcpp(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output if fails else result.stdout


def scored(*arguments):
    return json.loads(siamfcpp("score", *arguments, "--json"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_rows(path, rows, separator=","):
    return write(path, "".join(separator.join(map(str, row)) + "\n" for row in np.asarray(rows).tolist()))


def write_footage(folder, pattern="{}.jpg", length=6, seed=0, first=1, **options):
    """Generated frames. Returns their true boxes."""
    footage = Footage((320, 240), length, seed=seed, **options)
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(length):
        cv2.imwrite(str(folder / pattern.format(first + index)), footage.picture(index))
    return footage.truth()


def write_sequences(root, names=("one", "two"), length=6):
    for seed, name in enumerate(names):
        write_rows(root / name / "groundtruth.txt", write_footage(root / name / "img", length=length, seed=seed))
    return root


def random_run(random, frames, absent=0.0):
    """True boxes, and a tracker's that range from tight to far off."""
    truth = np.hstack([random.uniform(-10, 260, (frames, 2)), random.uniform(15, 90, (frames, 2))]).round(2)
    boxes = (truth + random.normal(0, 1, (frames, 4)) * random.choice([1, 6, 40], (frames, 1))).round(2)
    boxes[:, 2:] = boxes[:, 2:].clip(2)
    for each in (truth, boxes):
        each[1:][random.random(frames - 1) < absent] = np.nan
    return truth, boxes
