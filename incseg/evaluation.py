"""A model and its validation sets → confusion matrices → the figures of a metric file."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from incseg import metrics
from incseg.data.classes import IGNORE
from incseg.data.dataset import Dataset
from incseg.data.reading import read_labels
from incseg.history import OTHER, History
from incseg.metric_file import FORMAT
from incseg.metrics import Counts
from incseg.parallel import read_ahead
from incseg.predictor import Predictor

log = logging.getLogger(__name__)

CONVENTIONS = {
    "images": "whole, at their labels' size",
    "ignored": "void pixels, and pixels of classes not yet learned",
    "sequential": "only images without future classes are scored",
    "copies": "a validation image that is a copy of one trained on is not scored",
    "unlabelled_classes": "predicting a class that a validation set does not label counts as background",
    "background": "included in miou, miou_old, mpa and mca",
    "absent_classes": "left out of means if neither present nor predicted",
}


@dataclass(frozen=True)
class ValidationSet:
    data: Dataset
    names: Sequence[str]


def validation_sets(history: History) -> list[ValidationSet]:
    """Those that can still be reached, less any copy of an image that was trained on."""
    sets = []
    for index, split in enumerate(history.splits):
        data = split.data
        if not any((data.root / data.samples[name].image).exists() for name in data.val):
            if data.val:
                log.warning("The validation images in %s are gone. If they moved, pass --data.", data.root)
            continue
        future = set(history.unseen(index)) if split.protocol == "sequential" else set()
        names = [name for name in data.val if not data.classes_in(name) & future]
        sets.append(untrained(history, data, names))
    return sets


def untrained(history: History, data: Dataset, names: Sequence[str]) -> ValidationSet:
    trained = history.trained_digests()
    return ValidationSet(data, [name for name in names if data.samples[name].image_digest not in trained])


def predictions(
    predictor: Predictor, history: History, on: ValidationSet
) -> Iterator[tuple[list[str], Tensor, Tensor]]:
    """Names, truth and prediction for this process's share of the images."""
    data, runtime, names = on.data, predictor.runtime, on.names
    lookup = history.lookup(data, history.outputs, hidden=IGNORE)
    if history.task == "classification":
        names = [name for name in names if lookup[data.samples[name].classes[0]] != IGNORE]
    batches = runtime.share(predictor.batches(data, names))
    truths = read_ahead(lambda batch: np.stack([lookup[read_labels(data, name)] for name in batch]), batches)
    for (batch, images, embedding), truth in zip(predictor.embed_all(data, batches, "evaluate"), truths, strict=True):
        yield batch, runtime.put(torch.from_numpy(truth)), predictor.labels(images, embedding)


def count(truth: Tensor, predicted: Tensor, outputs: int) -> Tensor:
    """The confusion matrix, rows being the truth. Ignored pixels fall into a first row that is dropped."""
    cells = torch.add(predicted.int(), truth.int() - IGNORE, alpha=outputs).flatten()
    return torch.bincount(cells, minlength=(outputs + 1) * outputs).view(-1, outputs)[1:]


def confusion(predictor: Predictor, history: History, on: ValidationSet) -> np.ndarray:
    outputs = len(history.outputs)
    total = torch.zeros(outputs, outputs, dtype=torch.int64, device=predictor.runtime.device)
    for _, truth, predicted in predictions(predictor, history, on):
        total += count(truth, predicted, outputs)
    return excused(np.sum(predictor.runtime.gather(total.cpu().numpy()), axis=0), history, on.data)


def excused(matrix: np.ndarray, history: History, data: Dataset, rows: int | None = None) -> np.ndarray:
    """Predictions of classes that `data` does not label become background: in the first `rows`, or in all."""
    unlabelled = [output for output, name in enumerate(history.outputs) if output and name not in data.table.names]
    matrix = matrix.copy()
    if history.task == "segmentation":
        matrix[:rows, 0] += matrix[:rows, unlabelled].sum(1)
        matrix[:rows, unlabelled] = 0
    return matrix


def agreement(before: Predictor, after: Predictor, history: History, on: ValidationSet) -> float | None:
    """The share of what is not labelled as a new class on which both models say the same."""
    old = len(history.outputs) - len(history.steps[-1].classes)
    lookup = history.lookup(on.data, history.outputs, hidden=0)
    same = total = 0
    for names, images, embedding in after.embed_all(on.data, after.batches(on.data, on.names), "compare"):
        counted = np.stack([lookup[read_labels(on.data, name)] for name in names]) < old
        same += int((after.labels(images, embedding) == before.labels(images)).cpu().numpy()[counted].sum())
        total += int(counted.sum())
    return 100 * same / total if total else None


