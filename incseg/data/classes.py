"""A class is its name. Stored ids and colours live in one table."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from incseg.errors import UserError, suggestion

IGNORE = -1  # the label of pixels that are neither trained on nor scored
MAX_CLASSES = 10_000

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class ClassTable:
    names: tuple[str, ...]  # in the data's own order, with the background and without ignored classes
    colours: tuple[Colour, ...]
    codes: dict[int, int]  # stored value (an id, or a colour as 0xRRGGBB) → position in `names`; others are ignored
    background: str | None
    named: bool = True  # False if the data has only ids, so that the names say nothing outside this data set
    ignored: tuple[str, ...] = ()  # classes that the data names but that are neither trained on nor scored

    @property
    def foreground(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name != self.background)


def name_key(name: str) -> str:
    """What spellings of one class share: `TV/Monitor` and `tv monitor` give `tvmonitor`, but `1-2` is not `12`."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=[^\W\d_])[\s_/-]+(?=[^\W_])|(?<=\d)[\s_/-]+(?=[^\W\d_])", "", folded)


def match_name(typed: str, names: Iterable[str]) -> str | None:
    """The one name that `typed` spells, if any."""
    matches = [name for name in names if name_key(name) == name_key(typed)]
    if typed in matches:
        return typed
    if len(matches) > 1:
        raise UserError(f"'{typed}' could be any of {', '.join(matches)}. Spell it exactly as one of them.")
    return matches[0] if matches else None


def find_names(typed: Iterable[str], names: Iterable[str], flag: str) -> list[str]:
    """The classes meant by a flag that takes commas or repeats. A name with a comma of its own stays whole."""
    names = list(names)
    found: list[str] = []
    for value in [typed] if isinstance(typed, str) else typed:
        parts = [part for part in value.split(",") if part.strip()]
        while parts:
            candidates = ((end, match_name(",".join(parts[:end]), names)) for end in range(len(parts), 0, -1))
            end, name = next(((end, name) for end, name in candidates if name), (0, None))
            if name is None:
                raise UserError(f"{flag}: there is no class '{parts[0].strip()}'. {suggestion(parts[0], names)}")
            if name in found:
                raise UserError(f"{flag} names '{name}' twice.")
            found.append(name)
            parts = parts[end:]
    return found


def palette_colour(index: int) -> Colour:
    """Pascal VOC's colour for a class id: its bits are dealt to the channels in turn, highest place first."""
    red, green, blue = (sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(8)) for channel in range(3))
    return red, green, blue
