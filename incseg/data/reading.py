"""Reading one sample of a checked data set, and none of the others."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from incseg.data.dataset import Dataset
from incseg.data.folder import digest, inside, read_bytes
from incseg.data.formats import FORMATS
from incseg.data.images import image_pixels
from incseg.data.masks import look_up, stored_values
from incseg.errors import UserError, suggestion

REMEDY = "If the data has moved, point --data at its new place. If you changed it, run `incseg split` again."


def read_image(dataset: Dataset, name: str) -> np.ndarray:
    """H×W×3 bytes, upright."""
    sample = dataset.samples[name]
    path = inside(dataset.root, sample.image)
    return image_pixels(_unchanged(read_bytes, path, sample.image_digest), path)


def read_labels(dataset: Dataset, name: str) -> np.ndarray:
    """H×W positions in the class table, or IGNORE; 1×1 for classification."""
    sample = dataset.samples[name]
    if sample.label is None:
        return np.full((1, 1), sample.classes[0], np.int16)
    if dataset.layout not in FORMATS:
        raise UserError(f"This incseg cannot read the layout '{dataset.layout}'. {suggestion(dataset.layout, FORMATS)}")
    layout = FORMATS[dataset.layout]
    path = inside(dataset.root, sample.label)
    mask = layout.draw(_unchanged(layout.fetch, path, sample.label_digest), path, sample.size, dataset.shape_ids)
    return look_up(stored_values(mask, dataset.encoding), dataset.table.codes)


def _unchanged(fetch: Callable[[Path], bytes], path: Path, expected: str | None) -> bytes:
    try:
        content = fetch(path)
    except UserError as error:
        raise UserError(f"{error} {REMEDY}") from error
    if digest(content) != expected:
        raise UserError(f"{path} has changed since the data was checked. {REMEDY}")
    return content
