"""What a model was taught, from which data, and what it can be taught next."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from incseg.data.classes import IGNORE, Colour, find_names, match_name, palette_colour
from incseg.data.dataset import Dataset, Task
from incseg.data.reading import read_labels
from incseg.errors import UserError, listing
from incseg.scenario import labels_old_classes
from incseg.splits import Split

OTHER = "(other)"  # output 0 of a segmentation model whose data has no background


@dataclass(frozen=True)
class Taught:
    split: int  # position in `History.splits`
    classes: tuple[str, ...]  # the outputs that the step added; the base's begin with the background
    colours: tuple[Colour, ...]


@dataclass(frozen=True)
class Lesson:
    """A step's training images, with their labels as that step may see them."""

    data: Dataset
    names: tuple[str, ...]
    lookup: np.ndarray  # position in the data's class table → model output
    old_is_background: bool  # pixels labelled background may show old classes
    fills_in: bool  # ...and the old model is to label them: true of a user's folder, never of a benchmark
    seen_before: frozenset[str]  # images that earlier steps saw with today's new classes as background
    hidden_elsewhere: bool  # earlier images that are not here may have shown the new classes too
    nothing_is_other: bool  # see `History.mutes_other`

    def labels(self, name: str) -> np.ndarray:
        return self.lookup[read_labels(self.data, name)]


