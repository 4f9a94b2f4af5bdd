"""Opening a data set: recognise its layout, check every file, and settle its classes and validation part."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from incseg.data.checking import Checked, check_items, in_threads
from incseg.data.class_lists import Entry, find_class_lists, numbered, read_class_list
from incseg.data.classes import ClassTable
from incseg.data.contents import Contents
from incseg.data.dataset import Dataset, Encoding, Sample
from incseg.data.folder import Folder, digest, inside, list_folder, read_bytes
from incseg.data.formats import FORMATS, Format, recognise
from incseg.data.holdout import draw_holdout
from incseg.data.legend import Legend, choose_encoding, make_legend
from incseg.data.masks import is_blurred, stored_values
from incseg.data.shapes import number_shapes
from incseg.data.strays import check_strays, check_white
from incseg.data.summary import log_summary, warn
from incseg.data.table import build_table, find_codes, means_none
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
    contents.items = used
    if not used:
        _refuse(folder, contents.problems or [f"It looks like {contents.description}, but no image has labels."])
    if used[0].label is None:
        return _open_classification(folder, layout, contents, labels, ignore, background)
    return _open_segmentation(folder, layout, contents, labels, ignore, background)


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
    known = {(sample.image, sample.label) for sample in samples}
    items = [item for item in contents.used_items() if item.class_name not in dataset.table.ignored]
    if {(item.image, item.label) for item in items} != known:
        return False

    def is_same(sample: Sample) -> bool:
        if sample.label and digest(layout.fetch(inside(folder.root, sample.label))) != sample.label_digest:
            return False
        return digest(read_bytes(inside(folder.root, sample.image))) == sample.image_digest

    return all(in_threads(is_same, samples, "Comparing the data"))


def _open_classification(
    folder: Folder, layout: str, contents: Contents, labels: Path | None, ignore: Sequence[str], background: str | None
) -> Dataset:
    if labels or (background and not means_none(background)):
        flag = "--labels" if labels else "--background"
        raise UserError(f"{flag} is for segmentation, but {folder.root} holds {contents.description}. Leave it out.")
    names = sorted({item.class_name for item in contents.items if item.class_name})
    table, _ = build_table(Legend("ids", dict(enumerate(numbered(names))), frozenset(), True), (), ignore, "none")
    positions = {name: position for position, name in enumerate(table.names)}
    items = [item for item in contents.items if item.class_name in positions]
    checked = check_items(folder.root, items, FORMATS[layout], {}, contents.problems)
    _refuse(folder, contents.problems if items else ["Every class is ignored."])
    classes = [(positions[one.item.class_name or ""],) for one in checked]
    dataset = _assemble(folder, layout, table, checked, classes)
    log_summary(dataset, contents.description, Counter())
    return dataset


def _open_segmentation(
    folder: Folder, layout: str, contents: Contents, labels: Path | None, ignore: Sequence[str], background: str | None
) -> Dataset:
    listed = _listed_classes(folder, contents, labels)
    shape_ids: dict[str, int] = {}
    if contents.shape_labels is not None:
        listed, shape_ids = number_shapes(contents, listed, ignore, background)
    checked = check_items(folder.root, contents.items, FORMATS[layout], shape_ids, contents.problems)
    if not checked:
        _refuse(folder, contents.problems)
    censuses = [one.census for one in checked if one.census]

    encoding: Encoding = "ids" if shape_ids else choose_encoding(censuses, listed)
    counts = {f"{one.item.label}": census.counts(encoding) or {} for one, census in zip(checked, censuses, strict=True)}
    contents.problems += [
        f"{file} has 16-bit ids, but other masks have colours. Save all masks the same way."
        for file in counts
        if not counts[file]
    ]
    seen = {code for pixels in counts.values() for code in pixels}
    if not listed and contents.likely_classes and max(seen - {255}, default=0) == contents.likely_classes[-1].id:
        listed = contents.likely_classes
    legend = make_legend(censuses, encoding, listed, contents.void)
    try:
        table, ignored = build_table(legend, seen, ignore, background)
        strays = check_strays(counts, legend, table, ignored)
        if encoding == "ids" and 255 in legend.void - find_codes(ignore, legend, seen, "--ignore") - table.codes.keys():
            strays += check_white(counts, table)
        if not shape_ids:
            strays = _check_blur(folder, FORMATS[layout], counts, legend, undeclared=bool(strays)) or strays
        contents.problems += strays
    except UserError as error:
        contents.problems.append(str(error))
    _refuse(folder, contents.problems)

    by_class: list[Counter[int]] = [Counter() for _ in checked]
    for found, one in zip(by_class, checked, strict=True):
        for code, count in counts[f"{one.item.label}"].items():
            if code in table.codes:
                found[table.codes[code]] += count
    pixels: Counter[int] = Counter()
    for found in by_class:
        pixels.update(found)
    if all(table.names[position] == table.background for position in pixels):
        _refuse(folder, ["No label holds anything but background and ignored pixels. Check the export and --ignore."])
    dataset = _assemble(folder, layout, table, checked, [tuple(sorted(found)) for found in by_class])
    dataset = replace(dataset, encoding=encoding, shape_ids=shape_ids)
    log_summary(dataset, contents.description, pixels)
    return dataset


def _listed_classes(folder: Folder, contents: Contents, labels: Path | None) -> list[Entry] | None:
    if contents.classes and not labels:
        return contents.classes
    paths = [labels] if labels else find_class_lists(folder)
    lists = [read_class_list(path) for path in paths]
    for path, entries in zip(paths, lists, strict=True):
        if entries != lists[0]:
            raise UserError(f"{paths[0]} and {path} differ. Export all parts together, or choose one with --labels.")
    if paths:
        log.info("Class names: %s", paths[0])
    return lists[0] if lists else None


def _check_blur(
    folder: Folder, layout: Format, counts: dict[str, dict[int, int]], legend: Legend, undeclared: bool
) -> list[str]:
    """Blurring shows most in the mask with the most values, so only that one is looked at again."""
    file = max(counts, key=lambda file: len(counts[file]))
    path = folder.root / file
    if not is_blurred(stored_values(layout.draw(layout.fetch(path), path, (1, 1), {}), legend.encoding)):
        return []
    message = (
        f"{path} has {len(counts[file])} values, most of them only along edges: the masks look smoothly resized or "
        "saved with lossy compression. Export them again as PNG, resized with nearest-neighbour."
    )
    if legend.named and not undeclared:
        log.warning("%s", message)
        return []
    return [f"{message} If these are real classes, name them with --labels."]


def _assemble(
    folder: Folder, layout: str, table: ClassTable, checked: list[Checked], classes: list[tuple[int, ...]]
) -> Dataset:
    warn("Images turned upright by their EXIF tag", (one.item.image for one in checked if one.image.turned))
    samples = {
        one.item.name: Sample(one.item.image, one.item.label, found, one.image.size, one.image_digest, one.label_digest)
        for one, found in zip(checked, classes, strict=True)
    }
    val = tuple(one.item.name for one in checked if one.item.part in ("val", "test"))
    is_drawn = len(val) in (0, len(samples))
    task = "classification" if checked[0].item.label is None else "segmentation"
    return Dataset(folder.root, layout, task, table, samples, draw_holdout(samples) if is_drawn else val, is_drawn)


def _refuse(folder: Folder, problems: list[str]) -> None:
    """Raise all problems together, if there are any."""
    if not problems:
        return
    lines = [problem.replace(f"{folder.root}/", "") for problem in dict.fromkeys(problems)]
    if len(lines) == 1:
        raise UserError(f"In {folder.root}: {lines[0]}")
    rest = [f"... and {len(lines) - MAX_PROBLEMS_SHOWN:,} more."] if len(lines) > MAX_PROBLEMS_SHOWN else []
    raise UserError("\n  ".join([f"{len(lines):,} problems in {folder.root}:", *lines[:MAX_PROBLEMS_SHOWN], *rest]))
