"""Finds the delay and the scale at which one motion best explains another.

The model for a step measured from time a to time b, on each of two axes, is

    step = scale * (cause(b - delay) - cause(a - delay)) + drift + noise

The drift is a smooth velocity that the cause does not explain, such as the ground passing under the aircraft. The noise
is a jitter of each end, which consecutive steps share. For each trial delay, generalised least squares gives the scale.
"""

import math
from dataclasses import dataclass

import numpy as np

DRIFT_SECONDS = 1.0  # over which the drift's velocity changes
# Velocities in jitters a second: the drift's steady part, and the trial sizes of its changing part.
STEADY_DRIFT = 25.0
DRIFTS = (1.5, 8.0, 35.0, 150.0)
DRIFT_DOUBT = 3.0  # the chi-square by which each must fit better than the smaller one
OWN_NOISE = 0.3  # the variance of each step's measurement, over that of the jitter
TIMING = 0.01  # seconds by which a step's length may be off, which counts for more the faster the motion is
PRIOR_STEPS = 4  # the usual jitter counts as this many measurements
PLAUSIBLE = 6.0  # the chi-square up to which a trial fits as well as the best
OUTLIER = 5.0  # in median residuals
SCALES = 0.25, 25.0


@dataclass(frozen=True)
class Alignment:
    """Each array has an entry for each trial."""

    delays: np.ndarray
    scales: np.ndarray
    misfits: np.ndarray  # chi-square at that scale, above the best trial's
    weights: np.ndarray  # the inverse variance of that scale
    explained: float  # the share of the motion, drift aside, that the best trial accounts for

    @property
    def best(self) -> int:
        return int(self.misfits.argmin())

    @property
    def delay(self) -> float:
        return float(self.delays[self.best])

    @property
    def fine_delay(self) -> float:
        """Finer than the trials, which must be evenly spaced: the lowest point of a parabola through the best three."""
        if not 0 < self.best < len(self.delays) - 1:
            return self.delay
        before, _, after = self.misfits[self.best - 1 : self.best + 2].tolist()
        return self.delay + float(self.delays[1] - self.delays[0]) * (before - after) / (2 * (before + after) or 1)

    @property
    def scale(self) -> float:
        return float(self.scales[self.best])

    @property
    def delay_spread(self) -> float:
        """Seconds from the best delay to the furthest plausible one."""
        return float(np.abs(self.delays[self.misfits < PLAUSIBLE] - self.delay).max())

    @property
    def scale_spread(self) -> float:
        """Likewise, as a share of the scale."""
        plausible = self.misfits < PLAUSIBLE
        reach = np.sqrt((PLAUSIBLE - self.misfits[plausible]) / self.weights[plausible])
        return float((np.abs(self.scales[plausible] - self.scale) + reach).max() / self.scale)

    @property
    def significance(self) -> float:
        """The chi-square of no such motion at all."""
        return float(self.weights[self.best] * self.scale**2)

    def least_delay(self, least_scale: float) -> float:
        """The shortest plausible delay at that scale or more, or NaN if there is none."""
        misfits = self.misfits + self.weights * np.minimum(self.scales - least_scale, 0) ** 2
        plausible = self.delays[misfits < PLAUSIBLE]
        return float(plausible.min()) if len(plausible) else math.nan

    def misfit(self, delay: float, scale: float) -> float:
        """The chi-square of any delay and scale, above the best's."""
        trial = np.abs(self.delays - delay).argmin()
        return float(self.misfits[trial] + self.weights[trial] * (scale - self.scales[trial]) ** 2)


def align(spans: np.ndarray, steps: np.ndarray, trials: np.ndarray, delays: np.ndarray, jitter: float) -> Alignment:
    """`spans` is (n, 2) start and end times, `steps` (n, 2), and `trials` (n, len(delays), 2) the cause's steps."""
    alignment, residuals = _regress(spans, steps / jitter, trials / jitter, delays)
    kept = residuals <= OUTLIER * max(float(np.median(residuals)), 0.5)
    if not kept.all():
        alignment, _ = _regress(spans[kept], steps[kept] / jitter, trials[kept] / jitter, delays)
    return alignment


def _regress(
    spans: np.ndarray, steps: np.ndarray, trials: np.ndarray, delays: np.ndarray
) -> tuple[Alignment, np.ndarray]:
    """Also returns how far each step is from what all the others predict, in jitters."""
    starts, ends = spans.T
    middles, lengths = (starts + ends) / 2, np.outer(ends - starts, ends - starts)
    apart = np.abs(middles[:, None] - middles) * (math.sqrt(3) / DRIFT_SECONDS)
    joined = np.diag(np.abs(ends[:-1] - starts[1:]) < 2e-3, 1)
    smears = TIMING * np.linalg.norm(steps, axis=1) / (ends - starts)
    noise = np.diag(2 + OWN_NOISE + smears**2) - joined - joined.T + STEADY_DRIFT**2 * lengths
    drift = lengths * (1 + apart) * np.exp(-apart)  # Matérn 3/2

    freedom, fits = steps.size + PRIOR_STEPS, []
    for rank, size in enumerate(DRIFTS):
        root = np.linalg.cholesky(noise + size**2 * drift)
        whiten = np.linalg.inv(root)
        seen, causes = whiten @ steps, np.tensordot(whiten, trials, 1)
        power, common = np.einsum("ntk,ntk->t", causes, causes) + 1e-9, np.einsum("ntk,nk->t", causes, seen)
        scales = np.clip(common / power, *SCALES)
        total = float((seen**2).sum()) + PRIOR_STEPS
        left = total - 2 * scales * common + scales**2 * power
        costs = freedom * np.log(left) + 4 * np.log(root.diagonal()).sum() + DRIFT_DOUBT * rank  # -2 log
        fits.append((costs, scales, freedom * power / left, 1 - left / total, whiten))

    costs, scales, weights, explained = (np.array([fit[part] for fit in fits]) for part in range(4))
    each = costs.argmin(axis=0), np.arange(len(delays))
    model, best = np.unravel_index(costs.argmin(), costs.shape)
    precision = fits[model][4].T @ fits[model][4]
    misses = np.linalg.norm(precision @ (steps - scales[model, best] * trials[:, best]), axis=1)
    alignment = Alignment(delays, scales[each], costs[each] - costs.min(), weights[each], float(explained[model, best]))
    return alignment, misses / np.sqrt(precision.diagonal())
