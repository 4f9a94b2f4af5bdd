"""A data set cut into steps, and the JSON file that records it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from incseg import scenario
from incseg.data.dataset import Dataset
from incseg.errors import UserError, listing
from incseg.files import check_format, read_json, relative_to_file, resolve_from_file, write_text
from incseg.scenario import Protocol

FORMAT = 1


@dataclass(frozen=True)
class PlannedStep:
    classes: tuple[str, ...]  # without the background
    train: tuple[str, ...]


@dataclass(frozen=True)
class Split:
    protocol: Protocol
    steps: tuple[PlannedStep, ...]
    data: Dataset

    def planned(self, groups: Sequence[Sequence[str]], seen: Collection[str] = ()) -> "Split":
        """This split with one more step for each group of classes, the protocol picking their images."""
        present = {name: self.data.classes_in(name) for name in self.data.train}
        future = set(self.data.table.foreground) - set(seen)
        steps = list(self.steps)
        for group in groups:
            future -= set(group)
            steps.append(PlannedStep(tuple(group), scenario.training_images(present, group, future, self.protocol)))
        return replace(self, steps=tuple(steps))

    def check_step(self, number: int) -> None:
        """Refuse a step that could not learn one of its classes. A base may lack some: tables are often generous."""
        step = self.steps[number]
        shown = self.data.classes_among(step.train)
        missing = [name for name in step.classes if name not in shown]
        if not missing or (number == 0 and len(missing) < len(step.classes)):
            return
        if self.data.classes_among(self.data.train) & set(missing):
            raise UserError(
                f"No training images for {listing(missing)}: each also shows a later class, which the "
                f"{self.protocol} protocol excludes. Split with --protocol overlapped, or with another --order."
            )
        raise UserError(
            f"No training image in {self.data.root} shows {listing(missing)}. "
            "Add some, or leave the class out with --ignore."
        )

    def moved_to(self, root: Path) -> "Split":
        return replace(self, data=replace(self.data, root=root))


_SPLIT = TypeAdapter(Split)


def split_to_plain(split: Split, holder: Path) -> dict[str, Any]:
    """The split as plain values, to be stored in the file `holder`."""
    plain = _SPLIT.dump_python(split, mode="json")
    plain["data"]["root"] = relative_to_file(split.data.root, holder).as_posix()
    return plain


def split_from_plain(plain: Any, holder: Path) -> Split:
    try:
        split = _SPLIT.validate_python(plain)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{holder} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    data = split.data
    unknown = {name for step in split.steps for name in step.classes} - set(data.table.foreground)
    unknown |= {*data.val, *(name for step in split.steps for name in step.train)} - data.samples.keys()
    if unknown or not split.steps:
        raise UserError(f"{holder} is damaged: its steps do not fit its data ({listing(sorted(unknown)) or 'none'}).")
    if leaked := set(data.val) & {name for step in split.steps for name in step.train}:
        raise UserError(f"{holder} lists validation images for training: {listing(sorted(leaked))}.")
    return split.moved_to(resolve_from_file(data.root, holder))


def save_split(split: Split, path: Path) -> None:
    write_text(path, json.dumps({"kind": "split", "format": FORMAT} | split_to_plain(split, path), ensure_ascii=False))


def load_split(path: Path) -> Split:
    plain = read_json(path)
    check_format(plain, "split", FORMAT, path)
    return split_from_plain(plain, path)
