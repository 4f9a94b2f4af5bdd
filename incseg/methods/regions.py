"""One feature per sample, for both tasks: a sample is a region, the mean feature of one class in one image."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from incseg.predictor import Predictor
from incseg.training.augment import nearest
from incseg.training.patches import class_shares, joined, tabulate
from incseg.training.step import Step


class Regions(NamedTuple):
    vectors: Tensor  # (regions, width) float32
    classes: Tensor  # (regions,)
    images: Tensor  # (regions,): which image each is of

    def where(self, chosen: Tensor) -> "Regions":
        return Regions(*(part[chosen] for part in self))


def regions(features: Tensor, labels: Tensor, outputs: int) -> Regions:
    if labels.shape[1:] == (1, 1):
        return Regions(features.flatten(1).float(), labels.flatten(), torch.arange(len(labels), device=labels.device))
    rows, columns = features.shape[2:]
    if labels.shape[1] < rows or labels.shape[2] < columns:
        labels = nearest(labels, rows, columns)
    shares = class_shares(labels, outputs, rows, columns).flatten(2)
    areas = shares.sum(2)
    images, classes = areas.nonzero().T
    sums = (shares.to(features.dtype) @ features.flatten(2).mT).float()
    return Regions(sums[images, classes] / areas[images, classes, None], classes, images)


def step_regions(step: Step, predictor: Predictor) -> Regions:
    """Of the step's whole, unaugmented images. `images` are positions in the lesson."""
    position = {name: index for index, name in enumerate(step.lesson.names)}

    def of_batch(_number: int, names: list[str], embedding: Tensor, labels: Tensor) -> Regions:
        found = regions(predictor.features(embedding), labels.long(), step.outputs)
        return found._replace(images=step.runtime.put(torch.tensor([position[name] for name in names]))[found.images])

    found = Regions(*tabulate(step.lesson, predictor, of_batch))
    return found.where(found.images.argsort(stable=True))


def stored_regions(predictor: Predictor, images: Tensor, labels: Tensor) -> Regions:
    """Of pictures of one size, which are already at the scale that the network sees."""
    at_once = max(1, predictor.runtime.batch_pixels // images[0, 0].numel())
    parts = []
    for start in range(0, len(images), at_once):
        with predictor.runtime.autocast():
            output = predictor.network(images[start : start + at_once].float())
        found = regions(output.features.float(), labels[start : start + at_once].long(), output.logits.shape[1])
        parts.append(found._replace(images=found.images + start))
    return joined(*parts)


def class_means(vectors: Tensor, classes: Tensor, outputs: int) -> Tensor:
    """(outputs, width); zero for a class without regions."""
    members = functional.one_hot(classes, outputs).T.float()
    return members @ vectors / members.sum(1, keepdim=True).clamp(min=1)
