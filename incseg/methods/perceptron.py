"""Fitting the head of a frozen embedding, on patches and on the stored centres of earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn import functional

from incseg.models.network import MUTED, Network
from incseg.training.patches import Points
from incseg.training.stage import Stage, Terms
from incseg.training.step import Step

BALANCE = 0.25  # a class is drawn in proportion to its size to the power of 1 - BALANCE
DROPOUT = 0.2  # of the embedding's dimensions
TRACE = 0.05  # a centre with more than this of a new class is beyond the teacher
BANK = 4096  # masks and noise are drawn once and reused: on a CPU, fresh random numbers would cost more than the head


@dataclass(frozen=True)
class Replay:
    """How stored centres stand in for the patches that they were made of."""

    noise: Tensor  # (BANK, width): a row, times a centre's own spread, is added to the centre
    teacher: Network
    distillation: float  # the teacher's part in a replayed feature's target; the rest is the centre's own shares
    mutes_other: bool

    def targets(self, inputs: Tensor, shares: Tensor, is_centre: Tensor) -> Tensor:
        """Noise can carry a centre over a class's border. The teacher saw the real patches, and knows where that is."""
        if self.teacher.neck is None or not self.distillation:
            return shares
        logits = self.teacher.classifier(self.teacher.neck.hidden(inputs))
        if self.mutes_other:
            logits[:, 0] = MUTED
        old, new = shares.split([logits.shape[1], shares.shape[1] - logits.shape[1]], dim=1)
        trust = self.distillation * (is_centre & (new.sum(1, keepdim=True) < TRACE))
        return torch.cat([old.lerp(logits.softmax(1) * old.sum(1, keepdim=True), trust), new], dim=1)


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
    name: str, step: Step, points: Points, replay: Replay | None = None, iterations: int | None = None
) -> Stage:
    """Cross-entropy on class shares, over points drawn in proportion to their counts."""
    network, runtime, size, seed = step.network, step.runtime, step.schedule.batch_size, step.next_seed()
    assert network.neck
    hidden = network.neck.hidden
    features = standardised(network, points.features, runtime.dtype)
    spreads = points.variances.sqrt().to(features)[:, None]
    chances = (points.counts * (points.shares @ (points.class_counts() + 1).pow(-BALANCE))).double().cumsum(0)
    masks = functional.dropout(torch.ones(BANK, features.shape[1]), DROPOUT).to(features)

    def dice() -> Iterator[Tensor]:
        generator = torch.Generator().manual_seed(seed)
        return (torch.rand(size, 3, generator=generator, dtype=torch.float64) for _ in count())

    def batches(start: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for thrown in islice(dice(), start, None):
            point, mask, row = runtime.put(thrown[runtime.rank :: runtime.processes]).T
            drawn = torch.searchsorted(chances, point * chances[-1], right=True)
            inputs, spread = features.index_select(0, drawn), spreads.index_select(0, drawn)
            if replay:
                inputs.addcmul_(spread, replay.noise.index_select(0, (row * BANK).long()))
            inputs.mul_(masks.index_select(0, (mask * BANK).long()))
            yield inputs, points.shares.index_select(0, drawn), spread > 0

    def losses(batch: tuple[Tensor, Tensor, Tensor]) -> Terms:
        inputs, shares, is_centre = batch
        targets = replay.targets(inputs, shares, is_centre) if replay else shares
        return {"cross_entropy": functional.cross_entropy(network.classifier(hidden(inputs)), targets)}

    parameters = [*network.neck.parameters(), *network.classifier.parameters()]
    iterations = iterations or step.schedule.length(len(features), step.new)
    return Stage(name, [(parameters, 1.0)], step.schedule, iterations, batches, losses)
