"""Labels that are drawn shapes: giving them ids, so that once painted they are read like any mask."""

from collections.abc import Sequence

from incseg.data.class_lists import Entry
from incseg.data.classes import match_name
from incseg.data.contents import Contents
from incseg.data.legend import BACKGROUND, Legend, is_background
from incseg.data.table import IGNORED_NAMES, find_codes, means_none
from incseg.errors import suggestion

UNPAINTED = ""  # the label of pixels that no shape covers


def number_shapes(
    contents: Contents, listed: list[Entry] | None, ignore: Sequence[str], background: str | None
) -> tuple[list[Entry], dict[str, int]]:
    """The classes, and the id to paint each label with. Labels that the list lacks are added to the problems."""
    files = contents.shape_labels or {}
    entries = list(listed or ())
    ids = {entry.name: entry.id for entry in entries}
    free = max(ids.values(), default=0) + 1
    shape_ids = {}
    unlisted = []
    for label in sorted(files):
        if name := label if label in ids else match_name(label, ids):
            shape_ids[label] = ids[name]
        else:
            unlisted.append(Entry(label, free))
            shape_ids[label] = free
            free += 1
    entries += unlisted

    legend = Legend("ids", {entry.id: entry for entry in entries}, frozenset(), named=True)
    if means_none(background):
        rest = "unlabeled"
    elif background is not None and not is_background(background):
        rest = legend.entries[min(find_codes([background], legend, (), "--background"))].name
    else:
        rest = next((entry.name for entry in entries if is_background(entry.name)), BACKGROUND)
    if not any(entry.name == rest for entry in entries):
        entries.insert(0, Entry(rest, free if 0 in legend.entries else 0))
    shape_ids[UNPAINTED] = next(entry.id for entry in entries if entry.name == rest)

    legend = Legend("ids", {entry.id: entry for entry in entries}, frozenset(), named=True)
    ignored = find_codes(ignore, legend, (), "--ignore")
    contents.problems += [
        f"{files[entry.name]} has the label '{entry.name}', which the class list lacks. {suggestion(entry.name, ids)} "
        "Correct it, add it to the --labels file, or pass it to --ignore."
        for entry in unlisted
        if listed and entry.id not in ignored and entry.name != rest and entry.name.casefold() not in IGNORED_NAMES
    ]
    return entries, shape_ids
