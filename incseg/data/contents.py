"""What a format's reader finds in a folder, and the pairing of files that the readers share."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from incseg.data.class_lists import Entry
from incseg.data.folder import stem
from incseg.errors import listing

Part = Literal["train", "val", "test"]

PART_WORDS: dict[str, Part] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
NO_LABELS = "Images left out because they have no labels"
NO_IMAGE = "Labels left out because they have no image"


@dataclass(frozen=True, slots=True)
class Item:
    """A sample that is not yet checked."""

    name: str
    image: str
    label: str | None
    part: Part | None
    class_name: str | None = None  # of the whole image, in classification


@dataclass
class Contents:
    description: str
    items: list[Item] = field(default_factory=list)
    classes: list[Entry] | None = None  # if the format itself names them; else a class list is looked for
    likely_classes: list[Entry] | None = None  # for want of a list, if the masks' highest id is the last of these
    void: frozenset[int] = frozenset()  # ids that the format does not score
    shape_labels: dict[str, str] | None = None  # for drawn shapes: each label, and a file that uses it
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, what: str, files: Iterable[str]) -> None:
        if counts := Counter(files):
            self.warnings.append(f"{what} ({counts.total():,}): {listing(counts, most=5)}.")

    def by_name(self, files: Iterable[str], name_of: Callable[[str], str] = stem) -> dict[str, str]:
        """Files by the name of their sample, which only one of them may have."""
        found: dict[str, str] = {}
        for file in files:
            name = unicodedata.normalize("NFC", name_of(file))  # macOS writes accents another way
            if found.setdefault(name, file) != file:
                self.problems.append(f"{found[name]} and {file} could both be '{name}'. Rename or remove one.")
        return found

    def pair(self, images: dict[str, str], labels: dict[str, str]) -> None:
        """Add the samples that have both files, and report the rest."""
        self.items += [Item(name, images[name], labels[name], part_of(name)) for name in sorted(images.keys() & labels)]
        self.warn(NO_LABELS, (file for name, file in images.items() if name not in labels))
        self.warn(NO_IMAGE, (file for name, file in labels.items() if name not in images))

    def claim(self, pairs: Sequence[tuple[str, list[str], Part | None]], images: Sequence[str]) -> None:
        """Add the samples of labels that name their image. Each comes with the images it could be, and its part."""
        claimed: dict[str, Item] = {}
        for label, candidates, part in pairs:
            if len(candidates) > 1:
                self.problems.append(f"{label} could be for any of {listing(candidates, most=3)}. Rename the others.")
            elif candidates:
                item = Item(stem(candidates[0]), candidates[0], label, part)
                if (other := claimed.setdefault(item.name, item)) is not item:
                    self.problems.append(f"{other.label} and {label} are both for '{item.name}'. Remove one.")
        self.items += [claimed[name] for name in sorted(claimed)]
        self.warn(NO_LABELS, sorted(set(images) - {image for _, candidates, _ in pairs for image in candidates}))
        self.warn(NO_IMAGE, (label for label, candidates, _ in pairs if not candidates))

    def used_items(self) -> list[Item]:
        """A test part stands in for a missing validation part, and is otherwise left alone."""
        has_val = any(item.part == "val" for item in self.items)
        return [item for item in self.items if not (has_val and item.part == "test")]


def words(name: str) -> list[str]:
    """`train_masks`, `TrainMasks` and `train-masks 2` all give `train` and `masks` first."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_named(name: str) -> Part | None:
    """The part that a name such as `Validation`, `train2017` or `test_set` means; `test_tube` is none."""
    telling = [word for word in words(name) if not word.isdecimal() and word not in ("set", "data", "split")]
    return PART_WORDS.get(telling[0]) if len(telling) == 1 else None


def part_of(path: str) -> Part | None:
    """The part named by the outermost folder of `path` that names one."""
    return next(filter(None, map(part_named, path.split("/")[:-1])), None)
