"""One number and one colour for each class name, whichever checkpoint it comes from."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from incseg.data.classes import IGNORE, Colour, palette_colour
from incseg.report.runs import Snapshot

UNSCORED = (235, 235, 235)


class Palette:
    """The first checkpoint that has a class decides its colour. In segmentation, number 0 is every background."""

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.segments = snapshots[0].task == "segmentation"
        self.names: list[str] = []
        self.colours: list[Colour] = []
        self.numbers: dict[str, int] = {}
        wanted = {colour for snapshot in snapshots for colour in snapshot.colours.values()}
        spare = (colour for colour in map(palette_colour, count()) if colour not in wanted)
        for snapshot in snapshots:
            for output, (name, colour) in enumerate(snapshot.colours.items()):
                if self.segments and output == 0 and self.names:
                    self.numbers.setdefault(name, 0)
                elif name not in self.numbers:
                    self.numbers[name] = len(self.names)
                    self.names.append(name)
                    self.colours.append(next(spare) if colour in self.colours else colour)

    def colour(self, name: str) -> str:
        return "#{:02x}{:02x}{:02x}".format(*self.colours[self.numbers[name]])

    def lookup(self, names: Iterable[str], background: str | None = None) -> np.ndarray:
        """Position in `names` → number. A class that no checkpoint has is ignored, and IGNORE (-1) stays as it is."""
        numbers = (0 if name == background else self.numbers.get(name, IGNORE) for name in names)
        return np.array([*numbers, IGNORE], np.int16)

    def painted(self, labels: np.ndarray) -> np.ndarray:
        """In solid colours, since blended ones would not match the legend. What is not scored is pale grey."""
        return np.array([*self.colours, UNSCORED], np.uint8)[labels]

    def painted_in(self, label_maps: Iterable[np.ndarray]) -> list[str]:
        """The classes that a legend for these maps must name."""
        present = {int(number) for labels in label_maps for number in np.unique(labels)}
        return [self.names[number] for number in sorted(present) if number != IGNORE]
