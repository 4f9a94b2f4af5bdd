"""LwF: Li and Hoiem, "Learning without Forgetting", ECCV 2016."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.methods.losses import cross_entropy
from incseg.methods.method import Method
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step

LONE_CLASS_CONFIDENCE = 0.8


class LwfOptions(Options):
    distillation_weight: float = Field(3, ge=0)
    temperature: float = Field(2, gt=0)


def softened_distillation(logits: Tensor, teacher_logits: Tensor, temperature: float) -> Tensor:
    """Both softmaxes are over the old outputs alone."""
    old = teacher_logits.shape[1]
    return functional.cross_entropy(logits[:, :old] / temperature, (teacher_logits / temperature).softmax(1))


def new_class_loss(logits: Tensor, teacher_logits: Tensor, labels: Tensor) -> Tensor:
    """Among the new outputs only, which keeps the old ones from being pushed down."""
    old = teacher_logits.shape[1]
    if logits.shape[1] > old + 1:
        return cross_entropy(logits[:, old:], (labels - old).clamp(min=-1))
    # One class has no rival, so it is asked to beat the teacher's outputs, by a bounded margin.
    margin = (logits[:, old] - teacher_logits.logsumexp(1))[labels == old]
    return functional.binary_cross_entropy_with_logits(
        margin, torch.full_like(margin, LONE_CLASS_CONFIDENCE), reduction="sum"
    ) / len(labels)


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
