"""The real tracker on generated footage, with the work that it asks of its engine written down."""

import functools
import itertools

import cv2
import numpy as np

from siamfcpp_ros import State, Tracker
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.synthetic import VEHICLE, Footage, ground, paste, vehicle

FPS = 30
MODELS = "fast", "default"


@functools.cache
def real_engine(model):
    return open_engine(load_model(model), "onnxruntime")


class Watched(Engine):
    name = "watched"

    def __init__(self, model):
        self.real = real_engine(model)
        super().__init__(self.real.model)
        self.search_sizes = self.real.search_sizes
        self.searches, self.embeds = [], []  # the sides of this frame's crops
        self.failing_search = None  # its number in the frame

    def embed(self, template):
        self.embeds.append(len(template))
        return self.real.embed(template)

    def search(self, crop, kernel):
        return self.real.search(crop, kernel)

    def look(self, crop, kernel):
        gain = np.nan if len(self.searches) == self.failing_search else 1
        self.searches.append(len(crop))
        return self.real.look(crop, kernel) * gain


class Flight:
    """Fails in any frame that costs more pixels than three wide passes."""

    def __init__(self, footage=None, model="fast", **settings):
        self.footage = footage or Footage()
        self.engine = Watched(model)
        self.tracker = Tracker(engine=self.engine, settings=settings)
        self.clock = 0.0
        self.tracker.init(self.footage.picture(0), self.footage.box(0), self.clock)

    def show(self, picture, period=1 / FPS, **known):
        engine = self.engine
        engine.searches, engine.embeds = [], []
        self.clock += period
        estimate = self.tracker.update(picture, self.clock, **known)
        assert sum(side**2 for side in engine.searches + engine.embeds) <= 3 * engine.search_sizes[-1] ** 2
        return estimate

    def fly(self, frames):
        return [self.show(self.footage.picture(index)) for index in frames]


class CarPark:
    """A still camera over a red vehicle, and an orange one of the same make."""

    TARGET, DISTRACTOR = (260, 180), (300, 235)

    def __init__(self, size=(640, 360)):
        self._ground = ground(0)[400:, :][: size[1], : size[0]]

    def picture(self, _index=0, target=TARGET, distractor=DISTRACTOR):
        picture = self._ground.copy()
        for sprite, place in (vehicle(3), distractor), (vehicle(0), target):
            if place:
                paste(picture, sprite, np.array([[1, 0, place[0]], [0, 1, place[1]], [0, 0, 1]]))
        return picture

    def box(self, _index=0, target=TARGET):
        return Box.around(*target, *VEHICLE)


def iou(estimate, box, right=0):
    return overlaps(np.array([estimate.box]), np.add([box], (right, 0, 0, 0)))[0]


def is_on(estimate, box, right=0):
    return estimate.state == State.TRACKING and iou(estimate, box, right) > 0.5


def moved(picture, right):
    return cv2.warpAffine(picture, np.array([[1.0, 0, right], [0, 1, 0]]), picture.shape[1::-1])


def phases(estimates):
    return [state for state, _ in itertools.groupby(each.state for each in estimates)]
