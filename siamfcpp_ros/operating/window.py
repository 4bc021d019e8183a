"""A window that shows the picture, and takes choices from the mouse and the keys. The wheel magnifies it."""

import contextlib
import functools
import os
import time
from collections import deque
from typing import Any

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.drawing import INK, annotate
from siamfcpp_ros.imaging.frame import Frame, as_frame
from siamfcpp_ros.live.targets import WITH_BOX, Action, Choice

HINT = "Click or drag a target. Shift: add. Ctrl: resume. Delete: drop. Right click: stop."
SMALLEST_DRAG = 6  # screen pixels; a shorter one is a click by an unsteady hand
NARROWEST, DESKTOP_SHARE = 640, 0.8
BAR_HEIGHT = 28
WHEEL_STEP, MOST_MAGNIFIED = 1.5, 16
BACKGROUND, PLAYED = (20, 20, 20), (110, 70, 30)
MOST_COMMANDS = 8  # that wait, so that a held key does not run on
POLL_SECONDS = 0.01

View = tuple[int, int, int, int]  # left, top, width and height


@functools.cache
def _pygame() -> Any:
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
    os.environ["SDL_MOUSE_FOCUS_CLICKTHROUGH"] = "1"  # or the click that focuses the window is lost
    import pygame

    return pygame


def has_screen() -> bool:
    # Without either, SDL would take over the console's frame buffer.
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    pygame = _pygame()
    try:
        pygame.display.init()
    except pygame.error:
        return False
    if pygame.display.get_driver() in ("x11", "wayland"):
        return True
    pygame.display.quit()
    return False


