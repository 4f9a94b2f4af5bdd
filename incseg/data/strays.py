"""Pixels whose value no class declares: a few are forgiven, but a thin class must not vanish."""

import logging
from collections import Counter, defaultdict

from incseg.data.classes import ClassTable
from incseg.data.legend import Legend
from incseg.errors import listing

MAX_STRAY_SHARE = 0.001  # of the labelled foreground

log = logging.getLogger(__name__)


def check_strays(counts: dict[str, dict[int, int]], legend: Legend, table: ClassTable, ignored: set[int]) -> list[str]:
    """The problems with undeclared values, given each mask's pixels by stored value. Forgiven ones are logged."""
    foreground = {code for code, position in table.codes.items() if table.names[position] != table.background}
    strays: dict[int, Counter[str]] = defaultdict(Counter)
    only_foreground: dict[int, str] = {}
    labelled = 0
    for file, pixels in counts.items():
        in_classes = sum(count for code, count in pixels.items() if code in foreground)
        labelled += in_classes
        for code in pixels.keys() - table.codes.keys() - ignored:
            strays[code][file] = pixels[code]
            if not in_classes:
                only_foreground.setdefault(code, file)

    too_many = sum(files.total() for files in strays.values()) >= MAX_STRAY_SHARE * labelled
    # With no background in the list, an id just past its end may mean that every name is off by one.
    shifted = max(legend.entries, default=0) + 1 if legend.encoding == "ids" and table.background is None else None
    kind = "value" if legend.encoding == "ids" else "colour"
    problems = []
    for code, files in sorted(strays.items(), key=lambda stray: -stray[1].total()):
        value = legend.spell(code)
        where = listing((f"{file} ({count:,})" for file, count in files.most_common()), most=5)
        found = f"{files.total():,} pixels have the {kind} {value}, which no class has: {where}."
        remedy = f"Name it in a --labels file, or pass --ignore {value}."
        if code == shifted:
            problems.append(f"{found} If the names start at id 1, add a first line 'background' or 'void'. {remedy}")
        elif too_many:
            problems.append(f"{found} {remedy}")
        elif code in only_foreground:
            problems.append(f"{found} It is the only foreground of {only_foreground[code]}. {remedy}")
        else:
            log.warning("Ignored as stray: %s", found)
    return problems


def check_white(counts: dict[str, dict[int, int]], table: ClassTable) -> list[str]:
    """255 is void among class ids. If it is only ever seen alone, those are 0/255 masks with a class in them."""
    with_white = {file: pixels.keys() for file, pixels in counts.items() if 255 in pixels}
    binary = [file for file, codes in with_white.items() if codes == {0, 255}]
    if not binary or table.background is None:
        return []
    if any(codes - {0, 255} for codes in with_white.values()):
        log.warning("255 is read as void, which leaves only background in %s.", listing(binary, most=5))
        return []
    return [
        f"255 is the only foreground of {listing(binary, most=5)}. If it is a class, name it in a --labels file "
        "with lines such as '0, background' and '255, scratch'. If it is void, pass --ignore 255."
    ]
