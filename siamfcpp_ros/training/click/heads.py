"""Finds a head in an outline. The data boxes whole people and animals, but a click on a face means the face."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from siamfcpp_ros.datasets.objects import Dataset, Sighting

SMALLEST_HEAD = 15
# In head widths.
WIDEST_NECK = 0.88
NARROWEST_SHOULDERS = 1.6
NECK_DEPTHS = 0.9, 1.6
JAW = 1.05  # the chin hangs a little below the outline's narrowest row


def with_heads(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Adds the data set `heads`, if the outlines show any."""
    heads = [[head] for dataset in datasets for track in dataset.tracks if (head := head_of(track[0]))]
    return [*datasets, Dataset("heads", heads)] if heads else list(datasets)


def head_of(whole: Sighting) -> Sighting | None:
    """The bulge at the top of the outline, if a neck and then shoulders lie under it."""
    if whole.outline is None:
        return None
    corner = whole.outline.min(axis=0)
    points = np.round(whole.outline - corner).astype(np.int32)
    mask = np.zeros(points.max(axis=0)[::-1] + 1, np.uint8)
    cv2.fillPoly(mask, [points], (1,))
    lefts, rights = mask.argmax(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1)
    widths = rights - lefts
    above, rows = np.maximum.accumulate(widths), np.arange(len(widths))
    shoulders = widths[np.minimum(rows + above * 2 // 3, len(rows) - 1)]
    necks = np.flatnonzero(
        (above >= SMALLEST_HEAD)
        & (widths <= WIDEST_NECK * above)
        & (shoulders >= NARROWEST_SHOULDERS * above)
        & (rows >= NECK_DEPTHS[0] * above)
        & (rows <= NECK_DEPTHS[1] * above)
    )
    if not len(necks):
        return None
    neck = necks[widths[necks].argmin()]
    left, right = lefts[:neck].min(), rights[:neck].max()
    return replace(whole, box=(corner[0] + left, corner[1], float(right - left), JAW * neck), outline=None)
