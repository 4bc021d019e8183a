"""A file in the window. The operator may pause, step and seek, and choose the target anew on any frame."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.operating.following import UNTRACKED, Following
from siamfcpp_ros.operating.window import Window
from siamfcpp_ros.sources import Source
from siamfcpp_ros.sources.base import has_begun

HINT = "Click or drag a target. Shift: add. Space: pause. Arrows: seek."
JUMPS = {"down": -5.0, "up": 5.0, "page down": -60.0, "page up": 60.0}  # seconds, by the key
LONGEST_WAIT = 2.0  # seconds of a gap that are sat through


class Playback:
    """Going back shows what was found there. A target chosen there replaces all that was found from then on.

    Going forward with a target tracks every frame on the way.
    """

    def __init__(self, source: Source, following: Following, window: Window) -> None:
        self._source, self._following, self._window = source, following, window
        self._stamps: list[float] = []  # of each row that has been passed
        self.outcomes: list[Overview] = []  # of each row up to the last that was tracked
        self._row, self._stamp = -1, 0.0
        self._paused, self._hint = True, HINT
        self._hurry_to = 0.0  # the stamp up to which frames are not waited for
        self._due = 0.0  # when the next frame is, on time.monotonic()

    @property
    def _length(self) -> float:
        return max((self._source.length or 0) / self._source.fps, self._stamps[-1], 1e-3)

    def run(self, start: float, choices: Sequence[Choice]) -> None:
        """Until the window is closed, or a target has been followed to the end. There must be a frame from `start`."""
        self._seek(start)
        self._paused = not choices
        for each in choices:
            self._choose(each)
        while not self._window.closed:
            self._show()
            hurrying = not has_begun(self._stamp, self._hurry_to)
            playing = hurrying or not self._paused
            choice = self._window.choice(wait=0 if hurrying else self._wait() if playing else 1)
            if self._window.closed:
                return
            if choice and choice.action is not Action.STOP:  # a slip of the finger must not discard what was found
                try:
                    self._choose(choice)
                except UserError as error:
                    self._hint = f"Refused: {error}"
            elif self._window.commands:
                self._obey(self._window.commands.popleft())
            elif playing and not self._advance():
                if self._following.active and not self._paused:
                    return
                self._paused, self._hurry_to = True, 0

    def write_video(self, path: Path) -> None:
        """From the first frame with a target to the last."""
        first = next(row for row, outcome in enumerate(self.outcomes) if outcome is not UNTRACKED)
        rows = zip(self._source.rows(self._stamps[first]), self.outcomes, strict=False)
        with VideoWriter(path, self._source.fps) as writer:
            for (stamp, frame), outcome in itertools.islice(rows, first, None):
                writer.write(frame, outcome, stamp)

    def _choose(self, choice: Choice) -> None:
        paused = self._paused and (self._following.active or choice.action is Action.ADD)
        earlier = self.outcomes[self._row] if self._row < len(self.outcomes) - 1 else None
        self._note(self._following.choose(self._frame, choice, self._stamp, earlier))
        self._paused, self._hint = paused, HINT

    def _wait(self) -> float:
        period, now = min(self._stamp - self._stamps[max(self._row - 1, 0)], LONGEST_WAIT), time.monotonic()
        self._due = max(self._due + period, now)
        return self._due - now

    def _show(self) -> None:
        self._window.message = f"{self._stamp:.3f} s{', paused' * self._paused}. {self._hint}"
        self._window.progress = self._stamp / self._length
        self._window.show(self._frame, (self.outcomes[self._row : self._row + 1] or [UNTRACKED])[0])

    def _obey(self, command: str | float) -> None:
        self._hurry_to = 0
        if command == "space":
            self._paused = not self._paused
        elif command == "right":
            self._paused = True
            self._advance()
        elif command == "left":
            self._paused, row, back = True, self._row, 1
            while self._row == row and back < 2 * row:  # the frames just before may be missing
                self._seek(self._stamps[max(row - back, 0)])
                back *= 2
        elif command in JUMPS:
            self._go_to(self._stamp + JUMPS[str(command)])
        elif isinstance(command, float):
            self._go_to(command * self._length)

    def _go_to(self, seconds: float) -> None:
        tracked = self._stamps[len(self.outcomes) - 1] if self._following.active else seconds
        self._seek(max(min(seconds, tracked), 0))
        self._hurry_to = seconds

    def _seek(self, seconds: float) -> None:
        """To the first frame from then on, or else to the last one."""
        back = 1
        while True:
            self._rows = enumerate(self._source.rows(seconds))
            if self._advance():
                return
            seconds, back = self._stamps[-min(back, len(self._stamps))], 2 * back

    def _advance(self) -> bool:
        for row, (stamp, frame) in self._rows:
            if row == len(self._stamps):
                self._stamps.append(stamp)
            if frame is not None:
                self._row, self._stamp, self._frame = row, stamp, frame
                if row >= len(self.outcomes) and self._following.active:
                    self._note(self._following.step(frame, stamp))
                return True
        return False

    def _note(self, outcome: Overview) -> None:
        self.outcomes[self._row :] = [UNTRACKED] * (self._row - len(self.outcomes)) + [outcome]
