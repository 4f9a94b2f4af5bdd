"""What the values in a data set's masks stand for, decided over all masks together."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from incseg.data.class_lists import Entry
from incseg.data.classes import palette_colour
from incseg.data.contents import Contents
from incseg.data.dataset import Encoding
from incseg.data.masks import GREY, Census, are_grey, code_colour, colour_code
from incseg.errors import UserError

BACKGROUND = "background"
VOC_VOID_COLOUR = colour_code(palette_colour(255))
DARKEST_VISIBLE = 8
GREY_LEVEL_GAP = 32  # values at least this far apart were chosen to be seen, as 0, 128 and 255 are


@dataclass(frozen=True)
class Legend:
    encoding: Encoding
    entries: dict[int, Entry]  # by stored value, in the data's order
    void: frozenset[int]  # stored values that are ignored unless the user says otherwise
    named: bool

    def spell(self, code: int) -> str:
        """A stored value as users type it."""
        return ",".join(map(str, code_colour(code))) if self.encoding == "colours" else str(code)


def is_background(name: str) -> bool:
    return name.strip("_").casefold() == BACKGROUND


def make_legend(censuses: dict[str, Census], listed: list[Entry] | None, contents: Contents) -> Legend:
    encoding = _choose_encoding(censuses, listed)
    seen = sorted({code for census in censuses.values() for code in census.counts(encoding)})
    if encoding == "colours":
        white, void = 0xFFFFFF, {VOC_VOID_COLOUR}
    else:
        white = 255 if max(seen, default=0) <= 255 else 65535
        smallest_gap = min((high - low for low, high in pairwise(seen)), default=0)
        are_grey_levels = not listed and smallest_gap >= GREY_LEVEL_GAP
        void = {*contents.void} if are_grey_levels else {*contents.void, white}
    if not listed and contents.likely_classes and max({0, *seen} - void) == contents.likely_classes[-1].id:
        listed = contents.likely_classes

    if not listed:
        entries = {code: _unnamed(code, encoding) for code in seen if code not in void}
    else:
        entries = {_code(entry, encoding): entry for entry in listed}
        if len(seen) == 2 and seen[0] == 0 and seen[1] not in entries:
            entries = _binary(listed, seen[1], seen[1] == white) or entries
    if encoding == "ids":
        entries = _with_palette_colours(entries, censuses.values())
    return Legend(encoding, entries, frozenset(void - entries.keys()), named=bool(listed))


def _choose_encoding(censuses: dict[str, Census], listed: list[Entry] | None) -> Encoding:
    coloured = next((file for file, census in censuses.items() if not census.ids), None)
    deep = next((file for file, census in censuses.items() if not census.colours), None)
    if coloured and deep:
        raise UserError(f"{deep} has 16-bit ids, but {coloured} has colours. Save all masks the same way.")
    if coloured or deep:
        return "colours" if coloured else "ids"
    seen = {colour for census in censuses.values() for colour in census.colours}
    if seen & {colour_code(entry.colour) for entry in listed or () if entry.colour} - {0}:
        return "colours"
    if _indices_are_ids(censuses.values(), is_listed=bool(listed)):
        return "ids"
    return "greys" if are_grey(seen) else "colours"


def _indices_are_ids(censuses: Collection[Census], is_listed: bool) -> bool:
    """False for the palettes that GIF writers and PNG optimisers make up to shrink a file."""
    pairs = {pair for census in censuses for pair in census.palette.items()}
    colour_at = dict(pairs)
    if len(colour_at) < len(pairs):  # each file has its own
        return False
    if not is_listed and colour_at.get(0) and any(colour == 0 and index != 255 for index, colour in pairs):
        return False  # what looks like the background would be a class
    # A grey is a value in its own right if other masks store it without a palette, or if it is too dark to see.
    values = {colour for census in censuses if not census.palette for colour in census.colours}
    values |= {level * GREY for level in range(1, DARKEST_VISIBLE)}
    return all(index == colour & 255 for index, colour in pairs if colour in values and index != 255)


def _code(entry: Entry, encoding: Encoding) -> int:
    """A list without colours can still name colour masks, if they use Pascal VOC's."""
    return colour_code(entry.colour or palette_colour(entry.id)) if encoding == "colours" else entry.id


def _unnamed(code: int, encoding: Encoding) -> Entry:
    return Entry(f"#{code:06x}", code, code_colour(code)) if encoding == "colours" else Entry(str(code), code)


def _binary(listed: list[Entry], foreground: int, is_white: bool) -> dict[int, Entry] | None:
    """Masks of 0 and one other value, with a list that has one class to give it."""
    if len(listed) == 1 and not is_background(listed[0].name):
        return {0: Entry(BACKGROUND, 0), foreground: replace(listed[0], id=1)}
    if len(listed) == 2 and is_white:
        zero, other = sorted(listed, key=lambda entry: (not is_background(entry.name), entry.id))
        return {0: zero, foreground: other}
    return None


def _with_palette_colours(entries: dict[int, Entry], censuses: Collection[Census]) -> dict[int, Entry]:
    """Classes keep the colours that their owner sees, unless those are greys or do not tell them apart."""
    palette = {index: code_colour(colour) for census in censuses for index, colour in census.palette.items()}
    if len(set(palette.values())) < len(palette) or all(len(set(colour)) == 1 for colour in palette.values()):
        return entries
    return {code: replace(entry, colour=entry.colour or palette.get(code)) for code, entry in entries.items()}
