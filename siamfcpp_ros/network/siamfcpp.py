"""What every SiamFC++ variant has in common: embed a template once, then predict a box at each cell of a search."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from siamfcpp_ros.network.layers import Backbone

TEMPLATE_SIZE = 127


class Prediction(NamedTuple):
    """For N pairs and K cells in row-major order."""

    score_logit: Tensor  # (N, K)
    quality_logit: Tensor  # (N, K)
    boxes: Tensor  # (N, K, 4): x0, y0, x1, y1, inclusive pixels of the search crop
    points: Tensor  # (K, 2): where each cell lies in the search crop
    identities: Tensor | None = None  # (N, identity_size, K): alike for views of one object, by their cosine


class SiamFCpp(nn.Module):
    """Subclasses supply the task-specific layers and the towers.

    Images are BGR, 0..255, (N, C, H, W), and `deep` is what the backbone makes of one. In a kernel and a search's
    features, the first `width` channels classify and the next regress.
    """

    stride: int
    width: int
    search_size: int  # the one that is exported; any other runs too
    identity_size = 0  # of the vector that describes the object at each cell, where the network has one
    basemodel: Backbone

    def kernel(self, template: Tensor, deep: Tensor) -> Tensor:
        raise NotImplementedError

    def features(self, search: Tensor, deep: Tensor) -> Tensor:
        raise NotImplementedError

    def identities(self, features: Tensor, deep: Tensor) -> Tensor | None:
        return None

    def towers(self, features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps of the score logit, the quality logit, and log(distance / stride) to left, top, right and bottom."""
        raise NotImplementedError

    def embed(self, template: Tensor) -> Tensor:
        """The correlation kernel. The template's fourth channel is 255 inside the target's box and 0 outside."""
        return self.kernel(template, self.basemodel(template[:, :3]))

    def predict(self, features: Tensor, kernel: Tensor, search_size: int) -> Prediction:
        score, quality, log_distances = self.towers(features, kernel)
        points = cell_points(search_size, self.stride, int(score.shape[-1]), score.device)
        distances = self.stride * log_distances.float().flatten(2).transpose(1, 2).exp()
        boxes = torch.cat([points - distances[..., :2], points + distances[..., 2:]], dim=2)
        return Prediction(score.float().flatten(1), quality.float().flatten(1), boxes, points)

    def forward(self, search: Tensor, kernel: Tensor) -> Prediction:
        deep = self.basemodel(search)
        features = self.features(search, deep)
        prediction = self.predict(features, kernel, int(search.shape[-1]))
        return prediction._replace(identities=self.identities(features, deep))


def cell_points(search_size: int, stride: int, cells: int, device: torch.device | None = None) -> Tensor:
    """The (x, y) of each cell: a grid centred on the crop."""
    along = (search_size - 1 - stride * (cells - 1)) / 2 + stride * torch.arange(cells, device=device).float()
    return torch.stack([along.repeat(cells), along.view(-1, 1).repeat(1, cells).flatten()], dim=1)
