"""What sits on top of an encoder: decoders, the perceptron neck and the classifier that grows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from incseg.models.atrous import Atrous
from incseg.models.resnet import conv_norm_relu, with_norm_relu


class Classifier(nn.Module):
    """One row of weights per class, applied at each position of a feature map.

    With `rates` it is DeepLab-v2's sum of dilated 3×3 convolutions; without, a 1×1 convolution.
    With `cosine`, the logits are a learned scale times the cosine between feature and row (LUCIR).
    """

    def __init__(self, width: int, outputs: int, cosine: bool = False, rates: Sequence[int] = ()) -> None:
        super().__init__()
        self.width, self.cosine, self.rates = width, cosine, tuple(rates)
        taps = 9 * len(rates) or 1
        self.weight = nn.Parameter(torch.empty(outputs, taps, width).uniform_(-1, 1) / (math.sqrt(width) * taps))
        if cosine:
            self.scale = nn.Parameter(torch.tensor(10.0))
        else:
            self.bias = nn.Parameter(torch.zeros(outputs))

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
    def grow(self, count: int, like: slice) -> None:
        """Add rows that start as the mean of the rows `like`."""
        for name in ("weight",) if self.cosine else ("weight", "bias"):
            old = getattr(self, name)
            setattr(self, name, nn.Parameter(torch.cat([old, old[like].mean(0).expand(count, *old.shape[1:])])))

    @torch.no_grad()
    def grow_from_background(self, count: int) -> None:
        """MiB's way: the new classes and the background share its probability, and the other classes keep theirs."""
        self.grow(count, like=slice(1))
        self.bias[0] = self.bias[-count:] = self.bias[0] - math.log(count + 1)


class Perceptron(nn.Module):
    """Standardises a frozen embedding and passes it through one hidden layer, at each position."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.layer = nn.Linear(width, hidden)

    def hidden(self, standardised: Tensor) -> Tensor:
        return functional.gelu(self.layer(standardised))

    def forward(self, embedding: Tensor) -> Tensor:
        return self.hidden((embedding.movedim(1, -1) - self.mean) / self.spread).movedim(-1, 1)


class Pyramid(nn.Module):
    """DeepLab-v3's atrous spatial pyramid. The pooled branch has no BatchNorm, so a batch of one can train."""

    def __init__(self, inputs: int, width: int, rates: Sequence[int]) -> None:
        super().__init__()
        dilated = (with_norm_relu(Atrous(inputs, width, rate)) for rate in rates)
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
