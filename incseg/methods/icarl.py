"""iCaRL: Rebuffi et al., "Incremental Classifier and Representation Learning", CVPR 2017."""

import torch
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.methods.exemplars import EXEMPLAR_STATE, RehearsalMethod, RehearsalOptions
from incseg.methods.losses import at_labels
from incseg.methods.method import Needs
from incseg.methods.regions import class_means, stored_regions
from incseg.predictor import Predictor
from incseg.runtime import weighted_mean
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step


def sigmoid_loss(logits: Tensor, teacher_logits: Tensor, labels: Tensor, exclusive: bool = False) -> Tensor:
    """Old outputs imitate the teacher's and new ones the label; summed over outputs, so the usual rates apply.

    With `exclusive`, old outputs are told "no" where a new class is: without a nearest mean they compete with it.
    """
    old = teacher_logits.shape[1]
    new = labels[:, None] == torch.arange(old, logits.shape[1], device=labels.device)[:, None, None]
    imitated = teacher_logits.sigmoid() * ~new.any(1, keepdim=True) if exclusive else teacher_logits.sigmoid()
    each = functional.binary_cross_entropy_with_logits(
        logits, torch.cat([imitated, new.float()], dim=1), reduction="none"
    )
    return weighted_mean(each.sum(1), labels != IGNORE)


class Icarl(RehearsalMethod):
    needs = Needs(head="linear", state=EXEMPLAR_STATE)
    options_kind = RehearsalOptions

    def learn(self, step: Step) -> Stages:
        network = step.network
        network.grow(step.new)

        def losses(batch: Batch) -> Terms:
            logits, before = (
                at_labels(model(batch.images).logits, batch.labels) for model in (network, step.teacher.network)
            )
            return {"sigmoid": sigmoid_loss(logits, before, batch.labels, exclusive=network.segments)}

        yield step.stage("icarl", losses, *self.rehearsal(step))

    def remember(self, step: Step) -> Stages:
        yield from super().remember(step)
        if not step.network.segments:  # no one mean could stand for a background
            images, labels = self.state["exemplar_images"], self.state["exemplar_labels"]
            both_ways = torch.cat([images, images.flip(-1)]), labels.repeat(2, 1, 1)
            vectors, classes, _ = stored_regions(Predictor(step.network, step.runtime), *both_ways)
            step.network.class_means = functional.normalize(
                class_means(functional.normalize(vectors), classes, step.outputs)
            )
