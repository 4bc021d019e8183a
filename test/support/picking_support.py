"""A virtual screen with a mouse, and RViz's side of the picture."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from siamfcpp_ros.evaluation.metrics import overlaps


class Screen:
    """With no window manager, a window's place is wherever it asked to be."""

    def __init__(self, display):
        self.environment = {"DISPLAY": display, "SDL_VIDEO_WINDOW_POS": "0,0", "SDL_VIDEODRIVER": "x11"}

    def do(self, *words):
        variables = {**os.environ, **self.environment}
        subprocess.run(["xdotool", *map(str, words)], env=variables, check=True, timeout=60)

    def click(self, x, y, button=1):
        self.do("mousemove", round(x), round(y), "click", button)

    def drag(self, start, end):
        self.do("mousemove", *start, "mousedown", 1, "mousemove", *end, "mouseup", 1)


@pytest.fixture(scope="module")
def screen():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x1000x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield Screen(f":{int(server.stdout.readline())}")
        finally:
            server.terminate()


def assert_is_clicked_box(box, truth):
    """A generated vehicle's true box holds its turned corners, which a click's box cuts."""
    assert box.centre == pytest.approx(truth.centre, abs=5)
    assert overlaps(np.array([box]), np.array([truth]))[0] > 0.6


def read_cloud(cloud):
    """(N, 3) positions and (N, 3) RGB colours, by the fields' offsets as RViz reads them."""
    offsets = {field.name: field.offset for field in cloud.fields}
    assert len(cloud.data) == cloud.width * cloud.height * cloud.point_step

    def column(name, kind):
        return np.ndarray(cloud.width * cloud.height, kind, cloud.data, offsets[name], cloud.point_step)

    rgb = column("rgb", "<u4")
    return np.stack([column(name, "<f4") for name in "xyz"], 1), np.stack([rgb >> 16, rgb >> 8, rgb], 1) & 255
