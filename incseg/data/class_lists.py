"""The text files that name a data set's classes: plain lists, CVAT label maps, and tables."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from incseg.data.classes import MAX_CLASSES, Colour
from incseg.data.folder import Folder
from incseg.data.masks import CODES
from incseg.errors import UserError
from incseg.files import read_text

MAX_LINE_LENGTH = 1000
FILE_NAMES = (  # in order of preference
    "labelmap.txt",
    "class_names.txt",
    "classes.txt",
    "labels.txt",
    "_classes.csv",
    "classes.csv",
    "class_dict.csv",
    "objectinfo150.txt",
    "objectinfo150.csv",
)
COLUMNS = {  # headings, in lower case and with letters only
    "name": ("name", "classname", "classnames", "labelname", "class", "label", "category"),
    "id": ("id", "idx", "index", "pixelvalue", "value", "classid", "labelid"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}
DELIMITERS = "\t;,"
LABEL_MAP_LINE = re.compile(r"(.+?):(?: *(\d+) *, *(\d+) *, *(\d+) *(?::.*)?| *:.*:.*)")
NUMBERED_LINE = re.compile(r'"?(\d+)"?(?: *[,;:=\t]\s*| +)"?(.+?)"?[,;]*')


@dataclass(frozen=True)
class Entry:
    name: str
    id: int
    colour: Colour | None = None


def numbered(names: Sequence[str]) -> list[Entry]:
    return [Entry(name, position) for position, name in enumerate(names)]


def find_class_lists(folder: Folder) -> list[Path]:
    """The best class list nearest the root; several if, say, each split folder has its own."""
    ranks = {
        file: (file.count("/"), FILE_NAMES.index(name))
        for file in folder.files
        if (name := file.rpartition("/")[2].lower()) in FILE_NAMES
    }
    best = min(ranks.values(), default=None)
    return [folder.root / file for file, rank in ranks.items() if rank == best]


def read_lines(path: Path) -> list[str]:
    """The lines that say something, without comments and stray spaces."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    if max(map(len, lines), default=0) > MAX_LINE_LENGTH:
        raise UserError(f"{path} has a line of over {MAX_LINE_LENGTH:,} characters. Write one name a line.")
    return [line for line in lines if line.strip(DELIMITERS + ' "') and not line.startswith("#")]


def read_class_list(path: Path) -> list[Entry]:
    if path.suffix.lower() in (".json", ".yaml", ".yml", ".xml"):
        raise UserError(f"{path} is not a class list. Give --labels a text file with one name a line, in id order.")
    lines = [" ".join(re.split(r"[^\S\t]+", line)) for line in read_lines(path)]
    if len(lines) > MAX_CLASSES + 1:
        raise UserError(f"{path} names more than the {MAX_CLASSES:,} classes allowed.")
    try:
        entries = _label_map(lines) or _table(lines) or _numbered_lines(lines) or _names(lines, path)
        _check(entries)
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path}: {error}.") from error
    return _first_synonyms(entries) if path.stem.lower() == "objectinfo150" else entries


def _first_synonyms(entries: list[Entry]) -> list[Entry]:
    """ADE20K's `building, edifice` as `building`, unless that would be another class's name too."""
    synonyms = [re.split(r" *[,;] *", entry.name) for entry in entries]
    uses = Counter(names[0] for names in synonyms)
    return [
        replace(entry, name=names[0] if uses[names[0]] == 1 else ", ".join(names))
        for entry, names in zip(entries, synonyms, strict=True)
    ]


def _label_map(lines: list[str]) -> list[Entry] | None:
    """CVAT's `name:r,g,b:parts:actions`."""
    if not any(re.search(r": *\d+ *,|:.*:.*:", line) for line in lines):
        return None
    entries = []
    for position, line in enumerate(lines):
        match = LABEL_MAP_LINE.fullmatch(line.replace("\t", " "))
        if not match:
            raise ValueError(f"'{line}' is not of the form name:red,green,blue::")
        entries.append(Entry(match[1].strip(), position, _colour(match.groups()[1:], line) if match[2] else None))
    return entries


