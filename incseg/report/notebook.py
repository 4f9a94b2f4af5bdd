"""What each checkpoint said about each validation image. It is kept on disk, however many images there are."""

import sqlite3
import zlib
from typing import NamedTuple

import numpy as np

from incseg.report.runs import Snapshot

THUMBNAIL = 320  # the longest side of a label map that is kept
IMAGES_PER_CLASS = 2  # among the worst, before any class gets another

_TABLES = """
CREATE TABLE labels (model, image, width, content, PRIMARY KEY (model, image));
CREATE TABLE hits (model, image, class, hits, pixels, share, PRIMARY KEY (model, image, class));
"""
_LABELS = "SELECT width, content FROM labels WHERE model = ? AND image = ?"
_WORST = """
SELECT image, class, 100.0 * before.hits / before.pixels, 100.0 * after.hits / before.pixels,
       before.share * (before.hits - after.hits) / before.pixels AS lost
FROM hits before JOIN hits after USING (image, class)
WHERE before.model = ? AND after.model = ? AND after.hits < before.hits
ORDER BY row_number() OVER (PARTITION BY class ORDER BY lost DESC, image) > ?, lost DESC, image
"""


class Decline(NamedTuple):
    image: str
    number: int  # of the class that lost most there
    before: float  # percent of that class's pixels that were right
    after: float


def thumbnail(labels: np.ndarray) -> np.ndarray:
    stride = -(-max(labels.shape) // THUMBNAIL)
    return labels[::stride, ::stride]


class Notebook:
    """Images go by their digest, and classes by their number in the palette."""

    def __init__(self) -> None:
        self.database = sqlite3.connect("")  # a temporary file, gone when it is closed
        self.database.executescript(_TABLES)

    def close(self) -> None:
        self.database.close()

    def add_labels(self, model: Snapshot, image: str, labels: np.ndarray) -> None:
        small = thumbnail(labels).astype(np.int16)
        row = (id(model), image, small.shape[1], zlib.compress(small.tobytes(), 1))
        self.database.execute("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?)", row)

    def add_hits(self, model: Snapshot, image: str, truth: np.ndarray, labels: np.ndarray, first_class: int) -> None:
        truth, labels = thumbnail(truth), thumbnail(labels)
        for number in np.unique(truth[truth >= first_class]).tolist():
            region = truth == number
            row = (id(model), image, number, int((labels[region] == number).sum()), int(region.sum()), region.mean())
            self.database.execute("INSERT OR IGNORE INTO hits VALUES (?, ?, ?, ?, ?, ?)", row)

    def has_labels(self, model: Snapshot, image: str) -> bool:
        return self.database.execute(_LABELS, (id(model), image)).fetchone() is not None

    def labels(self, model: Snapshot, image: str) -> np.ndarray:
        width, content = self.database.execute(_LABELS, (id(model), image)).fetchone()
        return np.frombuffer(zlib.decompress(content), np.int16).reshape(-1, width)

    def worst(self, before: Snapshot, after: Snapshot, most: int) -> list[Decline]:
        """The images in which one class lost the largest share of the picture."""
        found: dict[str, Decline] = {}
        for image, *figures, _ in self.database.execute(_WORST, (id(before), id(after), IMAGES_PER_CLASS)):
            found.setdefault(image, Decline(image, *figures))
            if len(found) == most:
                break
        return list(found.values())
