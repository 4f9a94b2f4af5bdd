"""The one error that users are meant to see."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the input. The message names the file or flag, and the remedy."""


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence to follow "unknown ...": the nearest choice, or else what there is to choose from."""
    folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(typed.casefold(), folded, n=1):
        return f"Did you mean '{folded[close[0]]}'?"
    return f"Choose from: {listing(folded.values(), most=25)}."


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message, cut short so that 150 classes still fit on a line or two."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
