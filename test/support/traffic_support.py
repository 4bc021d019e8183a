"""Three vehicles of different colours that drive along their lanes under a still camera."""

import numpy as np

from siamfcpp_ros import Box
from siamfcpp_ros.synthetic import ground, paste, vehicle

SIZE = 480, 360


def box(lane, index):
    return Box(210 + 150 * np.sin(index / 60 + 2 * lane), 50 + 110 * lane, 60, 30)


def picture(index, lanes=range(3)):
    pixels = ground(0)[: SIZE[1], : SIZE[0]].copy()
    for lane in lanes:
        x, y = box(lane, index).centre
        paste(pixels, vehicle(lane), np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]))
    return pixels
