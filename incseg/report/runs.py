"""Checkpoints grouped into runs, and the figures that their recorded steps give."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from incseg import metrics
from incseg.checkpoint import Checkpoint
from incseg.data.classes import Colour
from incseg.data.dataset import Task
from incseg.report.tables import figure

Phase = dict[str, Any]

# They differ between any two steps, so they tell a reader nothing about a run.
INCIDENTAL = {"method", "classes", "images", "from", "base", "versions", "absorbed", "device", "precision"}
ALWAYS_NAMED = {"loss", "freeze_encoder"}
MOST_DIFFERENCES = 3


@dataclass(eq=False)
class Snapshot:
    """A checkpoint without its weights and its list of samples."""

    path: Path
    name: str
    task: Task
    colours: dict[str, Colour]  # by class name, in the order of the outputs
    settings: dict[str, Any]
    phases: list[Phase]
    has_every_class: bool

    @classmethod
    def of(cls, saved: Checkpoint, path: Path, name: str) -> "Snapshot":
        history = saved.history
        colours = dict(zip(history.outputs, history.colours, strict=True))
        return cls(path, name, history.task, colours, saved.settings, saved.phases, not history.unseen(0))

    @property
    def step(self) -> int:
        return len(self.phases) - 1

    def leads_to(self, later: "Snapshot") -> bool:
        """A later step carries this one's record."""
        return self.step < later.step and self.phases == later.phases[: self.step + 1]

    def lent_weights_to(self, later: "Snapshot") -> bool:
        """A base that was adopted with `train-base --from` keeps its network and its scores, but not its record."""
        alike = all(self.settings[key] == later.settings[key] for key in ("model", "cosine"))
        scored_alike = not is_unscored(self.phases[0]) and self.phases[0]["iou"] == later.phases[0]["iou"]
        return self.step == 0 < later.step and alike and scored_alike


@dataclass(eq=False)
class Run:
    snapshots: list[Snapshot]  # those that were given, in the order of their steps
    description: str
    is_bound: bool  # trained on all classes at once

    @property
    def last(self) -> Snapshot:
        return self.snapshots[-1]

    @property
    def label(self) -> str:
        return f"{self.last.name} ({self.description})"

    @property
    def phases(self) -> list[Phase]:
        """As recorded, except that a step which was not scored then has the scores measured for this report."""
        own = {snapshot.step: snapshot.phases[-1] for snapshot in self.snapshots}
        return [own.get(step, phase) if is_unscored(phase) else phase for step, phase in enumerate(self.last.phases)]

    @property
    def class_counts(self) -> list[int]:
        """After each step, without the background."""
        background = sum(name in self.phases[0]["classes"] for name in list(self.last.colours)[:1]) * self.segments
        return [count - background for count in accumulate(len(phase["classes"]) for phase in self.phases)]

    @property
    def segments(self) -> bool:
        return self.last.task == "segmentation"

    def class_scores(self) -> list[dict[str, float | None]]:
        return [phase["iou" if self.segments else "class_accuracy"] for phase in self.phases]

    def curves(self) -> dict[str, list[float]]:
        """The score after each step, of three groups of classes. NaN where it was not measured."""
        phases = self.phases
        base = set(phases[0]["classes"])
        added = (numbers(v for name, v in scores.items() if name not in base) for scores in self.class_scores())
        return {
            "All classes": numbers(phase["miou" if self.segments else "accuracy"] for phase in phases),
            "Base classes": numbers(phase["scores"][0] for phase in phases),
            "Added classes": [metrics.mean_over_present(np.array(values)) for values in added],
        }

    def summary(self) -> dict[str, float]:
        curves = self.curves()
        return {title: values[-1] for title, values in curves.items()} | {
            "Average over steps": metrics.average_incremental_accuracy(curves["All classes"]),
            "Forgetting": metrics.forgetting([numbers(phase["scores"]) for phase in self.phases]),
        }


def is_unscored(phase: Phase) -> bool:
    return all(value is None for value in phase["class_accuracy"].values())


def numbers(values: Iterable[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def rounded(value: float | None) -> str:
    return figure(None if value is None or math.isnan(value) else value)


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each path from the folder that holds them all."""
    absolute = [path.resolve() for path in paths]
    common = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(common).as_posix() for path in absolute]


def group_into_runs(snapshots: Sequence[Snapshot]) -> list[Run]:
    """A run ends at each checkpoint that no other continues. Runs share the steps that they have in common."""
    members = {later: _earlier(later, snapshots) for later in snapshots}
    ends = [one for one in snapshots if not any(one in earlier for earlier in members.values())]
    runs = []
    for end in ends:
        covered = any(other.step and other.colours.keys() <= end.colours.keys() for other in ends)
        is_bound = end.step == 0 and end.has_every_class and covered
        runs.append(Run([*members[end], end], "joint training" if is_bound else _describe(end, ends), is_bound))
    return sorted(runs, key=lambda run: run.is_bound)


def _earlier(later: Snapshot, snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    steps = sorted((one for one in snapshots if one.leads_to(later)), key=lambda one: one.step)
    if steps and steps[0].step == 0:
        return steps
    return [one for one in snapshots if one.lent_weights_to(later)][:1] + steps


def _describe(end: Snapshot, ends: Sequence[Snapshot]) -> str:
    """The method, and the first settings that set this run apart from others of that method."""
    own = end.settings
    if end.step == 0:
        return f"base, {own['model']}"
    others = [other.settings for other in ends if other.step]
    rivals = [other for other in others if other["method"] == own["method"]]
    differing = [
        key
        for key, value in own.items()
        if key not in INCIDENTAL
        and value is not False
        and (key in ALWAYS_NAMED or any(other.get(key) != value for other in (others if key == "model" else rivals)))
    ]
    shown = (key if own[key] is True else f"{key} {own[key]}" for key in differing[:MOST_DIFFERENCES])
    return ", ".join([own["method"], *shown])
