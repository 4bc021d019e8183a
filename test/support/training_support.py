"""Tiny training data sets in each layout: a red square on noise."""

import json

import cv2
import numpy as np

RED = (0, 0, 255)


def write_scene(path, box, seed=0):
    image = np.random.default_rng(seed).integers(0, 90, (120, 160, 3), np.uint8)
    x, y, width, height = box
    image[y : y + height, x : x + width] = RED
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image)


def corners(box):
    x, y, width, height = box
    return [[x, y], [x + width - 1, y], [x + width - 1, y + height - 1], [x, y + height - 1]]


def write_indexed(folder, count=6):
    lines = []
    for number in range(count):
        box = [40 + 5 * number, 30, 30 + 3 * number, 44]
        write_scene(folder / f"{number}.png", box, number)
        lines.append({"file": f"{number}.png", "objects": [{"box": box, "class": "tile", "polygon": corners(box)}]})
    (folder / "index.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def write_video(folder, images, flags):
    boxes = [[20 + 10 * number, 30, 40, 30] for number in range(3)]
    for number, box in enumerate(boxes):
        write_scene(images / f"{number + 1:08d}.jpg", box)
    np.savetxt(folder / "groundtruth.txt", boxes, delimiter=",")
    for name, text in flags.items():
        (folder / name).write_text(text)
