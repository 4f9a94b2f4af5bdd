"""From a legend and the user's --ignore and --background to the class table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count

from incseg.data.class_lists import Entry
from incseg.data.classes import MAX_CLASSES, ClassTable, Colour, find_names, palette_colour
from incseg.data.legend import BACKGROUND, Legend, is_background
from incseg.errors import UserError

IGNORED_NAMES = ("unlabeled", "unlabelled", "void", "__ignore__")


def build_table(legend: Legend, seen: Collection[int], ignored: set[int], background: str | None) -> ClassTable:
    """`seen` are the stored values in the masks, and `ignored` the ones that --ignore means."""
    entries = dict(legend.entries)
    background_codes = _background_codes(background, legend, seen, ignored)
    for code in background_codes:
        if code not in entries:
            entries = {code: Entry(BACKGROUND, code)} | entries
        elif not legend.named:
            entries[code] = replace(entries[code], name=BACKGROUND)
    by_name = {code for code, entry in entries.items() if entry.name.casefold() in IGNORED_NAMES}
    ignored = ignored | by_name - background_codes

    kept = {code: entry for code, entry in entries.items() if code not in ignored}
    first: dict[str, Entry] = {}  # values that share a name are one class
    for entry in kept.values():
        first.setdefault(entry.name, entry)
    if len(first) > MAX_CLASSES:
        raise UserError(f"The data has {len(first):,} classes, more than the {MAX_CLASSES:,} allowed.")
    positions = {name: position for position, name in enumerate(first)}
    background = kept[min(background_codes)].name if background_codes else None
    return ClassTable(
        names=tuple(first),
        colours=_colours(list(first.values()), background),
        codes={code: positions[entry.name] for code, entry in kept.items()},
        background=background,
        named=legend.named,
        ignored=tuple(dict.fromkeys(entry.name for code, entry in entries.items() if code in ignored)),
    )


def find_codes(typed: Sequence[str], legend: Legend, seen: Collection[int], flag: str) -> set[int]:
    """The stored values meant by names, ids or colours. A name beats an id."""
    if not typed:
        return set()
    codes: dict[str, set[int]] = {}
    for code, entry in legend.entries.items():
        codes.setdefault(entry.name, set()).add(code)
    if not legend.named and 0 in legend.entries:
        codes[BACKGROUND] = {0}
    for code in sorted({*legend.entries, *legend.void, *seen}):
        codes.setdefault(legend.spell(code), {code})
        if legend.encoding == "colours":
            codes.setdefault(f"#{code:06x}", {code})
    if legend.encoding == "colours" and legend.named:
        for code, entry in legend.entries.items():
            codes.setdefault(str(entry.id), {code})
    typed = [re.sub(r"(?<=\d) *, *(?=\d)", ",", value) if value not in codes else value for value in typed]
    return {code for name in find_names(dict.fromkeys(typed), codes, flag) for code in codes[name]}


def means_none(background: str | None) -> bool:
    return background is not None and background.strip().casefold() == "none"


def _background_codes(typed: str | None, legend: Legend, seen: Collection[int], ignored: set[int]) -> set[int]:
    if means_none(typed):
        return set()
    if typed is not None:
        codes = find_codes([typed], legend, seen, "--background")
        if len({legend.entries[code].name if code in legend.entries else code for code in codes}) != 1:
            raise UserError(f"--background takes one class, not '{typed}'.")
        if codes & ignored:
            raise UserError(f"'{typed}' is given to both --background and --ignore. Choose one.")
        return codes
    if not legend.named:
        return {0} & legend.entries.keys() - ignored
    found = {code: entry.name for code, entry in legend.entries.items() if is_background(entry.name)}
    found = {code: name for code, name in found.items() if code not in ignored}
    if len(names := sorted(set(found.values()))) > 1:
        raise UserError(f"Both '{names[0]}' and '{names[1]}' could be the background. Choose with --background.")
    return set(found)


def _colours(entries: list[Entry], background: str | None) -> tuple[Colour, ...]:
    """Each class's own colour, or else Pascal VOC's for its id, whose black and void colours no class gets."""
    taken = {entry.colour for entry in entries} | {palette_colour(255)}
    wanted = taken | {palette_colour(entry.id) for entry in entries}
    spare = (colour for colour in map(palette_colour, count(1)) if colour not in wanted)
    colours = []
    for entry in entries:
        usual = palette_colour(0 if entry.name == background else entry.id)
        is_free = usual not in taken and (entry.name == background or 0 < entry.id < 255)
        colours.append(entry.colour or (usual if is_free else next(spare)))
    return tuple(colours)
