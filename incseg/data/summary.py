"""Telling the user what was found in their data."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from incseg.data.classes import name_key
from incseg.data.dataset import Dataset
from incseg.errors import listing

MAX_CLASSES_SHOWN = 30

log = logging.getLogger(__name__)


def log_summary(dataset: Dataset, description: str, pixels: Counter[int]) -> None:
    """`pixels` is by position in the class table, and empty for classification."""
    table = dataset.table
    train, val = _images_per_class(dataset, dataset.train), _images_per_class(dataset, dataset.val)
    held_out = " (held out, as the data has no validation part)" if dataset.val_is_drawn else ""
    log.info("Data: %s, in %s", description, dataset.root)
    log.info(
        f"{len(dataset.train):,} training and {len(dataset.val):,} validation images{held_out}; "
        f"{len(table.names):,} classes"
        + (f"; background: {table.background or 'none'}" if dataset.task == "segmentation" else "")
        + (f"; ignored: {listing(table.ignored)}" if table.ignored else "")
    )
    present = [position for position in range(len(table.names)) if train[position] + val[position]]
    shares = {position: f", {100 * count / pixels.total():.3g}%" for position, count in pixels.items()}
    cells = [f"{table.names[at]} ({train[at]:,}+{val[at]:,}{shares.get(at, '')})" for at in present]
    log.info("Training+validation images%s: %s", ", share of pixels" * bool(pixels), listing(cells, MAX_CLASSES_SHOWN))
    if not table.named:
        log.info("The data does not name its classes, so they go by their stored values. --labels names them.")

    lacking = {
        "Classes with no image": [at for at in range(len(table.names)) if not train[at] + val[at]],
        "Classes with no training image": [at for at in present if not train[at]],
        "Classes with no validation image, which cannot be scored": [at for at in present if not val[at]],
    }
    for what, positions in lacking.items():
        warn(what, (table.names[position] for position in positions))
    spellings = defaultdict(list)
    for name in table.names:
        spellings[name_key(name)].append(name)
    alike = (" / ".join(names) for names in spellings.values() if len(names) > 1)
    warn("Names that differ only in case or spacing, kept as separate classes", alike)
    trained_on = {dataset.samples[name].image_digest for name in dataset.train}
    leaked = (sample.image for name in dataset.val if (sample := dataset.samples[name]).image_digest in trained_on)
    warn("Validation images that are not scored, as they are also training images", leaked)


def warn(what: str, names: Iterable[str]) -> None:
    if names := list(names):
        log.warning("%s (%d): %s.", what, len(names), listing(names, most=5))


def _images_per_class(dataset: Dataset, names: Iterable[str]) -> Counter[int]:
    return Counter(position for name in names for position in dataset.samples[name].classes)
