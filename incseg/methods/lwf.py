"""LwF: Li and Hoiem, "Learning without Forgetting", ECCV 2016."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.methods.losses import cross_entropy
from incseg.methods.method import Method
from incseg.runtime import weighted_mean
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step

NEW_CONFIDENCE = 0.8


class LwfOptions(Options):
    distillation_weight: float = Field(10, ge=0)
    temperature: float = Field(2, gt=0)


def softened_distillation(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Both softmaxes are over the old outputs alone."""
    old = teacher_logits.shape[1]
    return functional.cross_entropy(logits[:, :old] / temperature, (teacher_logits / temperature).softmax(1))


def new_class_loss(logits: Tensor, teacher_logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy among the new outputs only, which keeps the old ones from being pushed down.

    That alone never asks a new output to beat an old one, so together they must also lead the teacher's by a margin.
    """
    old = teacher_logits.shape[1]
    lead = logits[:, old:].logsumexp(1) - teacher_logits.logsumexp(1)
    gap = functional.binary_cross_entropy_with_logits(lead, torch.full_like(lead, NEW_CONFIDENCE), reduction="none")
    return cross_entropy(logits[:, old:], (labels - old).clamp(min=IGNORE)) + weighted_mean(gap, labels >= old)


class Lwf(Method):
    options_kind = LwfOptions
    options: LwfOptions

    def learn(self, step: Step) -> Stages:
        network, options = step.network, self.options
        network.grow(step.new)

        def losses(batch: Batch) -> Terms:
            logits, teacher_logits = network(batch.images).logits, step.teacher.network(batch.images).logits
            return {
                "cross_entropy": cross_entropy(logits, batch.labels)
                if network.segments
                else new_class_loss(logits, teacher_logits, batch.labels),
                "distillation": options.distillation_weight
                * softened_distillation(logits, teacher_logits, options.temperature),
            }

        yield step.stage("lwf", losses)
