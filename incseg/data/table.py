"""From a legend and the user's --ignore and --background to the class table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from incseg.data.class_lists import Entry
from incseg.data.classes import MAX_CLASSES, ClassTable, Colour, find_names, palette_colour
from incseg.data.legend import BACKGROUND, Legend, is_background
from incseg.errors import UserError

IGNORED_NAMES = ("unlabeled", "unlabelled", "void", "__ignore__")


def build_table(
    legend: Legend, seen: Collection[int], ignore: Sequence[str], background: str | None
) -> tuple[ClassTable, set[int]]:
    """The table, and the stored values that are ignored on purpose."""
    ignored = find_codes(ignore, legend, seen, "--ignore")
    entries = dict(legend.entries)
    background_codes = _background_codes(background, legend, seen, ignored)
    for code in background_codes:
        if code not in entries:
            entries = {code: Entry(BACKGROUND, code)} | entries
        elif not legend.named:
            entries[code] = replace(entries[code], name=BACKGROUND)
    ignored |= {code for code, entry in entries.items() if entry.name.casefold() in IGNORED_NAMES} - background_codes

    kept = {code: entry for code, entry in entries.items() if code not in ignored}
    first: dict[str, Entry] = {}  # values that share a name are one class
    for entry in kept.values():
        first.setdefault(entry.name, entry)
    if len(first) > MAX_CLASSES:
        raise UserError(f"The data has {len(first):,} classes, more than the {MAX_CLASSES:,} allowed.")
    positions = {name: position for position, name in enumerate(first)}
    table = ClassTable(
        names=tuple(first),
        colours=tuple(_colour(entry, legend) for entry in first.values()),
        codes={code: positions[entry.name] for code, entry in kept.items()},
        background=kept[min(background_codes)].name if background_codes else None,
        named=legend.named,
        ignored=tuple(dict.fromkeys(entry.name for code, entry in entries.items() if code in ignored)),
    )
    return table, (ignored | legend.void) - background_codes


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


def _colour(entry: Entry, legend: Legend) -> Colour:
    # Large ids would all be shades of a few palette colours, and 255 would look like void.
    return entry.colour or palette_colour(entry.id if entry.id < 255 else list(legend.entries.values()).index(entry))
