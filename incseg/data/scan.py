"""Opening a data set: recognise its layout, check every file, and settle its classes and validation part."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from incseg.data.checking import Checked, check_items, in_parallel
from incseg.data.class_lists import Entry, find_class_lists, numbered, read_class_list
from incseg.data.classes import ClassTable
from incseg.data.contents import Contents
from incseg.data.dataset import Dataset, Sample, Task
from incseg.data.folder import Folder, digest, inside, list_folder, read_bytes
from incseg.data.formats import FORMATS, Format, recognise
from incseg.data.holdout import draw_holdout
from incseg.data.legend import Legend, is_background, make_legend
from incseg.data.shapes import number_shapes
from incseg.data.strays import check_values
from incseg.data.summary import log_summary, warn
from incseg.data.table import IGNORED_NAMES, build_table, find_codes, means_none
from incseg.errors import UserError

MAX_PROBLEMS_SHOWN = 20

log = logging.getLogger(__name__)


def open_dataset(
    root: Path, *, labels: Path | None = None, ignore: Sequence[str] = (), background: str | None = None
) -> Dataset:
    """The data set in `root`, checked. All that is wrong with its files is raised together."""
    folder, layout, contents = recognise(list_folder(root.resolve()))
    for warning in contents.warnings:
        log.warning("%s", warning)
    if len(used := contents.used_items()) < len(contents.items):
        log.info("Test images left out, as the data has a validation part: %d.", len(contents.items) - len(used))
    scan = _Scan(folder, layout, replace(contents, items=used), labels, ignore, background)
    if not used:
        scan.stop_if(contents.problems or [f"No image has labels, read as {contents.description}."])
    return scan.classification() if used[0].label is None else scan.segmentation()


def relocate(dataset: Dataset, root: Path) -> Dataset | None:
    """`dataset` at `root`, if that is what `root` holds. Files may be gone, but none may be changed or added."""
    try:
        for folder in list_folder(root.resolve()).unwrapped():
            if _holds(folder, dataset):
                return replace(dataset, root=folder.root)
    except UserError:
        pass  # opening it as new data will say what is wrong
    return None


def _holds(folder: Folder, dataset: Dataset) -> bool:
    layout = FORMATS.get(dataset.layout)
    present = set(folder.images)
    samples = [sample for sample in dataset.samples.values() if sample.image in present]
    if not samples or not layout or not (contents := layout.find(folder)):
        return False
    items = [item for item in contents.used_items() if item.class_name not in dataset.table.ignored]
    if {(item.image, item.label) for item in items} != {(sample.image, sample.label) for sample in samples}:
        return False
    return all(list(in_parallel(partial(_is_same, folder.root, layout), samples, layout, "Comparing the data")))


def _is_same(root: Path, layout: Format, sample: Sample) -> bool:
    if sample.label and digest(layout.fetch(inside(root, sample.label))) != sample.label_digest:
        return False
    return digest(read_bytes(inside(root, sample.image))) == sample.image_digest


@dataclass(frozen=True)
class _Scan:
    folder: Folder
    layout: str
    contents: Contents
    labels: Path | None
    ignore: Sequence[str]
    background: str | None

    def classification(self) -> Dataset:
        root, contents = self.folder.root, self.contents
        if self.labels or (self.background and not means_none(self.background)):
            flag = "--labels" if self.labels else "--background"
            raise UserError(f"{flag} is for segmentation, but {root} holds {contents.description}. Leave it out.")
        names = sorted({item.class_name for item in contents.items if item.class_name})
        legend = Legend("ids", dict(enumerate(numbered(names))), frozenset(), named=True)
        table = build_table(legend, (), find_codes(self.ignore, legend, (), "--ignore"), "none")
        positions: dict[str | None, int] = {name: position for position, name in enumerate(table.names)}
        items = [item for item in contents.items if item.class_name in positions]
        checked = check_items(root, items, FORMATS[self.layout], {}, contents.problems)
        self.stop_if(contents.problems if items else ["Every class is ignored. Check --ignore."])
        dataset = self._assemble(
            "classification", table, checked, [[positions[one.item.class_name]] for one in checked]
        )
        log_summary(dataset, contents.description, Counter())
        return dataset

    def segmentation(self) -> Dataset:
        root, contents = self.folder.root, self.contents
        listed = self._listed_classes()
        shape_ids: dict[str, int] = {}
        if contents.shape_labels is not None:
            listed, shape_ids = number_shapes(contents, listed, self.ignore, self.background)
        checked = check_items(root, contents.items, FORMATS[self.layout], shape_ids, contents.problems)
        censuses = {one.item.label: one.census for one in checked if one.item.label and one.census}
        try:
            legend = make_legend(censuses, listed, contents)
            counts = {file: census.counts(legend.encoding) for file, census in censuses.items()}
            seen = {code for pixels in counts.values() for code in pixels}
            ignored = find_codes(self.ignore, legend, seen, "--ignore")
            table = build_table(legend, seen, ignored, self.background)
            if counts and not shape_ids:
                contents.problems += check_values(root, counts, legend, table, ignored)
        except UserError as error:
            contents.problems.append(str(error))
        self.stop_if(contents.problems)

        pixels: Counter[int] = Counter()
        for code, count in (pair for found in counts.values() for pair in found.items() if pair[0] in table.codes):
            pixels[table.codes[code]] += count
        if all(table.names[position] == table.background for position in pixels):
            self.stop_if(["No label holds anything but background and ignored pixels. Check the export and --ignore."])
        classes = [[table.codes[code] for code in found if code in table.codes] for found in counts.values()]
        dataset = self._assemble("segmentation", table, checked, classes)
        log_summary(dataset, contents.description, pixels)
        return replace(dataset, encoding=legend.encoding, shape_ids=shape_ids)

    def stop_if(self, problems: list[str]) -> None:
        root = self.folder.root
        lines = [problem.replace(f"{root}/", "") for problem in dict.fromkeys(problems)]
        if len(lines) == 1:
            raise UserError(f"In {root}: {lines[0]}")
        if lines:
            rest = [f"... and {len(lines) - MAX_PROBLEMS_SHOWN:,} more."] if len(lines) > MAX_PROBLEMS_SHOWN else []
            raise UserError("\n  ".join([f"{len(lines):,} problems in {root}:", *lines[:MAX_PROBLEMS_SHOWN], *rest]))

    def _listed_classes(self) -> list[Entry] | None:
        if self.contents.classes and not self.labels:
            return self.contents.classes
        paths = [self.labels] if self.labels else find_class_lists(self.folder)
        if not paths:
            return None
        listed = read_class_list(paths[0])
        if other := next((path for path in paths[1:] if read_class_list(path) != listed), None):
            raise UserError(f"{paths[0]} and {other} differ. Export all parts together, or choose one with --labels.")
        zero = next((entry.name for entry in listed if entry.id == 0), None)
        if zero and 0 in self.contents.void and not is_background(zero) and zero.casefold() not in IGNORED_NAMES:
            raise UserError(
                f"{paths[0]} gives '{zero}' the id 0, which is unlabelled in {self.contents.description}. "
                "Write each class's stored id before its name."
            )
        log.info("Class names: %s", paths[0])
        return listed

    def _assemble(self, task: Task, table: ClassTable, checked: list[Checked], classes: list[list[int]]) -> Dataset:
        warn("Images turned upright by their EXIF tag", (one.item.image for one in checked if one.image.turned))
        samples = {
            one.item.name: Sample(
                one.item.image, one.item.label, tuple(sorted({*found})), one.image.size, one.digest, one.label_digest
            )
            for one, found in zip(checked, classes, strict=True)
        }
        val = tuple(one.item.name for one in checked if one.item.part in ("val", "test"))
        is_drawn = len(val) in (0, len(samples))
        val = draw_holdout(samples) if is_drawn else val
        return Dataset(self.folder.root, self.layout, task, table, samples, val, is_drawn)