def labelled_outputs(history: History, data: Dataset) -> np.ndarray:
    """Which outputs a set can score. Its background is the model's only if it labels all of the base's classes."""
    labelled = np.array([name in data.table.names for name in history.outputs])
    if history.task == "segmentation":
        base = len(history.steps[0].classes)
        labelled[0] = data.table.background is not None and history.outputs[0] != OTHER and labelled[1:base].all()
    return labelled


def figures(history: History, matrices: Sequence[tuple[Dataset, np.ndarray]]) -> dict[str, Any]:
    """One step's figures. Each class is counted on the sets that label it."""
    outputs = history.outputs
    pooled = np.zeros((len(outputs), len(outputs)), np.int64)
    per_class = np.zeros((3, len(outputs)), np.int64)
    scorable = np.zeros(len(outputs), bool)
    for data, matrix in matrices:
        labelled = labelled_outputs(history, data)
        pooled += matrix
        per_class += np.stack(Counts.of(matrix)) * labelled
        scorable |= labelled
    counts = Counts(*per_class)
    iou, recall = metrics.iou(counts), metrics.class_accuracy(counts)

    def mean(values: np.ndarray, chosen: Sequence[int]) -> float:
        return metrics.mean_over_present(values[list(chosen)]) if scorable[list(chosen)].all() else math.nan

    def score(chosen: Sequence[int]) -> float:
        if history.task == "segmentation":
            return mean(iou, chosen)
        return metrics.accuracy(counts.only(chosen)) if scorable[list(chosen)].all() else math.nan

    position = {name: output for output, name in enumerate(outputs)}
    groups = [[position[name] for name in step.classes if name != OTHER] for step in history.steps]
    listed = [output for group in groups for output in group]
    accuracy = metrics.accuracy(Counts.of(pooled)) if scorable[listed].all() else math.nan
    shown = [*listed, 0] if OTHER in outputs and (pooled[0].any() or pooled[:, 0].any()) else listed
    return {
        "iou": {outputs[output]: iou[output] for output in listed},
        "class_accuracy": {outputs[output]: recall[output] for output in listed},
        "miou": mean(iou, listed),
        "mpa": accuracy,
        "mca": mean(recall, listed),
        "miou_old": mean(iou, groups[0]),
        "miou_new": mean(iou, listed[len(groups[0]) :]),
        "miou_foreground": mean(iou, range(history.task == "segmentation", len(outputs))),
        "accuracy": accuracy,
        "scores": [score(group) for group in groups],
        "confusion": pooled[np.ix_(shown, shown)].tolist(),
    }


def metric_file(
    history: History,
    matrices: Sequence[tuple[Dataset, np.ndarray]],
    phases: Sequence[dict[str, Any]],
    settings: dict[str, Any],
) -> dict[str, Any]:
    """`phases` has an entry for every step. The last one's scores are filled in from `matrices`."""
    step, measured = len(history.steps) - 1, figures(history, matrices)
    phase = {"step": step, "classes": [name for name in history.steps[-1].classes if name != OTHER]}
    phase |= phases[step]
    phase |= {key: measured[key] for key in ("accuracy", "miou", "scores", "iou", "class_accuracy")}
    phases = [*phases[:step], phase]
    headline = "miou" if history.task == "segmentation" else "accuracy"
    summary = {
        "phases": phases,
        "average_incremental_accuracy": metrics.average_incremental_accuracy(_nan([p[headline] for p in phases])),
        "forgetting": metrics.forgetting([_nan(entry["scores"]) for entry in phases]),
    }
    identity = {"kind": "metrics", "format": FORMAT, "task": history.task, "step": step, "classes": history.classes}
    measured = {key: value for key, value in measured.items() if key != "scores"}
    return _plain(identity | measured | summary | {"settings": settings | {"evaluation": CONVENTIONS}})


def unscored(phase: dict[str, Any]) -> dict[str, Any]:
    nothing = {"accuracy": None, "miou": None, "scores": [None] * len(phase["scores"])}
    return phase | nothing | {key: dict.fromkeys(phase[key]) for key in ("iou", "class_accuracy")}


def _nan(values: Sequence[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _plain(value: Any) -> Any:
    """NaN becomes None, and NumPy's floats Python's."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return value
