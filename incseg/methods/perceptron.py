"""Fitting the head of a frozen embedding, on patches and on the stored centres of earlier ones."""

from collections.abc import Iterator
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn import functional

from incseg.models.network import Network
from incseg.training.patches import Points
from incseg.training.stage import Stage, Terms
from incseg.training.step import Step

BALANCE = 0.25  # a class is drawn in proportion to its size to the power of 1 - BALANCE
DROPOUT = 0.2  # of the embedding's dimensions
BANK = 4096  # masks are drawn once and reused: on a CPU, fresh random numbers would cost more than the head


def class_boost(points: Points) -> Tensor:
    """How much more often than its size warrants each class is drawn, and so how far the head leans towards it."""
    return (points.class_counts() + 1).pow(-BALANCE)


def set_standardisation(network: Network, points: Points) -> None:
    assert network.neck
    sample = points.features[:: len(points.features) // 2**15 + 1].float()
    spread = sample.std(0, correction=0)
    spread = spread.clamp(min=0.5 * float(spread.median()) + 1e-4)  # channels that seldom fire are not blown up
    if logits := network.architecture.absorbed:  # they are few, but weigh as much as all the features together
        spread[-logits:] *= (logits / (len(spread) - logits)) ** 0.5
    network.neck.mean, network.neck.spread = sample.mean(0), spread


def standardised(network: Network, features: Tensor, dtype: torch.dtype) -> Tensor:
    assert network.neck
    result = torch.empty_like(features, dtype=dtype)
    for chunk, target in zip(features.split(2**12), result.split(2**12), strict=True):
        target.copy_((chunk - network.neck.mean).div_(network.neck.spread))
    return result


def fit_head(
    name: str, step: Step, points: Points, noise: Tensor | None = None, iterations: int | None = None
) -> Stage:
    """Cross-entropy on class shares. A centre is replayed with a row of `noise`, scaled by its own spread."""
    network, runtime, size, seed = step.network, step.runtime, step.schedule.batch_size, step.next_seed()
    assert network.neck
    hidden = network.neck.hidden
    features, boost = standardised(network, points.features, runtime.dtype), class_boost(points)
    spreads = points.variances.sqrt().to(features)[:, None]
    chances = (points.counts * (points.shares @ boost)).double().cumsum(0)
    masks = functional.dropout(torch.ones(BANK, features.shape[1]), DROPOUT).to(features)

    def dice() -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(seed)
        return (torch.rand(size, 3, generator=generator, dtype=torch.float64) for _ in count())

    def batches(start: int) -> Iterator[tuple[Tensor, Tensor]]:
        for thrown in islice(dice(), start, None):
            point, mask, row = runtime.put(thrown[runtime.rank :: runtime.processes]).T
            drawn = torch.searchsorted(chances, point * chances[-1], right=True)
            inputs = features.index_select(0, drawn)
            if noise is not None:
                inputs.addcmul_(spreads[drawn], noise.index_select(0, (row * len(noise)).long()))
            targets = points.shares.index_select(0, drawn) * boost
            yield inputs.mul_(masks.index_select(0, (mask * BANK).long())), targets / targets.sum(1, keepdim=True)

    def losses(batch: tuple[Tensor, Tensor]) -> Terms:
        inputs, targets = batch
        return {"cross_entropy": functional.cross_entropy(network.classifier(hidden(inputs)), targets)}

    parameters = [*network.neck.parameters(), *network.classifier.parameters()]
    iterations = iterations or step.schedule.length(len(features), step.new)
    return Stage(name, [(parameters, 1.0)], step.schedule, iterations, batches, losses)
