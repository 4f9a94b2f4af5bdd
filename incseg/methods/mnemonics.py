"""Mnemonics: Liu et al., "Multi-Class Incremental Learning without Forgetting", CVPR 2020. It builds on LUCIR."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils import parametrize

from incseg.methods.exemplars import Selection
from incseg.methods.lucir import Lucir, LucirOptions, grow_by_imprinting, keeping_old_rows
from incseg.training.stage import Stages
from incseg.training.step import Step


class MnemonicsOptions(LucirOptions):
    selection: Selection = "learned"
    weight_transfer: bool = True
    # A scale's gradient is its small kernel's times that kernel, so at the paper's 1 it needs a long schedule.
    scale_lr_factor: float = Field(30, gt=0)
    balancing_epochs: float = Field(1, ge=0)  # over the exemplars alone, at the end of a step
    balancing_lr_factor: float = Field(0.2, gt=0)


class _Scaled(nn.Module):
    """One factor for each kernel of a convolution, kept as its distance from 1 so that weight decay restores it."""

    def __init__(self, weight: Tensor, lr_factor: float) -> None:
        super().__init__()
        self.gain = lr_factor**0.5  # once in the gradient, and once in the update's effect
        self.change = nn.Parameter(weight.new_zeros(*weight.shape[:2], 1, 1))

    def forward(self, weight: Tensor) -> Tensor:
        return weight * (1 + self.gain * self.change)


@contextmanager
def weight_transfer(encoder: nn.Module, options: MnemonicsOptions) -> Iterator[list[Tensor]]:
    """Yields the kernels to freeze while their scales and the shifts learn. Afterwards the scales are folded in."""
    convolutions = [layer for layer in encoder.modules() if isinstance(layer, nn.Conv2d) and options.weight_transfer]
    kernels = [layer.weight for layer in convolutions]
    for layer in convolutions:
        parametrize.register_parametrization(layer, "weight", _Scaled(layer.weight, options.scale_lr_factor))
    yield kernels
    with torch.no_grad():
        for layer in convolutions:
            parametrize.remove_parametrizations(layer, "weight")


class Mnemonics(Lucir):
    options_kind = MnemonicsOptions
    options: MnemonicsOptions
    scratch_lr = 0.06

    def learn(self, step: Step) -> Stages:
        grow_by_imprinting(step)
        stored, share = self.rehearsal(step)
        with weight_transfer(step.network.encoder, self.options) as kernels:
            yield keeping_old_rows(step, step.stage("mnemonics", self.losses(step), stored, share, kernels))

    def remember(self, step: Step) -> Stages:
        yield from super().remember(step)
        options, stored = self.options, self.stored()
        if not step.old or not options.balancing_epochs:
            return
        changes = {"epochs": options.balancing_epochs, "lr": step.schedule.lr * options.balancing_lr_factor}
        schedule = step.augmentation.model_copy(update=changes)
        with weight_transfer(step.network.encoder, options) as kernels:
            yield step.stage("balance", self.losses(step), stored, share=1, frozen=kernels, schedule=schedule)
