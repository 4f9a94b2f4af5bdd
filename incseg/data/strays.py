"""Values in masks that no class accounts for: a few pixels are forgiven, but a thin class must not vanish."""

import logging
from collections import Counter, defaultdict
from pathlib import Path

from incseg.data.classes import ClassTable
from incseg.data.folder import read_bytes
from incseg.data.legend import Legend
from incseg.data.masks import decode_mask, is_blurred, stored_values
from incseg.errors import listing

MAX_STRAY_SHARE = 0.001  # of the labelled foreground

Counts = dict[str, dict[int, int]]  # mask → stored value → pixels

log = logging.getLogger(__name__)


def check_values(root: Path, counts: Counts, legend: Legend, table: ClassTable, ignored: set[int]) -> list[str]:
    """The problems with the masks' values, given the ones that the user ignores. What is forgiven is logged."""
    problems = _strays(counts, legend, table, ignored | legend.void | legend.entries.keys())
    if legend.encoding != "colours" and 255 in legend.void - ignored - table.codes.keys() and table.background:
        problems += _lone_white(counts)
    if blur := _blur(root, counts, legend):
        if problems or not legend.named:
            return [f"{blur} If these are real classes, name them with --labels."]
        log.warning("%s", blur)
    return problems


def _strays(counts: Counts, legend: Legend, table: ClassTable, ignored: set[int]) -> list[str]:
    foreground = {code for code, position in table.codes.items() if table.names[position] != table.background}
    strays: dict[int, Counter[str]] = defaultdict(Counter)
    only_foreground: dict[int, str] = {}
    labelled = 0
    for file, pixels in counts.items():
        in_classes = sum(count for code, count in pixels.items() if code in foreground)
        labelled += in_classes
        for code in (code for code in pixels if code not in table.codes and code not in ignored):
            strays[code][file] = pixels[code]
            if not in_classes:
                only_foreground.setdefault(code, file)

    too_many = sum(files.total() for files in strays.values()) >= MAX_STRAY_SHARE * labelled
    # If the list gives 0 to an ordinary class, an id just past its end may mean that every name is off by one.
    shifted = max(legend.entries) + 1 if legend.encoding != "colours" and 0 in foreground else None
    kind = "colour" if legend.encoding == "colours" else "value"
    problems, forgiven = [], []
    for code, files in sorted(strays.items(), key=lambda stray: -stray[1].total()):
        value = legend.spell(code)
        where = listing((f"{file} ({count:,} px)" for file, count in files.most_common()), most=5)
        found = f"No class has the {kind} {value}, found in {where}."
        remedy = f"Name it in a --labels file, or pass --ignore {value}."
        if code == shifted:
            problems.append(f"{found} If the names start at id 1, add a first line 'background' or 'void'. {remedy}")
        elif too_many:
            problems.append(f"{found} {remedy}")
        elif code in only_foreground:
            problems.append(f"{found} It is the only foreground of {only_foreground[code]}. {remedy}")
        else:
            forgiven.append(f"{kind} {value} in {where}")
    if forgiven:
        log.warning("Stray pixels that no class has are ignored: %s.", listing(forgiven, most=5))
    return problems


def _lone_white(counts: Counts) -> list[str]:
    """255 is void among class ids. If it is only ever seen alone, those are 0/255 masks with a class in them."""
    binary = [file for file, pixels in counts.items() if pixels.keys() == {0, 255}]
    if not binary:
        return []
    if any(255 in pixels and pixels.keys() - {0, 255} for pixels in counts.values()):
        log.warning("255 is read as void, which leaves only background in %s.", listing(binary, most=5))
        return []
    return [
        f"255 is the only foreground of {listing(binary, most=5)}. If it is a class, name it in a --labels file "
        "with lines such as '0, background' and '255, scratch'. If it is void, pass --ignore 255."
    ]


def _blur(root: Path, counts: Counts, legend: Legend) -> str | None:
    """Blurring shows most in the mask with the most values, so only that one is looked at again."""
    file = max(counts, key=lambda file: len(counts[file]))
    if not is_blurred(stored_values(decode_mask(read_bytes(root / file), root / file), legend.encoding)):
        return None
    return (
        f"{file} has {len(counts[file])} values, most of them only along edges: the masks look smoothly resized or "
        "saved with lossy compression. Export them again as PNG, resized with nearest-neighbour."
    )
