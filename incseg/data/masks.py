"""What a mask stores: ids or colours, exactly as they are in the file."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from incseg.data.classes import IGNORE, MAX_CLASSES, Colour
from incseg.data.dataset import Encoding
from incseg.data.images import DEEP_MODES, opened, upright
from incseg.errors import UserError

CODES = 2**24  # every id and every colour is below this
GREY = 0x010101  # times a level: the code of that grey


@dataclass(frozen=True, slots=True)
class Census:
    """A mask's pixels by stored value, read both ways: only the whole data set can tell which way is meant."""

    size: tuple[int, int]
    ids: dict[int, int]  # empty if it has colours and no palette
    colours: dict[int, int]  # empty if it has more than 8 bits
    palette: dict[int, int] = field(default_factory=dict)  # the colour of each id in use

    def counts(self, encoding: Encoding) -> dict[int, int]:
        if encoding == "greys":
            return {code & 255: pixels for code, pixels in self.colours.items()}
        return self.ids if encoding == "ids" else self.colours


def colour_code(colour: Sequence[int]) -> int:
    return colour[0] << 16 | colour[1] << 8 | colour[2]


def code_colour(code: int) -> Colour:
    return code >> 16, code >> 8 & 255, code & 255


def are_grey(codes: Iterable[int]) -> bool:
    return all(code == (code & 255) * GREY for code in codes)


def decode_mask(content: bytes, path: Path) -> Image.Image:
    """The upright mask in mode L, P, RGB or I. Fully transparent pixels become 0, as on an empty canvas."""
    with opened(content, path) as mask:
        if mask.format in ("JPEG", "MPO"):
            raise UserError(f"{path} is a JPEG, which is lossy and blurs labels. Export the masks again as PNG.")
        upright(mask)
        if mask.mode in ("L", "P", "RGB"):
            return mask
        if mask.mode in DEEP_MODES:
            return _whole_numbers(np.asarray(mask), path)
        if mask.mode == "1":
            return mask.convert("L")
        return _on_black(mask.convert("RGBA"))


def take_census(mask: Image.Image, path: Path) -> Census:
    size = mask.height, mask.width
    found = _count(mask)
    if found is None or len(found) > MAX_CLASSES:
        raise UserError(f"{path} has over {MAX_CLASSES:,} different values: it is a photo, or was resized smoothly.")
    if mask.mode == "I":
        return Census(size, found, {})
    if mask.mode == "L":
        return Census(size, found, {level * GREY: pixels for level, pixels in found.items()})
    if mask.mode == "RGB":
        return Census(size, {code & 255: pixels for code, pixels in found.items()} if are_grey(found) else {}, found)
    palette = _palette(mask)
    colours: Counter[int] = Counter()
    for index, pixels in found.items():
        colours[int(palette[index])] += pixels
    return Census(size, found, colours, {index: int(palette[index]) for index in found})


def stored_values(mask: Image.Image, encoding: Encoding) -> np.ndarray:
    """H×W ids, or colours as 0xRRGGBB."""
    if encoding == "ids":
        return np.asarray(mask.getchannel(0) if mask.mode == "RGB" else mask)
    if encoding == "greys":
        return stored_values(mask, "colours").astype(np.uint8)
    if mask.mode == "P":
        return _palette(mask).take(np.asarray(mask))
    packed = np.frombuffer(mask.convert("RGB").tobytes("raw", "BGRX"), "<u4") & CODES - 1
    return packed.reshape(mask.height, mask.width)


def look_up(values: np.ndarray, codes: dict[int, int]) -> np.ndarray:
    """Stored values as positions in the class table, in one pass, so that no remapping can chain."""
    size = 256 if values.dtype == np.uint8 else CODES
    # Offset so that zero means "ignored": untouched pages of zeros cost nothing, even in a table of all colours.
    table = np.zeros(size, np.int16)
    for code, position in codes.items():
        if code < size:
            table[code] = position - IGNORE
    positions = table.take(values)
    positions += IGNORE
    return positions


def is_blurred(values: np.ndarray) -> bool:
    """Whether most values occur only as thin fringes, which is what smooth resizing and lossy saving leave."""
    corner = values[:-1, :-1]
    solid = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    codes, pixels = np.unique(values, return_counts=True)
    fringe = ~np.isin(codes, corner[solid])
    return bool(fringe.sum() >= max(3, len(codes) / 2) and pixels[fringe].sum() < values.size / 2)


def _count(mask: Image.Image) -> dict[int, int] | None:
    if mask.mode in ("L", "P"):
        values = np.frombuffer(mask.tobytes(), np.uint8)
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))  # a mask is long runs, so count those
        pixels = np.bincount(values[starts], np.diff(starts, append=len(values)))
        return {value: int(pixels[value]) for value in pixels.nonzero()[0].tolist()}
    found = mask.getcolors(MAX_CLASSES)
    if found is None:
        return None
    return {colour_code(value) if isinstance(value, tuple) else int(value): pixels for pixels, value in found}


def _palette(mask: Image.Image) -> np.ndarray:
    """The colour of each of the 256 indices."""
    channels = np.frombuffer(bytes(mask.getpalette("RGB") or ()).ljust(768, b"\0"), np.uint8).reshape(256, 3)
    return channels @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _whole_numbers(values: np.ndarray, path: Path) -> Image.Image:
    values = np.where(values == -1, np.float32(255), values)  # NumPy exports mark void as -1
    if not np.array_equal(values, values.clip(0, CODES - 1).round()):
        raise UserError(f"{path} has fractions, negative or huge values. A mask must hold whole class ids.")
    return Image.fromarray(values.astype(np.int32))


def _on_black(mask: Image.Image) -> Image.Image:
    visible = mask.getchannel("A").point([0] + [255] * 255)
    return ImageChops.multiply(mask.convert("RGB"), visible.convert("RGB"))
