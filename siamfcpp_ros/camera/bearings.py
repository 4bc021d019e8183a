"""From each frame's box to its direction, through the lens that is stated or learnt."""

import math

from siamfcpp_ros.camera.frozen import FreezeWatch, Repeat
from siamfcpp_ros.camera.lens import NO_RAY, Lens, Ray, angle_rates, ideal_lens
from siamfcpp_ros.camera.reports import LearntCamera, LensSource, PictureReport
from siamfcpp_ros.estimate import Estimate

RATE_STEP = 1e-4  # seconds of pixel velocity over which a rate is taken


class BearingMeter:
    def __init__(self) -> None:
        self.learnt = LearntCamera()
        self.freeze = FreezeWatch()
        self._last: tuple[float, int, Lens | None, Ray] = (0, 0, None, NO_RAY)

    def hear(self, stamp: float, learnt: LearntCamera) -> None:
        """What the follower has learnt, up to the frame with this stamp."""
        self.learnt = learnt
        if learnt.frozen:
            self.freeze.confirm(stamp)

    def measure(
        self,
        stamp: float,
        target_id: int,
        size: tuple[int, int],
        estimate: Estimate,
        repeat: Repeat,
        choice: tuple[LensSource, Lens | None],
    ) -> tuple[PictureReport, Ray, tuple[float, float]]:
        """The last two numbers are the rates of the azimuth and the elevation."""
        (last_stamp, last_target, last_lens, last_ray), (source, stated) = self._last, choice
        if target_id != last_target:
            self.freeze = FreezeWatch()
        self.freeze.see(stamp, estimate, repeat, size[0])
        stated_focal = stated.focal[0] if stated else math.nan
        focal = self.learnt.focal_length_for(source, stated_focal)
        lens = stated if stated and source is LensSource.CALIBRATED else ideal_lens(size, focal)

        u, v = estimate.box.centre
        ray, rates = NO_RAY, (math.nan, math.nan)
        if focal > 0 and math.isfinite(u) and not self.freeze.frozen:
            ray = lens.ray(u, v)
            if last_lens not in (None, stated) and last_target == target_id and stamp > last_stamp:
                rates = angle_rates(last_ray, ray, stamp - last_stamp)  # a zoom moves pixels, but not the target
            elif math.isfinite(estimate.velocity[0]):
                ahead = lens.ray(u + estimate.velocity[0] * RATE_STEP, v + estimate.velocity[1] * RATE_STEP)
                rates = angle_rates(ray, ahead, RATE_STEP)
        self._last = stamp, target_id, stated, ray
        (x, y, seconds), unchanged = map(float, estimate.background or [math.nan] * 3), self.freeze.unchanged_seconds
        picture = PictureReport(size[0], x, y, seconds, unchanged, source.value, stated_focal, focal)
        return picture, ray, rates