class Window(contextlib.AbstractContextManager):
    def __init__(self, title: str, hint: str = HINT) -> None:
        if not has_screen():
            raise UserError("there is no screen to open a window on")
        self.message = hint  # the line under the picture
        self.progress: float | None = None  # through a file, from 0 to 1
        self.commands: deque[str | float] = deque()  # with a file: keys by name, and clicks on the bar as progress
        self.closed = False
        self._pygame = _pygame()
        self._pygame.key.set_repeat(300, 50)
        self._pygame.display.set_caption(title)
        self._shown: tuple[Frame, Estimate | None] | None = None
        self._size = 1, 1  # of the picture on the screen, whose corner is the window's
        self._view = 0, 0, 1, 1  # the part of the frame that is shown
        self._modifiers = 0  # by the events, since the keys may have been let go by the time that a click is read

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._pygame.display.quit()

    def show(self, frame: Frame | np.ndarray, estimate: Estimate | None = None) -> None:
        """Leave `estimate` out for a picture that is annotated already."""
        frame, pygame = as_frame(frame), self._pygame
        if self._shown is None or (self._shown[0].width, self._shown[0].height) != (frame.width, frame.height):
            width, height = np.multiply(pygame.display.get_desktop_sizes()[0], DESKTOP_SHARE)
            scale = min(max(NARROWEST / frame.width, 1), width / frame.width, height / frame.height)
            size = max(round(frame.width * scale), 1), round(frame.height * scale) + BAR_HEIGHT
            pygame.display.set_mode(size, pygame.RESIZABLE)
            self._view = 0, 0, frame.width, frame.height
        if estimate and estimate.state is State.TRACKING and self._shown and frame is not self._shown[0]:
            self._view = view_holding(self._view, estimate.box.centre, frame)
        self._shown = frame, estimate
        self._draw()

    def pick(self, frame: Frame | np.ndarray) -> Choice | None:
        """Shows `frame` until a target is chosen. None if the window is closed instead."""
        self.show(frame, Estimate(State.IDLE))
        while not self.closed:
            if (choice := self.choice(wait=1)) and choice.action in WITH_BOX:
                return Choice(Action.START, choice.box)
        return None

    def choice(self, wait: float = 0) -> Choice | None:
        """One that is made within `wait` seconds, in the shown picture's pixels. A command ends the wait."""
        deadline = time.monotonic() + wait
        while (choice := self._gesture()) is None:
            if self.closed or self.commands or (left := deadline - time.monotonic()) <= 0:
                break
            time.sleep(min(left, POLL_SECONDS))
        return choice

    def _gesture(self) -> Choice | None:
        """It does not return while the button is held, so that a moving target stays under the box being drawn."""
        pygame = self._pygame
        pressed = None
        while not self.closed and ((event := pygame.event.poll()) or pressed):
            self._modifiers = getattr(event, "mod", self._modifiers)
            if not event:
                self._draw(dragged=(pressed, pygame.mouse.get_pos()))
                time.sleep(POLL_SECONDS)
            elif event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                self.closed = True
            elif event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED):
                self._draw()
            elif event.type == pygame.KEYDOWN and event.key == pygame.K_DELETE:
                return Choice(Action.DROP)
            elif event.type == pygame.KEYDOWN and self.progress is not None and len(self.commands) < MOST_COMMANDS:
                self.commands.append(pygame.key.name(event.key))
            elif event.type == pygame.MOUSEWHEEL and self._shown and not pressed:
                anchor = np.divide(pygame.mouse.get_pos(), self._size).clip(0, 1)
                self._view = magnified(self._view, WHEEL_STEP**event.y, anchor, self._shown[0])
                self._draw()
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_RIGHT:
                return Choice(Action.STOP)
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                pressed = event.pos if np.less(event.pos, self._size).all() else None
                width, height = pygame.display.get_surface().get_size()
                if self.progress is not None and event.pos[1] >= height - BAR_HEIGHT:
                    self.commands.append(event.pos[0] / width)
            elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT and pressed:
                box = gesture_box(pressed, event.pos, self._size, self._view[2:])
                adds, resumes = self._modifiers & pygame.KMOD_SHIFT, self._modifiers & pygame.KMOD_CTRL
                action = Action.ADD if adds else Action.RESUME if resumes else Action.START
                return Choice(action, box._replace(x=box.x + self._view[0], y=box.y + self._view[1]))
        return None

    def _draw(self, dragged: Any = None) -> None:
        if self._shown is None:
            return
        frame, estimate = self._shown
        screen = self._pygame.display.get_surface()
        width, height = screen.get_width(), max(screen.get_height(), BAR_HEIGHT + 1)
        scale = min(width / frame.width, (height - BAR_HEIGHT) / frame.height)
        self._size = max(round(frame.width * scale), 1), max(round(frame.height * scale), 1)
        left, top, across, down = self._view
        picture = cv2.resize(frame.bgr()[top : top + down, left : left + across], self._size)
        if estimate:
            annotate(picture, estimate, self._size[0] / across, (left, top))
        if dragged:
            cv2.rectangle(picture, dragged[0], dragged[1], INK, 2)
        margins = 0, height - self._size[1], 0, width - self._size[0]
        canvas = cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=BACKGROUND)
        canvas[height - BAR_HEIGHT :, : round(width * (self.progress or 0))] = PLAYED
        cv2.putText(canvas, self.message, (8, height - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.45, INK, 1, cv2.LINE_AA)
        screen.blit(self._pygame.image.frombuffer(canvas.data, (width, height), "BGR"), (0, 0))
        self._pygame.display.flip()


def magnified(view: View, factor: float, anchor: np.ndarray, frame: Frame) -> View:
    """`anchor` stays where it is. It is given in shares of the view's sides."""
    whole = np.array([frame.width, frame.height])
    size = np.maximum(whole * np.clip(view[2] / whole[0] / factor, 1 / MOST_MAGNIFIED, 1), 1).round()
    return _view(view[:2] + anchor * (view[2:] - size), size, frame)


def view_holding(view: View, point: tuple[float, float], frame: Frame) -> View:
    """Moved no farther than it takes to keep `point` in its middle half."""
    size = np.array(view[2:])
    return _view(np.clip(view[:2], point - 0.75 * size, point - 0.25 * size), size, frame)


def _view(corner: np.ndarray, size: np.ndarray, frame: Frame) -> View:
    left, top = corner.round().clip(0, (frame.width, frame.height) - size)
    return int(left), int(top), int(size[0]), int(size[1])


def gesture_box(start: tuple[int, int], end: tuple[int, int], shown: tuple[int, int], size: tuple[int, int]) -> Box:
    """From where the button went down and up, on a picture of `size` that is shown at another."""
    corners = np.clip([start, end], 0, shown)
    scale, reach = np.divide(size, shown), np.ptp(corners, axis=0)
    if reach.max() < SMALLEST_DRAG or reach.min() < 2:
        x, y = (corners[0] * scale).tolist()
        return Box(x, y, 0.0, 0.0)
    return Box(*(corners.min(axis=0) * scale).tolist(), *np.maximum(reach * scale, 1).tolist())
