"""The one loop. It runs, resumes and distributes every stage, and never asks which method or task it serves."""

import time
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from incseg.errors import UserError
from incseg.progress import progress_bar
from incseg.runtime import Runtime
from incseg.settings import Schedule
from incseg.training.journal import Journal
from incseg.training.shared_norms import shared_norms
from incseg.training.stage import Stage, Stages, Terms

SECONDS_BETWEEN_LOOKS = 0.5  # reading a loss makes the host wait for the device


def train(stages: Stages, network: nn.Module, runtime: Runtime, seed: int, journal: Journal) -> None:
    """Train each stage in turn. What a method does between stages is seeded, so a resumed run repeats it exactly."""
    torch.manual_seed(seed)
    for number, stage in enumerate(stages):
        with shared_norms(network, runtime.processes):
            _train_stage(stage, number, network, runtime, journal)
        torch.manual_seed(seed + number + 1)


def _train_stage(stage: Stage, number: int, network: nn.Module, runtime: Runtime, journal: Journal) -> None:
    optimizer = _optimizer(stage)
    scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
    changing = [*stage.parameters, *network.buffers()]
    start = journal.restore(number, changing, optimizer, scaler)
    objective: nn.Module = _Objective(stage)
    if runtime.processes > 1:
        objective = DistributedDataParallel(objective)
    watch = _Watch()
    looked = 0.0
    with progress_bar(stage.name, stage.iterations) as show, journal.deferring_signals():
        for iteration, batch in zip(range(start, stage.iterations), stage.batches(start), strict=False):
            for group in optimizer.param_groups:
                group["lr"] = group["factor"] * learning_rate(stage.schedule, iteration, stage.iterations)
            with runtime.autocast():
                terms = objective(batch)
            scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.get_total_norm([p.grad for p in stage.parameters if p.grad is not None], foreach=True)
            if stage.schedule.clip:
                nn.utils.clip_grads_with_norm_(stage.parameters, stage.schedule.clip, norm)
            # A fused optimiser skips its update on the device if this is set. With fp16, overflow is the scaler's.
            optimizer.found_inf = watch.add(terms if scaler.is_enabled() else terms | {"gradient": norm})
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            stage.after_update()

            finished = iteration + 1 == stage.iterations
            if finished or journal.is_due() or time.monotonic() > looked + SECONDS_BETWEEN_LOOKS:
                show(iteration + 1, watch.report(stage.name))
                looked = time.monotonic()
                if finished or journal.is_due():
                    journal.record(number, iteration + 1, changing, None if finished else optimizer, scaler)


def learning_rate(schedule: Schedule, iteration: int, iterations: int) -> float:
    done = iteration / iterations
    if schedule.decay == "poly":
        rate = (schedule.lr - schedule.final_lr) * (1 - done) ** 0.9 + schedule.final_lr
    else:
        rate = schedule.lr * 0.1 ** sum(done >= milestone for milestone in schedule.milestones)
    return rate * min(1, (iteration + 1) / max(1, schedule.warmup * iterations))


def _optimizer(stage: Stage) -> Any:
    schedule = stage.schedule
    groups = [  # biases, scales and BatchNorm are not decayed
        {"params": chosen, "factor": factor, "weight_decay": schedule.weight_decay if decays else 0}
        for parameters, factor in stage.groups
        for decays in (True, False)
        if (chosen := [parameter for parameter in parameters if (parameter.ndim > 1) == decays])
    ]
    if schedule.optimizer != "sgd":
        return (torch.optim.Adam if schedule.optimizer == "adam" else torch.optim.AdamW)(groups, fused=True)
    nesterov = schedule.nesterov and schedule.momentum > 0
    optimizer = torch.optim.SGD(groups, momentum=schedule.momentum, nesterov=nesterov, fused=True)
    for parameter in stage.parameters:  # fused SGD would leave these uninitialised if it skipped its first update
        optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


class _Objective(nn.Module):
    """A stage as a module, which is what DistributedDataParallel can wrap."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.trained = nn.ParameterList(stage.parameters)
        self.losses = stage.losses

    def forward(self, batch: Any) -> Terms:
        return self.losses(batch)


class _Watch:
    """Sums the terms on the device, and remembers there which was the first to be NaN or infinite."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.recent: list[Tensor] = []
        self.broken: Tensor | None = None

    def add(self, terms: Terms) -> Tensor:
        """Returns 1 from the first non-finite term on, else 0."""
        self.names = list(terms)
        values = torch.stack([term.detach().float() for term in terms.values()])
        self.recent.append(values)
        broken = ~values.isfinite()
        self.broken = broken if self.broken is None else torch.where(self.broken.any(), self.broken, broken)
        return self.broken.any().float()

    def report(self, stage: str) -> str:
        if self.broken is not None and self.broken.any():
            name = self.names[int(self.broken.int().argmax())]
            raise UserError(
                f"Training stopped before the weights were harmed: '{name}' is not finite in the stage '{stage}'. "
                "Try a lower --lr, or --precision fp32."
            )
        means = dict(zip(self.names, torch.stack(self.recent).mean(0).tolist(), strict=True))
        self.recent = []
        return "  ".join(f"{name} {mean:.3g}" for name, mean in means.items() if name != "gradient")
