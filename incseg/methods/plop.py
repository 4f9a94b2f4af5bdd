"""PLOP: Douillard et al., "Learning without Forgetting for Continual Semantic Segmentation", CVPR 2021."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.history import Lesson
from incseg.methods.losses import at_labels
from incseg.methods.method import Method, Needs
from incseg.methods.schedules import Defaults
from incseg.models.network import Network, Output
from incseg.progress import track
from incseg.settings import Options
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step

BINS = 100
LOWEST_THRESHOLD = 0.001


class PlopOptions(Options):
    pod_weight: float = Field(0.01, ge=0)  # the authors' value for Pascal VOC
    # Theirs for ADE20K. The term first halves the background's logit, and a short step ends before that is undone.
    pod_logits_weight: float = Field(0.00001, ge=0)
    # "published" scales the entropy as the authors' code does, which keeps well over half of the pixels.
    thresholds: Literal["published", "median"] = "published"


def uncertainty(teacher_logits: Tensor, outputs: int, kind: str) -> Tensor:
    old, probabilities = teacher_logits.shape[1], teacher_logits.softmax(1)
    entropy = -(probabilities * (probabilities + 1e-8).log()).sum(1) / math.log(old)
    return entropy / (old * math.log(outputs)) if kind == "published" else entropy


def median_thresholds(histograms: Tensor) -> Tensor:
    """Each row's median, interpolated within its bin. A class that was never predicted gets the lowest threshold."""
    totals = histograms.cumsum(1)
    half = totals[:, -1:] / 2
    bins = (totals < half).sum(1, keepdim=True)
    inside = histograms.gather(1, bins)
    within = (half - totals.gather(1, bins) + inside) / inside.clamp(min=1)
    return ((bins + within)[:, 0] / BINS).clamp(min=LOWEST_THRESHOLD)


def pseudo_label_loss(logits: Tensor, labels: Tensor, guessed: Tensor, confident: Tensor) -> Tensor:
    """Each image counts by the share of its background that could be labelled: in full if it has none."""
    background = labels == 0
    targets = torch.where(background, torch.where(confident, guessed, IGNORE), labels)
    pixels, accepted = background.sum((1, 2)), (background & confident).sum((1, 2))
    share = torch.where(pixels > 0, accepted / pixels.clamp(min=1), 1)
    each = functional.cross_entropy(logits, targets, ignore_index=IGNORE, reduction="none")
    return (share[:, None, None] * each).mean()


def local_pod(student: Tensor, teacher: Tensor) -> Tensor:
    """The distance between the row and column means of the squared maps, in 1, 2×2 and 4×4 cells."""
    difference = student.float().square() - teacher.float().square()  # pooling is linear, so it is done once
    height, width = difference.shape[2:]
    means = []
    for cells in (1, 2, 4):
        if cells <= min(height, width):
            whole = difference[:, :, : height // cells * cells, : width // cells * cells]
            means += [whole.unflatten(3, (cells, -1)).mean(4), whole.unflatten(2, (cells, -1)).mean(3)]
    return torch.cat([mean.flatten(1) for mean in means], dim=1).norm(dim=1).mean()


def _compared_maps(output: Output) -> Iterator[Tensor]:
    yield from (value for name, value in output.maps.items() if name.startswith("stage"))
    if output.features is not output.maps["encoder"]:  # DeepLab-v2 has no layer between encoder and logits
        yield output.features


class Plop(Method):
    needs = Needs(tasks=("segmentation",), head="linear")
    options_kind = PlopOptions
    options: PlopOptions

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        defaults = super().defaults(network, lesson)
        # A new row must part from the background within the step, or the next teacher has no background to label.
        return defaults.but(classifier_lr_factor=5) if network.classifier.rates else defaults

    def learn(self, step: Step) -> Stages:
        options, old = self.options, step.old
        thresholds = self._thresholds(step)
        step.network.grow(step.new, from_background=True)

        def losses(batch: Batch) -> Terms:
            images, labels, _ = batch
            student, teacher = step.network(images), step.teacher.network(images)
            teacher_logits = at_labels(teacher.logits, labels)
            guessed = teacher_logits.max(1).indices
            confident = uncertainty(teacher_logits, step.outputs, options.thresholds) < thresholds[guessed]
            pairs = zip(_compared_maps(student), _compared_maps(teacher), strict=True)
            distances = [options.pod_weight * local_pod(*pair) for pair in pairs]
            background = student.logits[:, :1] + student.logits[:, old:].sum(1, keepdim=True)
            merged = torch.cat([background, student.logits[:, 1:old]], dim=1)
            distances.append(options.pod_logits_weight * local_pod(merged, teacher.logits))
            return {
                "pseudo_labels": pseudo_label_loss(at_labels(student.logits, labels), labels, guessed, confident),
                "local_pod": math.sqrt(step.outputs / step.new) * torch.stack(distances).mean(),
            }

        yield step.stage("plop", losses)

    def _thresholds(self, step: Step) -> Tensor:
        """From one pass over the step's images: the teacher's median uncertainty for each class it sees there."""
        histograms = torch.zeros(step.old * BINS, device=step.runtime.device)
        count = math.ceil(len(step.lesson.names) / step.schedule.batch_size)
        for images, labels, _ in track(islice(step.batches()(0), count), "thresholds", count):
            with step.runtime.autocast():
                logits = at_labels(step.teacher.network(images).logits, labels)
            bins = (uncertainty(logits, step.outputs, self.options.thresholds) * BINS).long().clamp(0, BINS - 1)
            histograms.index_add_(0, (logits.max(1).indices * BINS + bins).flatten(), (labels == 0).flatten().float())
        pooled = torch.stack(step.runtime.gather(histograms.cpu())).sum(0)
        return median_thresholds(pooled.view(step.old, BINS)).to(step.runtime.device)
