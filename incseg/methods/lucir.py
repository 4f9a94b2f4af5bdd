"""LUCIR: Hou et al., "Learning a Unified Classifier Incrementally via Rebalancing", CVPR 2019."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.methods.exemplars import EXEMPLAR_STATE, RehearsalMethod, RehearsalOptions
from incseg.methods.losses import cross_entropy
from incseg.methods.method import Needs
from incseg.methods.regions import class_means, regions, step_regions
from incseg.runtime import weighted_mean
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stage, Stages, Terms
from incseg.training.step import Step

HARD_NEGATIVES = 2


class LucirOptions(RehearsalOptions):
    less_forget_weight: float = Field(5, ge=0)  # times the root of old over new classes
    margin: float = Field(0.5, ge=0)


def margin_loss(cosines: Tensor, classes: Tensor, old: int, margin: float) -> Tensor:
    """Samples of old classes keep a margin over the new classes that they resemble most."""
    rivals = cosines[:, old:].topk(min(HARD_NEGATIVES, cosines.shape[1] - old)).values
    return weighted_mean((margin - cosines.gather(1, classes[:, None]) + rivals).relu().mean(1), classes < old)


@torch.no_grad()
def grow_by_imprinting(step: Step) -> None:
    """Each new row starts as the direction of its class's mean feature, at the old rows' length."""
    step.network.grow(step.new)
    if step.network.segments:  # a region's mean is close to every position's, so its row would claim them all
        return
    vectors, classes, _ = step_regions(step, step.teacher)
    means = class_means(functional.normalize(vectors), classes, step.outputs)[step.old :]
    classifier = step.network.classifier
    classifier.weight[step.old :, 0] = functional.normalize(means) * classifier.rows[: step.old].norm(dim=1).mean()


def keeping_old_rows(step: Step, stage: Stage) -> Stage:
    """Old classes' rows stay as they are. The background's may move: it has lost the new classes."""
    weight, kept = step.network.classifier.weight.data, slice(int(step.network.segments), step.old)
    before = weight[kept].clone()
    return replace(stage, after_update=lambda: weight[kept].copy_(before))


class Lucir(RehearsalMethod):
    needs = Needs(head="cosine", state=EXEMPLAR_STATE)
    options_kind: ClassVar[type[Options]] = LucirOptions
    options: LucirOptions
    prefers_cosine = True

    def learn(self, step: Step) -> Stages:
        grow_by_imprinting(step)
        stored, share = self.rehearsal(step)
        yield keeping_old_rows(step, step.stage("lucir", self.losses(step), stored, share))

    def losses(self, step: Step) -> Callable[[Batch], Terms]:
        network = step.network
        weight = self.options.less_forget_weight * math.sqrt(step.old / step.new)

        def terms(batch: Batch) -> Terms:
            output = network(batch.images)
            vectors, classes, _ = regions(output.features, batch.labels, step.outputs)
            before = regions(step.teacher.network(batch.images).features, batch.labels, step.outputs).vectors
            drift = 1 - functional.cosine_similarity(vectors, before)
            cosines = network.classifier(vectors) / network.classifier.scale
            return {
                "cross_entropy": cross_entropy(output.logits, batch.labels),
                "less_forget": weight * weighted_mean(drift, torch.ones_like(drift)),
                "margin": margin_loss(cosines, classes, step.old, self.options.margin),
            }

        return terms
