"""One rule for turning an image file into pixels, shared by training, evaluation and prediction."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, UnidentifiedImageError

from incseg.data.folder import list_folder, read_bytes
from incseg.errors import UserError

MAX_PIXELS = 200_000_000
FILE_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF")
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # not a coded 0xFF, nor a restart
JPEG_END = b"\xff\xd9"
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)

# Pillow's own limit is below ours, and it only warns where we refuse.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageFacts(NamedTuple):
    size: tuple[int, int]  # height and width, upright
    turned: bool  # an EXIF tag rotates or mirrors it


def find_images(folder: Path) -> list[Path]:
    return [folder / file for file in list_folder(folder).images]


def decode_image(path: Path) -> np.ndarray:
    """H×W×3 bytes, upright."""
    return image_pixels(read_bytes(path), path)


def image_pixels(content: bytes, path: Path) -> np.ndarray:
    with opened(content, path) as image:
        return np.array(_as_rgb(upright(image), path))


def inspect_image(content: bytes, path: Path) -> ImageFacts:
    """Proves that the file decodes, as cheaply as its format allows."""
    with opened(content, path) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            width, height = image.size[::-1] if orientation in range(5, 9) else image.size
            _check_jpeg(image, content)
        else:
            width, height = upright(image).size
            if image.mode in DEEP_MODES:
                _as_rgb(image, path)
    return ImageFacts((height, width), orientation in range(2, 9))


def _check_jpeg(image: JpegImagePlugin.JpegImageFile, content: bytes) -> None:
    """A JPEG decoder fails on headers, markers and early ends, but accepts any coded data between markers.

    So where the first marker after the header is the end of the image, that data need not be decoded.
    """
    header_end = image.fp.tell() if image.fp else 0
    marker = JPEG_MARKER.search(content, header_end)
    if marker and marker[0] == JPEG_END:
        image.fp = BytesIO(content[:header_end] + JPEG_END)
    image.draft("L", (1, 1))  # one pixel for each block
    image.load()


@contextmanager
def opened(content: bytes, path: Path) -> Iterator[Image.Image]:
    """The image, not yet decoded. Whatever goes wrong in decoding it becomes a message that names `path`."""
    try:
        with Image.open(BytesIO(content), formats=FILE_FORMATS) as image:
            check_size(image.height, image.width, path)
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        raise UserError(f"{path} is not a readable JPEG, PNG, TIFF, WebP, BMP or GIF. Replace or remove it.") from error
    except DECODING_ERRORS as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Replace or remove it.") from error


def upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def check_size(height: int, width: int, path: Path) -> None:
    if height * width > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.")


def _as_rgb(image: Image.Image, path: Path) -> Image.Image:
    if image.mode in DEEP_MODES:  # Pillow would clip these to white
        values = np.asarray(image)
        whites = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)  # cameras put 12 bits in 16
        white = next((white for white in whites if values.min() >= 0 and values.max() <= white), None)
        if white is None:
            raise UserError(f"{path} has values outside 0 to 65535. Scale it to 8 or 16 bits.")
        image = Image.fromarray((values * np.float32(255 / white)).round().astype(np.uint8))
    image.info.pop("transparency", None)  # it is dropped in any case, and Pillow would warn
    return image if image.mode == "RGB" else image.convert("RGB")
