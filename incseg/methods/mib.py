"""MiB: Cermelli et al., "Modeling the Background for Incremental Learning in Semantic Segmentation", CVPR 2020."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.methods.losses import at_labels
from incseg.methods.method import Method, Needs
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step


class MibOptions(Options):
    # By default the authors' choice: 100 for steps of one class, as in 15-1, and 10 otherwise.
    distillation_weight: float | None = Field(None, ge=0)


def unbiased_cross_entropy(log_probabilities: Tensor, labels: Tensor, old: int) -> Tensor:
    """Where no new class is labelled, any old one is right. Void pixels add 0 but count, as in the authors' code."""
    merged = torch.cat([log_probabilities[:, :old].logsumexp(1, keepdim=True), log_probabilities[:, old:]], dim=1)
    targets = torch.where(labels == IGNORE, IGNORE, (labels - old + 1).clamp(min=0))
    return functional.nll_loss(merged, targets, ignore_index=IGNORE, reduction="none").mean()


def unbiased_distillation(log_probabilities: Tensor, teacher_logits: Tensor) -> Tensor:
    """The teacher's background may be a new class. The mean is also over the old outputs: the easily missed 1/K."""
    old = teacher_logits.shape[1]
    background = torch.cat([log_probabilities[:, :1], log_probabilities[:, old:]], dim=1).logsumexp(1, keepdim=True)
    return -(teacher_logits.softmax(1) * torch.cat([background, log_probabilities[:, 1:old]], dim=1)).mean()


class Mib(Method):
    needs = Needs(tasks=("segmentation",), head="linear")
    options_kind = MibOptions
    options: MibOptions

    def learn(self, step: Step) -> Stages:
        step.network.grow(step.new, from_background=True)
        weight = self.options.distillation_weight
        if weight is None:
            weight = 100 if step.new == 1 else 10

        def losses(batch: Batch) -> Terms:
            images, labels, _ = batch
            log_probabilities = at_labels(step.network(images).logits, labels).log_softmax(1)
            teacher_logits = at_labels(step.teacher.network(images).logits, labels)
            return {
                "cross_entropy": unbiased_cross_entropy(log_probabilities, labels, step.old),
                "distillation": weight * unbiased_distillation(log_probabilities, teacher_logits),
            }

        yield step.stage("mib", losses)
