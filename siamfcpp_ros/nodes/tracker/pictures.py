"""Turns a frame and its estimate into the messages that viewers show."""

import math

import cv2
import numpy as np
from geometry_msgs.msg import Point
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import ImageMarker

from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.imaging.frame import Frame


def scaled_size(frame: Frame, scale: float) -> tuple[int, int]:
    return max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)


def resized(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """A new picture, which may be drawn on."""
    picture = frame.bgr()
    if size[0] * 2 < frame.width:
        # OpenCV averages quickly only by whole factors.
        twice = cv2.resize(picture, (2 * size[0], 2 * size[1]))
        return cv2.resize(twice, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(picture, size)


def image_message(header: Header, picture: np.ndarray) -> Image:
    height, width = picture.shape[:2]
    message = Image(header=header, height=height, width=width, encoding="bgr8", step=3 * width)
    message.data.frombytes(picture.data)
    return message


def jpeg_message(header: Header, jpeg: np.ndarray) -> CompressedImage:
    message = CompressedImage(header=header, format="bgr8; jpeg compressed bgr8")
    message.data.frombytes(jpeg.data)
    return message


def marker_message(header: Header, estimate: Estimate) -> ImageMarker:
    """The box in the camera's pixels and the state's colour. With no box, it takes the last one away."""
    marker = ImageMarker(header=header, ns="target", type=ImageMarker.POLYGON, action=ImageMarker.REMOVE, scale=2.0)
    x, y, width, height = map(float, estimate.box)
    if math.isfinite(x):
        blue, green, red = (level / 255 for level in STATE_COLOURS[estimate.state])
        marker.action = ImageMarker.ADD
        marker.outline_color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
        marker.points = [Point(x=x + i * width, y=y + j * height) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return marker
