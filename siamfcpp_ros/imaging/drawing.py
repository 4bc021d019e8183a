"""Draws an estimate on a picture, the same way in the overlay, videos and the window."""

import math

import cv2
import numpy as np

from siamfcpp_ros.estimate import Estimate, State

STATE_COLOURS = {  # BGR
    State.IDLE: (200, 200, 200),
    State.TRACKING: (80, 220, 60),
    State.COASTING: (0, 190, 255),
    State.LOST: (70, 70, 255),
    State.NO_CAMERA: (255, 120, 200),
}


def caption(estimate: Estimate) -> str:
    figures = {"confidence": estimate.confidence, "quality": estimate.quality}
    return "  ".join([estimate.state.name, *(f"{name} {v:.2f}" for name, v in figures.items() if math.isfinite(v))])


def annotate(picture: np.ndarray, estimate: Estimate, scale: float = 1) -> None:
    """Draw in place on a BGR picture that is `scale` times the size of the tracked frame."""
    colour = STATE_COLOURS[estimate.state]
    if math.isfinite(estimate.box.x):
        cv2.rectangle(
            picture, [round(value * scale) for value in estimate.box], colour, max(picture.shape[1] // 600, 2)
        )
    label(picture, caption(estimate), colour)


def label(picture: np.ndarray, text: str, colour: tuple[int, int, int] = (235, 235, 235), line: int = 0) -> None:
    """In the top left corner, as a player's controls cover the bottom."""
    font_scale = max(picture.shape[1] / 1200, 0.35)
    thickness = max(round(2 * font_scale), 1)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, font_scale, thickness)
    top = line * (height + 14)
    cv2.rectangle(picture, (0, top, width + 12, height + 14), (20, 20, 20), cv2.FILLED)
    cv2.putText(
        picture, text, (6, top + height + 6), cv2.FONT_HERSHEY_SIMPLEX, font_scale, colour, thickness, cv2.LINE_AA
    )
