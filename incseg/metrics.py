"""Confusion matrices → figures, in percent. Pure functions; what cannot be measured is NaN."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Counts(NamedTuple):
    """Per class, in pixels or images."""

    hits: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, confusion: np.ndarray) -> "Counts":
        return cls(confusion.diagonal(), confusion.sum(1), confusion.sum(0))

    def only(self, classes: Sequence[int]) -> "Counts":
        return Counts(*(values[list(classes)] for values in self))


def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)


def iou(counts: Counts) -> np.ndarray:
    """NaN for a class that is neither present nor predicted; 0 for one that is only predicted."""
    return percent(counts.hits, counts.truth + counts.predicted - counts.hits)


def class_accuracy(counts: Counts) -> np.ndarray:
    return percent(counts.hits, counts.truth)


def accuracy(counts: Counts) -> float:
    """The share of all pixels or images that are right: the segmentation paper's mPA."""
    return float(percent(counts.hits.sum(), counts.truth.sum()))


def mean_over_present(figures: np.ndarray) -> float:
    present = figures[~np.isnan(figures)]
    return float(present.mean()) if present.size else np.nan


def average_incremental_accuracy(scores: Sequence[float]) -> float:
    """The mean of the score on all seen classes after each step, the base included."""
    return float(np.mean(scores))


def forgetting(scores: Sequence[Sequence[float]]) -> float:
    """Each earlier step's best score before the last step, less its last, averaged. It can be negative.

    `scores[t][j]` is the score of step j's classes after step t.
    """
    *earlier, last = scores
    drops = [np.max([row[group] for row in earlier[group:]]) - last[group] for group in range(len(earlier))]
    return float(np.mean(drops)) if drops else np.nan