def _table(lines: list[str]) -> list[Entry] | None:
    """CSV or TSV under a heading, such as Roboflow's `Pixel Value, Class`."""
    for start, heading in enumerate(lines):
        delimiter = max(DELIMITERS, key=heading.count)
        titles = [re.sub(r"[^a-z]", "", title.lower()) for title in heading.split(delimiter)]
        columns = {role: titles.index(title) for role in COLUMNS for title in COLUMNS[role][::-1] if title in titles}
        if "name" in columns and len(columns) > 1:
            if start + 1 == len(lines):
                raise ValueError("it has a heading but no rows")
            return [_row(line, delimiter, columns, len(titles), row) for row, line in enumerate(lines[start + 1 :])]
    return None


def _row(line: str, delimiter: str, columns: dict[str, int], width: int, position: int) -> Entry:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    if columns["name"] == width - 1:  # the last column may hold the delimiter without quotes
        cells[width - 1 :] = [f"{delimiter} ".join(filter(None, cells[width - 1 :]))]
    row = {role: cells[column] if column < len(cells) else "" for role, column in columns.items()}
    stored = _whole_number(row.get("id", str(position)))
    if stored is None or not row["name"]:
        raise ValueError(f"the row '{line}' needs a name, and a whole number from 0 up as its id")
    channels = [row[channel] for channel in ("red", "green", "blue") if channel in row]
    return Entry(row["name"], stored, _colour(channels, line) if channels else None)


def _numbered_lines(lines: list[str]) -> list[Entry] | None:
    """`255, scratch`, with no heading."""
    matches = [match for line in lines if (match := NUMBERED_LINE.fullmatch(line))]
    if len(matches) == len(lines):
        return [Entry(match[2], int(match[1])) for match in matches]
    if sum(bool(re.match(r'"?\d+"? *[,;:=\t]', line)) for line in lines) > len(lines) / 2:
        odd = next(line for line in lines if not NUMBERED_LINE.fullmatch(line))
        raise ValueError(f"'{odd}' has no id, but other lines do. Give it one, or make it the heading 'id,name'")
    return None


def _names(lines: list[str], path: Path) -> list[Entry]:
    if table_row := next((line for line in lines if re.fullmatch(r"\D+[,;:=\t] *\d+(?:[,;\t] *\d+)*", line)), None):
        raise ValueError(f"'{table_row}' looks like a row of a table. Add a heading such as 'name,id' or 'name,r,g,b'")
    if len(lines) == 1 and re.match(r"_*background_* *[,;]", lines[0], re.IGNORECASE):
        raise ValueError("the names are all on one line. Put each on a line of its own")
    names = [re.sub(r'^"(.*)"$', r"\1", line.rstrip(DELIMITERS)).strip() for line in lines]
    first = "".join(names[:1]).lower()
    is_heading = path.suffix.lower() == ".csv" and re.sub(r"[^a-z]", "", first) in COLUMNS["name"]
    return numbered(names[1:] if is_heading or first == "__ignore__" else names)  # the latter is LabelMe's id -1


def _whole_number(text: str) -> int | None:
    """Also as spreadsheets write one: `3.0`."""
    match = re.fullmatch(r"(\d+)(?:[.,]0+)?", text)
    return int(match[1]) if match else None


def _colour(channels: Sequence[str], line: str) -> Colour:
    levels = [level for level in map(_whole_number, channels) if level is not None and level < 256]
    if len(levels) != 3:
        raise ValueError(f"the colour in '{line}' must be three numbers from 0 to 255")
    return levels[0], levels[1], levels[2]


def _check(entries: list[Entry]) -> None:
    if not entries:
        raise ValueError("it names no class. Write one name a line, in id order")
    if (highest := max(entry.id for entry in entries)) >= CODES:
        raise ValueError(f"the id {highest} is over the limit of {CODES - 1:,}")
    for kind in ("id", "colour"):
        uses = Counter(value for _, value in {(entry.name, getattr(entry, kind)) for entry in entries})
        shared = next((value for value, count in uses.items() if count > 1 and value is not None), None)
        if shared is not None:
            names = " and ".join(f"'{entry.name}'" for entry in entries if getattr(entry, kind) == shared)
            raise ValueError(f"{names} have the same {kind} {shared}. Give each class its own")
