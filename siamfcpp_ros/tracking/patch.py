"""Follows a sure target from one network pass to the next, by finding its very pixels again.

Only a nearly unchanged picture of the target passes, so anything that turns or covers it brings the network back.
"""

import math

import cv2

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.camera_motion import vertex
from siamfcpp_ros.tracking.colours import SAMPLES, sample_middle

REACH = SAMPLES // 3  # from the prediction
LEAST_CORRELATION, UNCHANGED = 0.75, 0.99
LEAST_MOVE = 0.25  # pixels


class Patch:
    def __init__(self, frame: Frame, box: Box, time: float) -> None:
        self._box, self.time = box, time
        self._pixels = cv2.cvtColor(sample_middle(frame, box)[0], cv2.COLOR_BGR2GRAY)

    def find(self, frame: Frame, expected: Vector) -> Vector | None:
        """The target's centre, if its pixels are near `expected`."""
        colours, step = sample_middle(frame, Box.around(expected.x, expected.y, *self._box[2:]), REACH)
        window = cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY)
        scores = cv2.matchTemplate(window, self._pixels, cv2.TM_CCOEFF_NORMED)
        lowest, peak, _, (column, row) = cv2.minMaxLoc(scores)
        # A flat patch matches everywhere, and a peak on the rim may be the slope of one beyond it.
        if not (lowest < LEAST_CORRELATION <= peak and 0 < column < 2 * REACH and 0 < row < 2 * REACH):
            return None
        # Correlation is blind to brightness, and so to a target that is replaced by its like in another shade.
        mean, deviation = cv2.meanStdDev(self._pixels)
        height, width = self._pixels.shape
        if abs(cv2.mean(window[row : row + height, column : column + width])[0] - mean[0, 0]) > deviation[0, 0] / 2:
            return None
        across, down = scores[row, column - 1 : column + 2].tolist(), scores[row - 1 : row + 2, column].tolist()
        centre = expected + Vector(column + vertex(*across) - REACH, row + vertex(*down) - REACH) * step
        # A burnt-in marker never moves, and its contrast outweighs that of a small target under it.
        moved = math.dist((centre.x, centre.y), self._box.centre) >= LEAST_MOVE
        return centre if moved or peak >= UNCHANGED else None
