"""A checked data set: all that is needed to read any one of its samples without looking at the others."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from incseg.data.classes import ClassTable

Task = Literal["segmentation", "classification"]
Encoding = Literal["ids", "greys", "colours"]  # greys: ids too, but shown by a palette whose indices mean nothing


@dataclass(frozen=True, slots=True)
class Sample:
    image: str  # relative to the data's root, with forward slashes
    label: str | None  # where the layout finds the labels; None if `classes` says it all
    classes: tuple[int, ...]  # positions in the class table, background included
    size: tuple[int, int]  # height and width of the upright image
    image_digest: str
    label_digest: str | None


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str
    task: Task
    table: ClassTable
    samples: dict[str, Sample]  # by name
    val: tuple[str, ...]  # names of the validation samples; all others are for training
    val_is_drawn: bool  # the data had no validation part, so `val` is a hold-out of ours
    encoding: Encoding = "ids"  # what the table's codes are
    shape_ids: dict[str, int] = field(default_factory=dict)  # for drawn shapes: label → the id it is painted with

    @property
    def train(self) -> tuple[str, ...]:
        held_out = set(self.val)
        return tuple(name for name in self.samples if name not in held_out)

    def classes_in(self, name: str) -> set[str]:
        return {self.table.names[position] for position in self.samples[name].classes}

    def classes_among(self, names: Iterable[str]) -> set[str]:
        return {found for name in names for found in self.classes_in(name)}
