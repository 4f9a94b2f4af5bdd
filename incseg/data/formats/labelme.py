"""LabelMe: a JSON file of shapes for each image. Later shapes cover earlier ones, as in LabelMe's converter."""

import json
import math
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Literal

from PIL import Image, ImageDraw
from pydantic import Base64Bytes, Field

from incseg.data.annotations import ImageIndex, Name, Record, check_reach, has_keys, json_files, parse
from incseg.data.contents import Contents, part_of
from incseg.data.folder import Folder, stem
from incseg.data.images import check_size, opened
from incseg.data.shapes import UNPAINTED
from incseg.errors import UserError
from incseg.files import read_json

LOOKS_LIKE = "LabelMe: a.jpg and a.json"
LINE_WIDTH = 10  # these two are the converter's
POINT_RADIUS = 5
FEWEST_POINTS = {"polygon": 3, "oriented_rectangle": 3, "point": 1, "points": 1}  # all others need two

Kind = Literal["polygon", "rectangle", "oriented_rectangle", "circle", "line", "linestrip", "point", "points", "mask"]


class Shape(Record):
    label: Name
    points: list[tuple[float, float]]
    shape_type: Kind | None = None
    mask: Base64Bytes | None = None

    @property
    def kind(self) -> Kind:
        return self.shape_type or "polygon"

    @property
    def is_drawable(self) -> bool:
        return len(self.points) >= FEWEST_POINTS.get(self.kind, 2) and (self.kind != "mask" or bool(self.mask))


class Drawing(Record):
    shapes: list[Shape]
    image: str | None = Field(None, alias="imagePath")
    height: int | None = Field(None, alias="imageHeight", gt=0)
    width: int | None = Field(None, alias="imageWidth", gt=0)


def find(folder: Folder) -> Contents | None:
    candidates = json_files(folder)
    recognised = {file for file in candidates if has_keys(folder.root / file, "shapes")}
    if not recognised:
        return None
    shape_labels: dict[str, str] = {}
    contents = Contents("LabelMe files", shape_labels=shape_labels)
    stems = {stem(file) for file in candidates}
    beside = defaultdict(list)
    for image in folder.images:
        beside[stem(image)].append(image)
    elsewhere = ImageIndex([image for image in folder.images if stem(image) not in stems])

    pairs, skipped = [], []
    for file in candidates:
        if file not in recognised and stem(file) not in beside:
            continue
        try:
            drawing = parse(Drawing, read_json(folder.root / file), folder.root / file)
        except UserError as error:
            contents.problems.append(str(error))
            continue
        stated = posixpath.normpath(posixpath.join(posixpath.dirname(file), (drawing.image or "").replace("\\", "/")))
        images = beside.get(stem(file)) or elsewhere.named(stated, part_of(file))
        pairs.append((file, images, part_of(images[0]) if images else None))
        skipped += [file for shape in drawing.shapes if not shape.is_drawable]
        for shape in drawing.shapes if images else ():
            shape_labels.setdefault(shape.label, file)
    contents.claim(pairs, folder.images)
    contents.warn("Shapes skipped because they have too few points", skipped)
    return contents


def draw(content: bytes, path: Path, size: tuple[int, int], shape_ids: dict[str, int]) -> Image.Image:
    drawing = parse(Drawing, json.loads(content), path)
    height, width = drawing.height or size[0], drawing.width or size[1]
    check_size(height, width, path)
    canvas = Image.new("I", (width, height), shape_ids[UNPAINTED])
    pen = ImageDraw.Draw(canvas)
    for shape in drawing.shapes:
        if shape.is_drawable:
            check_reach((coordinate for point in shape.points for coordinate in point), (height, width), path)
            _paint(pen, shape, shape_ids[shape.label], path)
    return canvas


def _paint(pen: ImageDraw.ImageDraw, shape: Shape, value: int, path: Path) -> None:
    xs, ys = zip(*shape.points, strict=True)
    match shape.kind:
        case "polygon" | "oriented_rectangle":
            pen.polygon(shape.points, fill=value)
        case "rectangle":
            pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=value)
        case "circle":
            _disc(pen, shape.points[0], math.dist(*shape.points[:2]), value)
        case "line" | "linestrip":
            pen.line(shape.points, fill=value, width=LINE_WIDTH)
        case "point" | "points":
            for point in shape.points:
                _disc(pen, point, POINT_RADIUS, value)
        case "mask":
            with opened(shape.mask or b"", path) as patch:
                inside = patch.convert("L").point([0] + [255] * 255, "1")
            pen.bitmap((int(min(xs)), int(min(ys))), inside, fill=value)


def _disc(pen: ImageDraw.ImageDraw, centre: tuple[float, float], radius: float, value: int) -> None:
    x, y = centre
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=value)
