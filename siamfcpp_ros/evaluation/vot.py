"""The tracker as the VOT toolkit drives it, over the TraX protocol."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from siamfcpp_ros.errors import UserError, require
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources.images import read_image
from siamfcpp_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class VotRun:
    """VOT wants a box on every frame, and reads absence from its confidence: a lost target is its last box at 0."""

    def __init__(self, tracker: Tracker, fps: float, image: Frame | np.ndarray, box: Sequence[float]) -> None:
        self._tracker, self._fps, self._frames = tracker, fps, 0
        x, y, width, height = box
        self.box, self.confidence = Box(x, y, max(width, 1), max(height, 1)), 1.0
        try:
            tracker.init(image, self.box, 0.0)
        except UserError as error:
            # VOT restarts on any frame, however little shows. That should cost one run, not the whole experiment.
            log.warning("cannot start: %s", error)
            tracker.stop()
            self.confidence = 0.0

    def update(self, image: Frame | np.ndarray) -> None:
        self._frames += 1
        estimate = self._tracker.update(image, self._frames / self._fps)
        if math.isnan(estimate.box.x):
            self.confidence = 0.0
        else:
            self.box, self.confidence = estimate.box, float(np.nan_to_num(estimate.confidence))


def serve(tracker: Tracker, fps: float) -> None:
    """Until the toolkit says quit. TraX turns a polygon or a mask into its upright bounds."""
    trax = require("trax", "the VOT toolkit's protocol")
    run = None
    try:
        server = trax.Server([trax.Region.RECTANGLE], [trax.Image.PATH], tracker_name="siamfcpp_ros")
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            image = read_image(Path(request.image[trax.ImageChannel.COLOR].path()))
            if run is None or request.type == trax.TraxStatus.INITIALIZE:
                run = VotRun(tracker, fps, image, request.objects[0][0].bounds())
            else:
                run.update(image)
            server.status([(trax.Rectangle.create(*run.box), {"confidence": run.confidence})])
    except trax.TraxException as error:
        raise UserError(f"TraX failed ({error}): this command is for the VOT toolkit to start") from error
