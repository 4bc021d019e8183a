"""Which pixels of a search have the target's colours: a cue that outlasts any change of shape, and has sharp edges.

Nothing here is learned. Colours are sorted softly into fixed bins, so that the result is a matrix product.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import constant

CELL = 16  # pixels
STEP = 4  # pixels between a template's samples
# Saturation is compressed, as most of a scene lies this near grey (in 0..255).
NEAR_GREY = 20
BRIGHTNESS_SPAN = 1.6
BIN_RADIUS = 0.13
# For each ring of bins about grey: its saturation, and how many hues and brightnesses it has. 64 bins in all.
RINGS = (0, 1, 7), (0.32, 6, 5), (0.64, 9, 3)


class Palette(nn.Module):
    def __init__(self, step: int = STEP) -> None:
        """`step` is the number of pixels between a search crop's samples."""
        super().__init__()
        self.step = step
        self.samples = (CELL // step) ** 2  # in each cell
        centres = torch.tensor([
            (BRIGHTNESS_SPAN * ((level + 0.5) / levels - 0.5), radius * math.cos(angle), radius * math.sin(angle))
            for radius, hues, levels in RINGS
            for angle in (math.tau * hue / hues for hue in range(hues))
            for level in range(levels)
        ])  # fmt: skip
        self.bins = constant(centres.T.contiguous() / BIN_RADIUS**2)
        self.offsets = constant(-centres.square().sum(dim=1) / (2 * BIN_RADIUS**2))
        luma, (blue, _, red) = torch.tensor([0.114, 0.587, 0.299]), torch.eye(3)
        # These let `colours` treat its three rows at once, since each operator costs time however small it is.
        self.mixing = constant(torch.stack([BRIGHTNESS_SPAN / 255 * luma, 0.564 * (blue - luma), 0.713 * (red - luma)]))
        self.tint_rows = constant([[0.0, 0, 0], [0, 1, 1], [0, 1, 1]])
        self.softening = constant([[1.0], [NEAR_GREY], [NEAR_GREY]])
        self.black = constant([[-BRIGHTNESS_SPAN / 2], [0], [0]])

    def colours(self, image: Tensor, step: int | None = None) -> Tensor:
        """Brightness and two colour differences of each sample, grouped by cell."""
        step = step or self.step
        samples = functional.pixel_unshuffle(_samples(image, step), CELL // step).float()
        shape = [int(side) for side in samples.shape]
        with torch.autocast(image.device.type, enabled=False):
            linear = self.mixing @ samples.reshape(shape[0], 3, -1)
            saturation = (self.tint_rows @ (linear * linear)).sqrt()
        return (linear / (saturation + self.softening) + self.black).reshape(shape)

    def weights(self, template: Tensor) -> Tensor:
        """(N, 2, 8, 8): for each bin, how well it tells the target from its surroundings, and how common it is."""
        shares = self._shares(self.colours(template[:, :3], STEP))
        inside = functional.pixel_unshuffle(_samples(template[:, 3:], STEP), CELL // STEP).flatten(1)[:, None] / 255
        parts = torch.cat([inside, 1 - inside], dim=1)
        target, around = (parts @ shares / (parts.sum(dim=2, keepdim=True) + 1)).split(1, dim=1)
        telling = (target - around) / (target + around + 0.004)
        return torch.cat([2 * telling, 6 * (target + 1e-4).sqrt() - 1], dim=1).unflatten(2, (8, 8))

    def votes(self, colours: Tensor, weights: Tensor) -> Tensor:
        """Both weights of each sample's colour, grouped by cell."""
        votes = self._shares(colours) @ weights.flatten(2).transpose(1, 2)
        return votes.transpose(1, 2).reshape(-1, 2 * self.samples, int(colours.shape[2]), int(colours.shape[3]))

    def _shares(self, colours: Tensor) -> Tensor:
        """(N, samples, bins)."""
        samples = colours.reshape(int(colours.shape[0]), 3, -1).transpose(1, 2)
        return (samples @ self.bins + self.offsets).softmax(dim=2)


def _samples(image: Tensor, step: int) -> Tensor:
    first = step // 2 - 1  # centres a cell's samples on the cell
    return image[:, :, first::step, first::step]
