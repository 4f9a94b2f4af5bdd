"""ILT: Michieli and Zanuttigh, "Incremental Learning Techniques for Semantic Segmentation", ICCV workshops 2019."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.errors import UserError
from incseg.history import Lesson
from incseg.methods.losses import at_labels, cross_entropy
from incseg.methods.method import Method
from incseg.methods.schedules import Defaults
from incseg.models.network import Network
from incseg.runtime import weighted_mean
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step


class IltOptions(Options):
    loss: Literal["none", "out-kd", "feat-kd", "both"] = "out-kd"
    freeze_encoder: bool = False
    # The authors' scripts have 1. By default it is 10, or 0.5 where the teacher would contradict new labels.
    output_weight: float | None = Field(None, ge=0)
    feature_weight: float = Field(50, ge=0)  # as in the authors' scripts
    distil_new_pixels: bool = False  # the paper's formula does; the code behind its tables does not

    def model_post_init(self, _context: object) -> None:
        if self.freeze_encoder and self.loss in ("feat-kd", "both"):
            raise UserError(
                f"--loss {self.loss} with --freeze-encoder: a frozen encoder's features cannot move, so distilling "
                "them has no effect. Use --loss out-kd, or leave out --freeze-encoder."
            )


def output_distillation(logits: Tensor, teacher_logits: Tensor, counted: Tensor) -> Tensor:
    """Equation 3. The student's softmax is over all outputs, so it is also told not to say "new" here."""
    old = teacher_logits.shape[1]
    return weighted_mean(-(teacher_logits.softmax(1) * logits.log_softmax(1)[:, :old]).sum(1), counted)


def feature_distillation(features: Tensor, teacher_features: Tensor) -> Tensor:
    """Equation 4, as a mean over all elements, which is what the published weight goes with."""
    return functional.mse_loss(features.float(), teacher_features.float())


class Ilt(Method):
    options_kind = IltOptions
    options: IltOptions

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        defaults = super().defaults(network, lesson)
        # The head goes first, or the encoder lowers the loss by silencing the features that old classes use.
        return defaults.but(lr=0.001, head_lr_factor=30) if network.classifies_from_scratch else defaults

    def learn(self, step: Step) -> Stages:
        options, network, teacher = self.options, step.network, step.teacher.network
        network.grow(step.new)
        step.fills_in &= options.loss != "none" or options.freeze_encoder

        everywhere = options.distil_new_pixels or not network.segments
        output_weight = (0.5 if everywhere else 10) if options.output_weight is None else options.output_weight

        def losses(batch: Batch) -> Terms:
            images, labels, _ = batch
            with torch.no_grad():
                before = teacher(images) if options.loss != "none" or options.freeze_encoder else None
            # A frozen encoder is the teacher's, so it runs once for both.
            output = network.decode(before.maps) if before and options.freeze_encoder else network(images)
            logits = at_labels(output.logits, labels)
            terms = {"cross_entropy": cross_entropy(logits, labels)}
            if before and options.loss in ("out-kd", "both"):
                counted = (labels != IGNORE) & ((labels < step.old) | everywhere)
                distilled = output_distillation(logits, at_labels(before.logits, labels), counted)
                terms["output_distillation"] = output_weight * distilled
            if before and options.loss in ("feat-kd", "both"):
                distilled = feature_distillation(output.maps["encoder"], before.maps["encoder"])
                terms["feature_distillation"] = options.feature_weight * distilled
            return terms

        yield step.stage("ilt", losses, frozen=network.encoder.parameters() if options.freeze_encoder else ())
