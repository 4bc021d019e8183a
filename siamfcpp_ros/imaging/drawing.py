"""Draws what the operator sees, the same way in the overlay, videos and the window."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Colour, Frame

STATE_COLOURS = {  # BGR
    State.IDLE: (200, 200, 200),
    State.TRACKING: (80, 220, 60),
    State.COASTING: (0, 190, 255),
    State.LOST: (70, 70, 255),
    State.NO_CAMERA: (255, 120, 200),
}
INK, SUSPECT_COLOUR = (235, 235, 235), (255, 220, 0)
CLOSE_UP_CONTEXT = 2.0


@dataclass(frozen=True)
class Overview(Estimate):
    """The selected target's estimate, with all else that is shown beside it."""

    target_id: int = 0
    targets: Mapping[int, Estimate] = field(default_factory=dict)  # the selected one too
    portrait: np.ndarray | None = field(default=None, compare=False)  # the selected one, as it was chosen
    seconds: float = field(default=math.nan, compare=False)  # that the tracker took, outside the node

    @classmethod
    def of(cls, selected: int, targets: Mapping[int, Estimate], **rest: Any) -> "Overview":
        own = vars(targets.get(selected, Estimate(State.IDLE)))
        return cls(**own, target_id=selected, targets=targets, **rest)

    @property
    def others(self) -> dict[int, Estimate]:
        return {number: each for number, each in self.targets.items() if number != self.target_id}

    @property
    def seen(self) -> dict[int, Estimate]:
        return {number: each for number, each in sorted(self.targets.items()) if each.state is State.TRACKING}

    def without_camera(self) -> "Overview":
        blind = dict.fromkeys(self.targets, Estimate(State.NO_CAMERA))
        return Overview(State.NO_CAMERA, target_id=self.target_id, targets=blind)


def caption(estimate: Estimate) -> str:
    if estimate.state is State.LOST and estimate.last_seen:
        return f"LOST  seen {estimate.last_seen.seconds:.0f} s ago"
    figures = {"confidence": estimate.confidence, "quality": estimate.quality}
    return "  ".join([estimate.state.name, *(f"{name} {v:.2f}" for name, v in figures.items() if math.isfinite(v))])


def annotate(picture: np.ndarray, estimate: Estimate, scale: float = 1, corner: tuple[int, int] = (0, 0)) -> None:
    """Draw in place on a BGR picture that shows the tracked frame from `corner` on, at `scale` times its size."""
    size, bold = np.array(picture.shape[1::-1]), max(picture.shape[1] // 600, 2)

    def outline(box: Box, colour: Colour, thickness: int, name: str) -> None:
        if math.isfinite(box.x):
            x, y, width, height = (round(value * scale) for value in np.subtract(box, (*corner, 0, 0)))
            cv2.rectangle(picture, (x, y, width, height), colour, thickness)
            if name and -width < x < size[0] and -height < y < size[1]:
                label(picture, name, colour, line=-1, corner=(x, y - thickness))

    overview = estimate if isinstance(estimate, Overview) else Overview(State.IDLE)
    colour, words = STATE_COLOURS[estimate.state], [caption(estimate)]
    if estimate.state is State.LOST and overview.portrait is not None:
        side = max(size.min() // 4, 1)
        picture[:side, -side:] = cv2.resize(overview.portrait, (side, side))
        cv2.rectangle(picture, (size[0] - side, 0, side, side), colour, 1)
    if estimate.state is State.LOST and estimate.last_seen:
        place = np.subtract(estimate.last_seen.box.centre, corner) * scale
        tip = place.clip(0, size - 1)
        if (tip != place).any():  # the camera has turned away from it
            tail = tip + (size / 2 - tip) * 0.15
            cv2.arrowedLine(picture, tail.astype(int).tolist(), tip.astype(int).tolist(), colour, bold, tipLength=0.3)
        outline(estimate.last_seen.box, colour, bold // 2, "last seen")
    for number, (box, probability) in reversed(list(enumerate(estimate.suspects, 1))):
        outline(box, SUSPECT_COLOUR, bold // 2, f"{number}: {probability:.0%}")
    for number, other in overview.others.items():
        outline(other.box, STATE_COLOURS[other.state], bold // 2, f"#{number}")
        if not math.isfinite(other.box.x):
            words.append(f"#{number} {other.state.name}")
    outline(estimate.box, colour, bold, f"#{overview.target_id} selected" if overview.others else "")
    label(picture, "  ".join(words), colour)


def annotated(frame: Frame, estimate: Estimate, size: tuple[int, int]) -> np.ndarray:
    """A new picture of this size."""
    if size[0] * 2 < frame.width:  # OpenCV averages quickly only by whole factors
        picture = cv2.resize(cv2.resize(frame.bgr(), (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
    else:
        picture = cv2.resize(frame.bgr(), size)
    annotate(picture, estimate, size[0] / frame.width)
    return picture


def scaled_size(frame: Frame, scale: float) -> tuple[int, int]:
    return max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)


def label(
    picture: np.ndarray, text: str, colour: Colour = INK, line: int = 0, corner: tuple[int, int] = (0, 0)
) -> None:
    """By default in the top left corner, as a player's controls cover the bottom. It is kept within the picture."""
    font_scale = max(picture.shape[1] / (1200 if line >= 0 else 2400), 0.35)
    thickness = max(round(2 * font_scale), 1)
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, font_scale, thickness)
    margin = 6 if line >= 0 else 2
    width, pitch = width + 2 * margin, height + 2 * margin + 2
    left, top = max(min(corner[0], picture.shape[1] - width), 0), max(corner[1] + line * pitch, 0)
    cv2.rectangle(picture, (left, top, width, pitch), (20, 20, 20), cv2.FILLED)
    origin = left + margin, top + margin + height
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, font_scale, colour, thickness, cv2.LINE_AA)


def close_up(frame: Frame, box: Box, side: int) -> np.ndarray:
    span, (x, y) = CLOSE_UP_CONTEXT * max(box.width, box.height), box.centre
    return frame.sample(x - span / 2, y - span / 2, span / side, (side, side), (0, 0, 0))
