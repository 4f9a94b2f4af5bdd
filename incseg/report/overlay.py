"""Label maps as pictures."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from incseg.data.classes import Colour

OPACITY = 0.6


def label_image(labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """A palette image whose values are the labels; 16-bit grey if a palette cannot hold them all."""
    if len(colours) > 256:
        return Image.fromarray(labels.astype(np.uint16))
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette([channel for colour in colours for channel in colour])
    return image


def overlay(image: np.ndarray, labels: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """Each class in its colour over the image. Output 0 is left clear, and ignored pixels (-1) turn white."""
    table = np.array([(*colour, round(255 * OPACITY)) for colour in (*colours, (255, 255, 255))], np.uint8)
    table[0, 3] = 0
    paint, picture = Image.fromarray(table[labels]), Image.fromarray(np.ascontiguousarray(image))
    picture.paste(paint, mask=paint)
    return picture
