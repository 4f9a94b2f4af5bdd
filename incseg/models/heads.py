"""What sits on top of an encoder: decoders, the perceptron neck and the classifier that grows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from incseg.models.resnet import conv_norm_relu


class Classifier(nn.Module):
    """One row of weights per class, applied at each position of a feature map.

    With `rates` it is DeepLab-v2's sum of dilated 3×3 convolutions; without, a 1×1 convolution.
    With `cosine`, the logits are a learned scale times the cosine between feature and row (LUCIR).
    """

    def __init__(self, width: int, outputs: int, cosine: bool = False, rates: Sequence[int] = ()) -> None:
        super().__init__()
        self.width, self.cosine, self.rates = width, cosine, tuple(rates)
        self.weight = nn.Parameter(self._random_rows(outputs))  # (outputs, taps, width)
        if cosine:
            self.scale = nn.Parameter(torch.tensor(10.0))
        else:
            self.bias = nn.Parameter(torch.zeros(outputs))

    def _random_rows(self, count: int) -> Tensor:
        taps = 9 * len(self.rates) or 1
        return torch.empty(count, taps, self.width).uniform_(-1, 1) / (math.sqrt(self.width) * taps)

    @property
    def rows(self) -> Tensor:
        """(outputs, width): the weights that a constant map meets."""
        return self.weight.sum(1)

    def forward(self, features: Tensor) -> Tensor:
        """Float32 logits of a map (batch, width, height, width') or of bare vectors (batch, width)."""
        weight = self.weight
        if self.cosine:
            features = functional.normalize(features.float(), dim=1)
            weight = weight / self.rows.norm(dim=1).clamp(min=1e-8)[:, None, None]
        if self.rates and features.ndim == 4:
            products = self._atrous(features, weight)
        else:
            products = functional.linear(features.movedim(1, -1), weight.sum(1))
        return (products.float() * self.scale if self.cosine else products.float() + self.bias).movedim(-1, 1)

    def _atrous(self, features: Tensor, weight: Tensor) -> Tensor:
        """(batch, height, width, outputs). One matrix product for all taps, whose results are then shifted."""
        height, width = features.shape[2:]
        shifts = [(down * rate, right * rate) for rate in self.rates for down in (-1, 0, 1) for right in (-1, 0, 1)]
        taps = functional.linear(features.movedim(1, -1), weight.transpose(0, 1).flatten(0, 1))
        margin = max(self.rates)
        padded = functional.pad(taps.unflatten(3, (len(shifts), -1)).movedim(3, 0), (0, 0, *[margin] * 4))
        shifted = [
            tap.narrow(1, margin + down, height).narrow(2, margin + right, width)
            for tap, (down, right) in zip(padded, shifts, strict=True)
        ]
        return torch.stack(shifted).sum(0, dtype=torch.float32)

    @torch.no_grad()
    def grow(self, count: int, from_background: bool = False) -> None:
        """Add rows: random ones, or MiB's, which share out the background's probability and leave the rest."""
        rows = self.weight[:1].repeat(count, 1, 1) if from_background else self._random_rows(count).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight, rows]))
        if not self.cosine:
            bias = torch.cat([self.bias, self.bias.new_zeros(count)])
            if from_background:
                bias[0] = bias[-count:] = self.bias[0] - math.log(count + 1)
            self.bias = nn.Parameter(bias)


class Perceptron(nn.Module):
    """Standardises a frozen embedding and passes it through one hidden layer, at each position."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.hidden = nn.Sequential(nn.Linear(width, hidden), nn.GELU())

    def forward(self, embedding: Tensor) -> Tensor:
        return self.hidden((embedding.movedim(1, -1) - self.mean) / self.spread).movedim(-1, 1)


class Pyramid(nn.Module):
    """DeepLab-v3's atrous spatial pyramid. The pooled branch has no BatchNorm, so a batch of one can train."""

    def __init__(self, inputs: int, width: int, rates: Sequence[int]) -> None:
        super().__init__()
        dilated = (conv_norm_relu(inputs, width, dilation=rate) for rate in rates)
        self.branches = nn.ModuleList([conv_norm_relu(inputs, width, 1), *dilated])
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(inputs, width, 1), nn.ReLU())
        self.fuse = conv_norm_relu(width * (len(rates) + 2), width, 1)

    def forward(self, features: Tensor) -> Tensor:
        branches = [branch(features) for branch in self.branches]
        return self.fuse(torch.cat([*branches, self.pooled(features).expand_as(branches[0])], dim=1))


class WithLogits(nn.Module):
    """A trained decoder and its classifier as one embedding, so that a new head keeps the context they saw."""

    def __init__(self, decoder: nn.Module, classifier: Classifier) -> None:
        super().__init__()
        self.decoder, self.classifier = decoder, classifier

    def forward(self, encoded: Tensor) -> Tensor:
        features = self.decoder(encoded)
        return torch.cat([features, self.classifier(features).to(features.dtype)], dim=1)
