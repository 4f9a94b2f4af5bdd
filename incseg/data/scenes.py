"""Generated scenes of coloured shapes, for the demo and the tests: `python -m incseg.data.scenes DIR`."""

import colorsys
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from incseg.data.classes import palette_colour

# name: hue, corners, and the inner radius of every second corner as a share of the outer
SHAPES = {
    "sun": (0.14, 24, 1.0),
    "tree": (0.33, 3, 1.0),
    "house": (0.0, 4, 1.0),
    "pond": (0.58, 6, 1.0),
    "star": (0.08, 10, 0.55),
    "flower": (0.85, 12, 0.7),
}
PALETTE = [channel for index in range(256) for channel in palette_colour(index)]


def draw_scene(
    shown: Sequence[str], names: Sequence[str], side: int, rng: np.random.Generator
) -> tuple[Image.Image, Image.Image]:
    """An image of the shapes `shown`, and a mask in which only those among `names` are labelled, from 1 on."""
    blotches = rng.normal(rng.uniform(90, 160), 14, (4, 4, 3)).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(blotches).resize((side, side), Image.Resampling.BICUBIC)
    mask = Image.new("P", (side, side))
    mask.putpalette(PALETTE)
    for name, quarter in zip(shown, rng.permutation(4), strict=False):
        hue, corners, waist = SHAPES[name]
        radius, turn = side * rng.uniform(0.17, 0.25), rng.uniform(0, math.tau)
        x, y = (side * (0.27 + 0.46 * half + rng.uniform(-0.05, 0.05)) for half in divmod(quarter, 2))
        reaches = [radius * (waist if corner % 2 else 1) for corner in range(corners)]
        angles = turn + math.tau * np.arange(corners) / corners
        outline = [(x + r * math.cos(a), y + r * math.sin(a)) for r, a in zip(reaches, angles, strict=True)]
        colour = colorsys.hsv_to_rgb((hue + rng.normal(0, 0.01)) % 1, rng.uniform(0.6, 0.9), rng.uniform(0.7, 1))
        ImageDraw.Draw(image).polygon(outline, fill=tuple(round(255 * channel) for channel in colour))
        ImageDraw.Draw(mask).polygon(outline, fill=names.index(name) + 1 if name in names else 0)
    grain = rng.normal(0, 6, (side, side, 3))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8)), mask


def write_scenes(
    folder: Path,
    names: Sequence[str] = tuple(SHAPES),
    unlabelled: Sequence[str] = (),
    train: int = 180,
    val: int = 60,
    side: int = 64,
    seed: int = 0,
) -> Path:
    """A data set in Pascal VOC's layout. Each scene has one of `names`, and half have a second shape."""
    rng = np.random.default_rng(seed)
    for part in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "class_names.txt").write_text("\n".join(["background", *names]) + "\n", encoding="utf-8")
    for part, size in (("train", train), ("val", val)):
        stems = [f"{part}{number:04}" for number in range(size)]
        (folder / f"ImageSets/Segmentation/{part}.txt").write_text("\n".join(stems) + "\n")
        for number, stem in enumerate(stems):
            shown = [names[number % len(names)], *rng.choice([*names, *unlabelled], rng.integers(2))]
            image, mask = draw_scene(shown, names, side, rng)
            image.save(folder / f"JPEGImages/{stem}.jpg", quality=95)
            mask.save(folder / f"SegmentationClass/{stem}.png")
    return folder


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_scenes(Path(sys.argv[1]))
