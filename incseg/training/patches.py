"""A step's images as weighted points in a frozen embedding."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from incseg.data.classes import IGNORE
from incseg.history import Lesson
from incseg.predictor import Predictor
from incseg.training.augment import nearest

PATCH_BYTES = 2**28  # of a step's patches in memory; past that, each image gives a weighted sample
LEAST_LABELLED = 0.2  # share of a patch; the rest may be void

Table = TypeVar("Table", bound=tuple[Tensor, ...])


class Points(NamedTuple):
    """Patches, or centres that stand for several."""

    features: Tensor  # (points, width) float16
    shares: Tensor  # (points, outputs): the share of each class, summing to 1
    counts: Tensor  # (points,): how many patches each stands for
    variances: Tensor  # (points,): of those patches about it, per standardised dimension; 0 for a patch itself

    def where(self, chosen: Tensor) -> "Points":
        return Points(*(part[chosen] for part in self))

    def class_counts(self) -> Tensor:
        return self.counts @ self.shares


def joined(*parts: Table) -> Table:
    """Named tuples of columns, one below the other."""
    return type(parts[0])(*(torch.cat(column) for column in zip(*parts, strict=True)))


def tabulate(
    lesson: Lesson, embedder: Predictor, rows_of: Callable[[int, list[str], Tensor, Tensor], Sequence[Tensor]]
) -> list[Tensor]:
    """`rows_of(number, names, embedding, labels)` for each batch of whole images, joined. Processes share the work."""
    runtime = embedder.runtime
    batches, parts = embedder.batches(lesson.data, lesson.names), {}
    embedded = embedder.embed_all(lesson.data, runtime.share(batches), "encode")
    for (names, _, embedding), number in zip(embedded, runtime.share(range(len(batches))), strict=True):
        labels = runtime.put(torch.from_numpy(np.stack([lesson.labels(name) for name in names])))
        parts[number] = [column.cpu() for column in rows_of(number, names, embedding, labels)]
    parts = {number: part for share in runtime.gather(parts) for number, part in share.items()}
    return [torch.cat(column).to(runtime.device) for column in zip(*map(parts.__getitem__, sorted(parts)), strict=True)]


def class_shares(labels: Tensor, outputs: int, rows: int, columns: int) -> Tensor:
    """(batch, outputs, rows, columns): the share of each grid cell that each class covers, void being no class."""
    batch, height, width = labels.shape
    row, column = (
        (2 * torch.arange(side, device=labels.device) + 1) * cells // (2 * side)
        for side, cells in ((height, rows), (width, columns))
    )
    slots = (row[:, None] * columns + column) * (outputs + 1) - IGNORE + labels
    pixels = torch.zeros(batch, rows * columns * (outputs + 1), device=labels.device)
    pixels.scatter_add_(1, slots.flatten(1), pixels.new_ones(()).expand(batch, height * width))
    pixels = pixels.view(batch, rows, columns, outputs + 1)
    return (pixels[..., 1:] / pixels.sum(-1, keepdim=True).clamp(min=1)).permute(0, 3, 1, 2)


def collect_patches(lesson: Lesson, outputs: int, embedder: Predictor, seed: int) -> tuple[Points, Tensor]:
    """The labelled patches, and which are of images seen before. An image's small classes are thinned last."""
    runtime = embedder.runtime

    def sample(number: int, names: list[str], embedding: Tensor, labels: Tensor) -> Sequence[Tensor]:
        rows, columns = embedding.shape[2:]
        if labels.shape[1] < rows or labels.shape[2] < columns:  # a small image, enlarged
            labels = nearest(labels, 2 * rows, 2 * columns)
        shares = class_shares(labels, outputs, rows, columns).flatten(2).mT  # (images, patches, outputs)
        labelled = shares.sum(2)
        owners = (shares / (shares.sum(1, keepdim=True) + 1).sqrt()).max(2).indices
        sizes = torch.zeros_like(shares[:, 0]).scatter_add_(1, owners, torch.ones_like(labelled))
        quota = PATCH_BYTES / (2 * embedding.shape[1] + 4 * outputs) / len(lesson.names)
        chances = (quota / (sizes > 0).sum(1, keepdim=True) / sizes.gather(1, owners)).clamp(max=1)
        generator = torch.Generator().manual_seed(seed + number)
        dice = runtime.put(torch.rand(chances.shape, generator=generator))
        kept = (dice < chances) & (labelled > LEAST_LABELLED)
        again = runtime.put(torch.tensor([name in lesson.seen_before for name in names]))[:, None].expand_as(kept)
        return embedding.flatten(2).mT[kept], shares[kept] / labelled[kept, None], 1 / chances[kept], again[kept]

    features, shares, counts, again = tabulate(lesson, embedder, sample)
    return Points(features, shares, counts, torch.zeros_like(counts)), again