@dataclass(frozen=True)
class History:
    splits: tuple[Split, ...]  # the base's, then one for each folder added since
    steps: tuple[Taught, ...] = ()

    @property
    def task(self) -> Task:
        return self.splits[0].data.task

    @cached_property
    def outputs(self) -> list[str]:
        return [name for step in self.steps for name in step.classes]

    @property
    def colours(self) -> list[Colour]:
        return [colour for step in self.steps for colour in step.colours]

    @property
    def classes(self) -> list[str]:
        return [name for name in self.outputs if name != OTHER]

    @property
    def mutes_other(self) -> bool:
        """Once every class of data without a background is learned, nothing is "other" any more."""
        return OTHER in self.outputs and not self.unseen(0)

    def unseen(self, split: int) -> list[str]:
        return [name for name in self.splits[split].data.table.foreground if name not in self.outputs]

    def steps_done(self, split: int) -> int:
        return sum(step.split == split for step in self.steps)

    def trained_digests(self) -> set[str]:
        return {
            split.data.samples[name].image_digest
            for index, split in enumerate(self.splits)
            for step in split.steps[: self.steps_done(index)]
            for name in step.train
        }

    def lookup(self, data: Dataset, shown: Iterable[str], hidden: int) -> np.ndarray:
        """Table position → output. Classes not `shown` get `hidden`; the last entry keeps IGNORE (-1) as it is."""
        wanted = set(shown)
        outputs = {name: output for output, name in enumerate(self.outputs) if name in wanted}
        if data.table.background is not None:
            outputs[data.table.background] = 0
        return np.array([*(outputs.get(name, hidden) for name in data.table.names), IGNORE], np.int16)

    def joined(self, data: Dataset) -> Dataset:
        """A new folder with its classes spelled as we know them. Ids never join: they differ between exports."""
        if data.task != self.task:
            raise UserError(f"{data.root} is {data.task} data, but the model does {self.task}.")
        if not data.table.named:
            raise UserError(
                f"The masks in {data.root} have ids but no class names, and ids mean nothing to another data set. "
                "Name them with --labels FILE (or, when adding them, with --classes)."
            )
        known = list(dict.fromkeys(name for split in self.splits for name in split.data.table.names))
        background = data.table.background
        names = tuple(name if name == background else match_name(name, known) or name for name in data.table.names)
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise UserError(f"Two classes in {data.root} both spell the model's '{twice}'. Rename one.")
        return replace(data, table=replace(data.table, names=names))

    def with_folder(self, data: Dataset) -> "History":
        """Plans one step with all the classes that the folder's training images show and the model lacks."""
        data = self.joined(data)
        shown = data.classes_among(data.train)
        new = [name for name in data.table.foreground if name in shown and name not in self.outputs]
        if not new:
            raise UserError(f"The model already has every class in {data.root}: {listing(sorted(shown))}.")
        return replace(self, splits=(*self.splits, Split("folder", (), data).planned([new], self.outputs)))

    def with_split(self, index: int, split: Split) -> "History":
        return replace(self, splits=(*self.splits[:index], split, *self.splits[index + 1 :]))

    def current_split(self, typed: Sequence[str]) -> int:
        """The latest split that has the classes asked for, or else that has a step left."""
        latest_first = range(len(self.splits) - 1, -1, -1)
        if typed:
            known = dict.fromkeys(name for split in self.splits for name in split.data.table.foreground)
            first = find_names(typed, known, "--classes")[0]
            return next(index for index in latest_first if first in self.splits[index].data.table.foreground)
        return next((index for index in latest_first if self._groups_left(index)), 0)

    def _groups_left(self, index: int, without: Sequence[str] = ()) -> list[list[str]]:
        left = set(self.unseen(index)) - set(without)
        groups = ([name for name in step.classes if name in left] for step in self.splits[index].steps)
        return [group for group in groups if group]

    def with_step(self, index: int, typed: Sequence[str] = ()) -> "History":
        """One more step from that split: the classes `typed`, or the next planned. Later steps are planned anew."""
        split, done = self.splits[index], self.steps_done(index)
        chosen = find_names(typed, split.data.table.foreground, "--classes")
        if learned := [name for name in chosen if name in self.outputs]:
            raise UserError(f"--classes: the model already has {listing(learned)}.")
        groups = [group for group in (chosen, *self._groups_left(index, chosen)) if group]
        if not groups:
            raise UserError("The model has every class of its data. Give a folder with new classes: --data FOLDER.")
        if groups != [list(step.classes) for step in split.steps[done:]]:
            split = replace(split, steps=split.steps[:done]).planned(groups, self.outputs)
        split.check_step(done)
        names = groups[0]
        if not self.steps and self.task == "segmentation":
            names = [split.data.table.background or OTHER, *names]
        taught = Taught(index, tuple(names), self._colours_for(names, split.data))
        return replace(self.with_split(index, split), steps=(*self.steps, taught))

    def _colours_for(self, names: Sequence[str], data: Dataset) -> tuple[Colour, ...]:
        """The data's own colours, unless an earlier class has them: a class keeps one colour for good."""
        own = dict(zip(data.table.names, data.table.colours, strict=True))
        taken = self.colours
        spare = (colour for colour in map(palette_colour, count()) if colour not in {*taken, *own.values()})
        for name in names:
            taken.append(own[name] if name in own and own[name] not in taken else next(spare))
        return tuple(taken[-len(names) :])

    @cached_property
    def lesson(self) -> Lesson:
        """The last step's."""
        step, before = self.steps[-1], replace(self, steps=self.steps[:-1])
        split = self.splits[step.split]
        names = split.steps[before.steps_done(step.split)].train
        segments = self.task == "segmentation"
        if not segments:  # an image of a class that is not learned yet has no label at all
            names = tuple(name for name in names if split.data.classes_in(name) <= set(self.outputs))
        shown = self.outputs if labels_old_classes(split.protocol) else step.classes
        continues = segments and bool(before.steps)
        trained = before.trained_digests() if continues else set()
        return Lesson(
            split.data,
            names,
            self.lookup(split.data, shown, hidden=0),
            old_is_background=continues and (split.protocol != "sequential" or len(self.splits) > 1),
            fills_in=continues and split.protocol == "folder",
            seen_before=frozenset(name for name in names if split.data.samples[name].image_digest in trained),
            hidden_elsewhere=continues and len(self.splits) > 1,
            nothing_is_other=self.mutes_other,
        )
