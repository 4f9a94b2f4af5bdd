"""What the values in a data set's masks stand for, decided over all masks together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from incseg.data.class_lists import Entry
from incseg.data.classes import Colour, palette_colour
from incseg.data.dataset import Encoding
from incseg.data.masks import Census, code_colour, colour_code

BACKGROUND = "background"
VOC_VOID_COLOUR = colour_code(palette_colour(255))
GREY_LEVEL_GAP = 32  # values at least this far apart were chosen to be seen, as 0, 128 and 255 are


@dataclass(frozen=True)
class Legend:
    encoding: Encoding
    entries: dict[int, Entry]  # by stored value, in the data's order
    void: frozenset[int]  # stored values that are ignored unless the user says otherwise
    named: bool

    def spell(self, code: int) -> str:
        """A stored value as users type it."""
        return str(code) if self.encoding == "ids" else ",".join(map(str, code_colour(code)))


def is_background(name: str) -> bool:
    return name.strip("_").casefold() == BACKGROUND


def choose_encoding(censuses: Sequence[Census], listed: list[Entry] | None) -> Encoding:
    if any(census.ids is None for census in censuses):
        return "colours"
    if any(census.colours is None for census in censuses):
        return "ids"
    listed_colours = {colour_code(entry.colour) for entry in listed or () if entry.colour} - {0}
    if listed_colours and any(listed_colours.intersection(census.colours or ()) for census in censuses):
        return "colours"
    return "ids" if _palettes_agree(censuses) else "colours"


def _palettes_agree(censuses: Sequence[Census]) -> bool:
    """False where each file has its own palette, as PNG optimisers leave them: the indices then mean nothing."""
    pairs = {pair for census in censuses for pair in census.palette.items()}
    if len({index for index, _ in pairs}) < len(pairs):
        return False
    index_of = {colour: index for index, colour in pairs}
    greys = {colour for census in censuses if not census.palette for colour in census.colours or ()}
    return all(index_of.get(grey, grey & 255) == grey & 255 for grey in greys)


def make_legend(
    censuses: Sequence[Census], encoding: Encoding, listed: list[Entry] | None, void: frozenset[int]
) -> Legend:
    seen = sorted({code for census in censuses for code in census.counts(encoding) or ()})
    white = 0xFFFFFF if encoding == "colours" else 255 if max(seen, default=0) <= 255 else 65535
    void |= {VOC_VOID_COLOUR if encoding == "colours" else white}
    if listed is None:
        if encoding == "ids" and len(seen) > 1 and all(high - low >= GREY_LEVEL_GAP for low, high in pairwise(seen)):
            void -= {white}
        entries = {code: _unnamed(code, encoding) for code in seen if code not in void}
    else:
        entries = {entry.id if encoding == "ids" else colour_code(_colour(entry)): entry for entry in listed}
        if len(seen) == 2 and seen[0] == 0 and seen[1] not in entries:
            entries = _binary(listed, seen[1], seen[1] == white) or entries
    if encoding == "ids":
        shown = Counter(pair for census in censuses for pair in census.palette.items())
        palette = {index: code_colour(colour) for index, colour in shown}
        if len(set(palette.values())) == len(palette) and any(len(set(colour)) > 1 for colour in palette.values()):
            entries = {
                code: replace(entry, colour=entry.colour or palette.get(code)) for code, entry in entries.items()
            }
    return Legend(encoding, entries, void - entries.keys(), named=listed is not None)


def _colour(entry: Entry) -> Colour:
    return entry.colour or palette_colour(entry.id)


def _unnamed(code: int, encoding: Encoding) -> Entry:
    if encoding == "colours":
        return Entry(f"#{code:06x}", code, code_colour(code))
    return Entry(str(code), code)


def _binary(listed: list[Entry], foreground: int, is_white: bool) -> dict[int, Entry] | None:
    """Masks of two values, with a list that names one class: that class is what is not 0."""
    if len(listed) == 1 and not is_background(listed[0].name):
        return {0: Entry(BACKGROUND, 0), foreground: replace(listed[0], id=1)}
    if len(listed) == 2 and is_white and listed[0].id == 0 and not is_background(listed[1].name):
        return {0: listed[0], foreground: listed[1]}
    if len(listed) == 2 and is_white and listed[1].colour == (0, 0, 0):
        return {0: listed[1], foreground: listed[0]}
    return None
