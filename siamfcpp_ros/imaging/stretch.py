"""Spreads a picture that fills a narrow band of its range over 8 bits, as a thermal or a very dim one needs.

A picture's spread is the distance between the means of the darkest and the brightest 3 to 15% of a grid of its
pixels, in the channel where that is largest. It moves smoothly with the scene, and not at all with dead pixels or
something small and hot. Levels here are those of 8 bits, and counts are the picture's own.
"""

from collections.abc import Callable

import cv2
import numpy as np

# Ordinary footage has a spread of 35 to 230 levels. The stretch fades in below that, so that it cannot flicker.
WIDE_SPREAD, NARROW_SPREAD = 32, 16
STRETCHED_SPREAD = 127
BANDED_GAIN, MOST_GAIN = 16, 64  # levels a count
NOISE_PROOF_DEEP_GAIN = 4  # levels a count of 16 bits, which is allowed however noisy the picture is
MOST_CAST = 48  # levels between a channel and grey, up to which colour is stretched too
MOST_BLUR = 1.5  # pixels, as a standard deviation
TAIL_SLOPE = 0.25
FEW_PIXELS = 200

Stretch = Callable[[np.ndarray], np.ndarray]  # to uint8, with the same channels


def unchanged(pixels: np.ndarray) -> np.ndarray:
    return pixels


def plainly_wide(grid: np.ndarray, tail: float = 0.2) -> bool:
    """Whether even a few 8-bit pixels, less their darkest and brightest `tail`, rule out a stretch."""
    if grid.itemsize != 1:
        return False
    green = grid[..., 1] if grid.ndim == 3 else grid
    # For a few dozen pixels on a cold cache, Python's sort is the quicker.
    levels = sorted(green.tobytes()) if green.size < FEW_PIXELS else np.sort(green, axis=None, kind="stable")
    skipped = int(tail * len(levels))
    return levels[-1 - skipped] - levels[skipped] > WIDE_SPREAD


def choose_stretch(grid: np.ndarray, beside: Callable[[], np.ndarray]) -> Stretch:
    """From a grid of a picture's pixels. `beside` gives their neighbours, which tell structure from noise."""
    unit = 1 if grid.itemsize == 1 else 1 / 257  # levels a count
    counts = np.sort(np.atleast_3d(grid).transpose(2, 0, 1).reshape(-1, grid.shape[0] * grid.shape[1]), kind="stable")
    middles, spreads = np.array([_band(channel) for channel in counts]).T
    spread = float(spreads.max())
    gain = unit
    if 0 < spread * unit < WIDE_SPREAD:
        wanted = np.interp(spread * unit, (NARROW_SPREAD, WIDE_SPREAD), (STRETCHED_SPREAD, WIDE_SPREAD)) / spread
        # Pure noise has 2.5 times the spread of the steps between neighbours, so it ends under 10 levels.
        noise = max(float(cv2.absdiff(grid, beside()).mean()), 1e-3)
        allowed = max(1.5 * spread / noise**2, 1 if unit == 1 else NOISE_PROOF_DEEP_GAIN)
        gain = min(float(wanted), allowed, MOST_GAIN)
    elif not spread and unit != 1 and len(counts) == 1:  # a thermal picture of something small against the sky
        gain = NOISE_PROOF_DEEP_GAIN
    if gain == unit:
        return unchanged if unit == 1 else lambda pixels: cv2.convertScaleAbs(pixels, alpha=unit)
    offsets = _placed(middles * unit, spread * unit, gain / unit) - gain * middles
    spread_out = (_by_table if unit == 1 else _by_line)(gain, offsets)
    if gain < BANDED_GAIN:
        return spread_out
    # So few levels are left that the edges between them would pass for detail.
    return lambda pixels: cv2.GaussianBlur(spread_out(pixels), (0, 0), MOST_BLUR * gain / MOST_GAIN)


def _by_line(gain: float, offsets: np.ndarray) -> Stretch:
    line = np.column_stack([gain * np.eye(len(offsets)), offsets])
    return lambda pixels: cv2.convertScaleAbs(cv2.transform(pixels, line))


def _by_table(gain: float, offsets: np.ndarray) -> Stretch:
    """A small target may lie far outside the band, as a bird in the sky does, and keeps some of its detail there."""
    levels = np.arange(256)[:, None]
    table = (gain * levels + offsets).clip(TAIL_SLOPE * levels, 255 - TAIL_SLOPE * (255 - levels))
    lookup = table.round().astype(np.uint8)[None]
    return lambda pixels: cv2.LUT(pixels, lookup)


def _band(counts: np.ndarray) -> tuple[float, float]:
    """The middle and the spread of sorted counts. They are measured twice, the second time without outliers."""
    for _ in range(2):
        first, last = len(counts) * 3 // 100, len(counts) * 15 // 100 + 1
        dark, bright = cv2.mean(counts[first:last])[0], cv2.mean(counts[len(counts) - last : len(counts) - first])[0]
        middle, spread = (dark + bright) / 2, bright - dark
        counts = counts[np.abs(counts - middle) <= 3 * spread + 1]
    return middle, spread


def _placed(middles: np.ndarray, spread: float, gain: float) -> np.ndarray:
    """Where the middle of each channel's band goes: no farther from where it was than the stretched band needs."""
    margin = min(max(spread, 1) * (gain - 1), 127)
    cast = middles - middles.mean()
    cast *= np.clip(MOST_CAST / max(np.abs(cast).max(), 1e-6), 1, gain)
    return (middles.mean().clip(margin, 255 - margin) + cast).clip(0.6 * margin, 255 - 0.6 * margin)
