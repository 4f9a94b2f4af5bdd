"""Counting a confusion matrix, image by image. The prediction is the truth, shifted."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import torch
from torch import Tensor
from torchmetrics.classification import MulticlassConfusionMatrix

from benchmarks.preparing import voc_split
from incseg import metrics
from incseg.data.classes import IGNORE
from incseg.data.reading import read_labels
from incseg.evaluation import count

CLASSES = 21


def _pairs(work: Path) -> list[tuple[Tensor, Tensor]]:
    data = voc_split(work).data
    truths = (torch.from_numpy(read_labels(data, name))[None] for name in data.val)
    return [(truth, truth.roll(9, 2).clamp(min=0).long()) for truth in truths]


def _miou(matrix: Tensor) -> float:
    return metrics.mean_over_present(metrics.iou(metrics.Counts.of(matrix.numpy())))


def torchmetrics(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    pairs, metric = _pairs(work), MulticlassConfusionMatrix(CLASSES, ignore_index=IGNORE, validate_args=False)
    with clock:
        for truth, predicted in pairs:
            metric.update(predicted, truth)
        matrix = metric.compute()
    return lambda: _miou(matrix)


def ours(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    pairs = _pairs(work)
    with clock:
        matrix = sum(count(truth, predicted, CLASSES) for truth, predicted in pairs)
    return lambda: _miou(matrix)
