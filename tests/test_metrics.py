import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchmetrics.functional import classification as reference

from incseg import evaluation, metrics
from incseg.data.classes import IGNORE, ClassTable, palette_colour
from incseg.data.dataset import Dataset
from incseg.history import OTHER, History, Taught
from incseg.metrics import Counts
from incseg.splits import Split


def data_with(*names, background="background", task="segmentation"):
    table = ClassTable(names, tuple(map(palette_colour, range(len(names)))), {}, background)
    return Dataset(Path(), "voc", task, table, {}, (), False)


def history_of(data, *steps):
    return History((Split("sequential", (), data),), tuple(Taught(0, step, ()) for step in steps))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(classes=st.integers(2, 200), seed=st.integers(0, 1000))
def test_figures_agree_with_torchmetrics(classes, seed):
    generator = torch.Generator().manual_seed(seed)
    truth = torch.randint(IGNORE, classes, (3, 17, 19), generator=generator)
    guess = torch.randint(classes, truth.shape, generator=generator)
    predicted = torch.where(torch.rand(truth.shape, generator=generator) < 0.6, truth.clamp(min=0), guess)
    options = {"num_classes": classes, "ignore_index": IGNORE}

    matrix = sum(evaluation.count(*pair, classes) for pair in zip(truth.short(), predicted, strict=True))
    counts = Counts.of(matrix.numpy())

    assert torch.equal(matrix, reference.multiclass_confusion_matrix(predicted, truth, **options))
    occurs = counts.truth + counts.predicted > 0
    expected_iou = 100 * reference.multiclass_jaccard_index(predicted, truth, average="none", **options).numpy()
    expected_recall = 100 * reference.multiclass_recall(predicted, truth, average="none", **options).numpy()
    assert metrics.iou(counts)[occurs] == pytest.approx(expected_iou[occurs], abs=1e-4)
    assert metrics.mean_over_present(metrics.iou(counts)) == pytest.approx(expected_iou[occurs].mean(), abs=1e-4)
    assert metrics.class_accuracy(counts)[counts.truth > 0] == pytest.approx(
        expected_recall[counts.truth > 0], abs=1e-4
    )
    expected_accuracy = 100 * reference.multiclass_accuracy(predicted, truth, average="micro", **options)
    assert metrics.accuracy(counts) == pytest.approx(float(expected_accuracy), abs=1e-4)


def test_absent_class_is_left_out_but_a_wrongly_predicted_one_scores_zero():
    perfect = metrics.iou(Counts.of(np.diag([5, 3, 0])))
    assert math.isnan(perfect[2])
    assert metrics.mean_over_present(perfect) == 100
    assert metrics.iou(Counts.of(np.array([[4, 1], [0, 0]]))).tolist() == [80, 0]


def test_incremental_figures_of_a_worked_example():
    assert metrics.average_incremental_accuracy([80, (50 * 70 + 25 * 60) / 75, 63.5]) == pytest.approx(70.06, abs=0.01)
    assert metrics.forgetting([[80], [70, 60], [58, 64, 74]]) == 9


def test_forgetting_covers_earlier_steps_only_and_may_be_negative():
    assert metrics.forgetting([[90], [60, 99]]) == 30
    assert metrics.forgetting([[60], [70, 10]]) == -10
    assert math.isnan(metrics.forgetting([[90]]))


def test_old_new_and_foreground_means():
    data = data_with("background", "cat", "dog")
    matrix = np.array([[8, 1, 1], [0, 3, 1], [2, 0, 2]])
    figures = evaluation.figures(history_of(data, ("background", "cat"), ("dog",)), [(data, matrix)])
    background, cat, dog = 100 * 8 / 12, 100 * 3 / 5, 100 * 2 / 6
    assert figures["iou"] == pytest.approx({"background": background, "cat": cat, "dog": dog})
    assert figures["miou_old"] == pytest.approx((background + cat) / 2)
    assert figures["miou_new"] == pytest.approx(dog)
    assert figures["miou_foreground"] == pytest.approx((cat + dog) / 2)
    assert figures["mpa"] == pytest.approx(100 * 13 / 18)
    assert figures["mca"] == pytest.approx((80 + 75 + 50) / 3)


def test_each_set_scores_only_the_classes_it_labels():
    first, second = data_with("background", "cat"), data_with("background", "dog")
    history = history_of(first, ("background", "cat"), ("dog",))
    on_first, on_second = np.array([[8, 2, 0], [0, 2, 0], [0, 0, 0]]), np.array([[900, 0, 1], [0, 0, 0], [0, 0, 3]])

    both = evaluation.figures(history, [(first, on_first), (second, on_second)])
    assert both["iou"] == {"background": 80, "cat": 50, "dog": 75}

    second_only = evaluation.metric_file(history, [(second, on_second)], [{"miou": 65, "scores": [65]}, {}], {})
    assert second_only["iou"] == {"background": None, "cat": None, "dog": 75}
    assert [second_only[key] for key in ("miou", "miou_old", "forgetting", "miou_new")] == [None, None, None, 75]


def test_other_is_an_error_but_not_a_class():
    data = data_with("road", "field", background=None)
    matrix = np.array([[0, 0, 0], [1, 3, 0], [0, 0, 4]])
    figures = evaluation.figures(history_of(data, (OTHER, "road", "field")), [(data, matrix)])
    assert figures["iou"] == {"road": 75, "field": 100}
    assert figures["miou"] == figures["miou_foreground"] == 87.5
    assert figures["confusion"] == [[3, 0, 1], [0, 4, 0], [0, 0, 0]]


def test_a_step_of_classification_is_scored_by_its_images():
    data = replace(data_with("a", "b", "c", background=None), task="classification")
    figures = evaluation.figures(
        history_of(data, ("a", "b"), ("c",)), [(data, np.array([[9, 0, 0], [0, 0, 1], [1, 0, 1]]))]
    )
    assert figures["scores"] == [90, 50]
