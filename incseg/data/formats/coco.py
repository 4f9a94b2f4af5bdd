"""COCO instance JSON, also as Roboflow, CVAT and Label Studio write it. Small objects cover large ones."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks
from pydantic import Field, NonNegativeInt

from incseg.data.annotations import ImageIndex, Name, Record, check_reach, has_keys, json_files, parse
from incseg.data.class_lists import Entry
from incseg.data.contents import PART_WORDS, Contents, Part, part_of, words
from incseg.data.folder import Folder, stem
from incseg.data.images import check_size
from incseg.data.masks import CODES
from incseg.data.shapes import UNPAINTED
from incseg.errors import UserError
from incseg.files import read_json

LOOKS_LIKE = "COCO: annotations/instances_train.json, or train/_annotations.coco.json, and the images"
NOT_INSTANCES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")  # the official others


class Picture(Record):
    id: str
    file_name: str
    height: int | None = Field(None, gt=0)
    width: int | None = Field(None, gt=0)


class Category(Record):
    id: int
    name: Name
    supercategory: str | None = None


class Annotation(Record):
    image_id: str
    category_id: int
    segmentation: Any = None  # checked when it is drawn


class Instances(Record):
    images: list[Picture]
    categories: list[Category]
    annotations: list[Annotation]


class Runs(Record):
    size: tuple[int, int]
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern="^[0-o]*[0-O]$")]


class Drawing(Record):
    """One image's share of the file: what its digest is made from."""

    height: int | None
    width: int | None
    shapes: list[tuple[str, list[list[float]] | Runs]]


@dataclass(frozen=True)
class Parsed:
    paths: dict[str, str]  # of the images, by key
    drawings: dict[str, bytes]  # by key
    classes: dict[str, int]
    used: set[str]
    skipped: int


def find(folder: Folder) -> Contents | None:
    files = [file for file in json_files(folder) if not file.rpartition("/")[2].startswith(NOT_INSTANCES)]
    files = [file for file in files if has_keys(folder.root / file, "images", "annotations")]
    if not files:
        return None
    parsed = {file: _load(folder.root / file) for file in files}
    labels = {name: file for file in files for name in parsed[file].used}
    if not labels:
        raise UserError(f"{folder.root / files[0]} has no outlines or masks. Boxes cannot teach segmentation.")
    contents = Contents("COCO annotations", classes=_classes(list(parsed.values())), shape_labels=labels)
    contents.claim([pair for file in files for pair in _pairs(folder, file, parsed[file])], folder.images)
    skipped = (file for file in files for _ in range(parsed[file].skipped))
    contents.warn("Shapes skipped because they are empty or have too few points", skipped)
    return contents


def fetch(path: Path) -> bytes:
    """`path` is the JSON file, `#`, and the image's key."""
    file, _, key = str(path).rpartition("#")
    drawings = _load(Path(file)).drawings
    if key not in drawings:
        raise UserError(f"{file} no longer has an image with the id {key}.")
    return drawings[key]


def draw(content: bytes, path: Path, size: tuple[int, int], shape_ids: dict[str, int]) -> Image.Image:
    drawing = parse(Drawing, json.loads(content), path)
    size = drawing.height or size[0], drawing.width or size[1]
    check_size(*size, path)
    encoded = [(name, _encode(outline, size, path)) for name, outline in drawing.shapes]
    canvas = np.full(size, shape_ids[UNPAINTED], np.int32, order="F")  # the order of pycocotools' masks
    for name, runs in sorted(encoded, key=lambda shape: -int(coco_masks.area(shape[1]))):
        np.copyto(canvas, shape_ids[name], where=coco_masks.decode(runs).view(bool))
    return Image.fromarray(np.ascontiguousarray(canvas))


def _encode(outline: list[list[float]] | Runs, size: tuple[int, int], path: Path) -> Any:
    """A shape as pycocotools' runs. Its decoder trusts them, and leaves garbage where they stop short."""
    if isinstance(outline, list):
        check_reach((coordinate for polygon in outline for coordinate in polygon), size, path)
        return coco_masks.merge(coco_masks.frPyObjects(outline, *size))
    runs: Any = {"size": list(size), "counts": outline.counts}
    if outline.size == size:
        if isinstance(outline.counts, list) and sum(outline.counts) == size[0] * size[1]:
            return coco_masks.frPyObjects(runs, *size)
        if isinstance(outline.counts, str) and _survives_decoding(runs):
            return runs
    raise UserError(f"{path} has a run-length mask that does not fit its image. Export it again.")


def _survives_decoding(runs: Any) -> bool:
    try:
        return coco_masks.encode(coco_masks.decode(runs))["counts"] == runs["counts"].encode()
    except ValueError:
        return False


def _pairs(folder: Folder, file: str, parsed: Parsed) -> list[tuple[str, list[str], Part | None]]:
    """For each image of a file: its label, the images it could be, and its part."""
    place, _, name = file.rpartition("/")
    part = next((PART_WORDS[word] for word in words(stem(name)) if word in PART_WORDS), part_of(file))
    if "trainval" in name.lower():
        part = None
    base = re.sub(r"(^|/)annotations$", "", place, flags=re.IGNORECASE)
    index = ImageIndex(folder.images_in(base) or folder.images)
    namesakes = Counter(path.rpartition("/")[2] for path in parsed.paths.values())
    pairs = []
    for key, path in parsed.paths.items():
        images = index.named(path, part)
        if namesakes[path.rpartition("/")[2]] > 1:  # the file name alone does not say which
            images = [image for image in images if f"/{image}".endswith(f"/{path}")]
        pairs.append((f"{file}#{key}", images, part or (part_of(images[0]) if images else None)))
    return pairs


def _classes(files: list[Parsed]) -> list[Entry]:
    """Joined by name. They keep their ids, unless the files disagree on them."""
    pairs = sorted({(id, name) for parsed in files for name, id in parsed.classes.items()})
    ids, names = zip(*pairs, strict=True)
    if len(set(ids)) == len(set(names)) == len(pairs) and ids[0] >= 0 and ids[-1] < CODES // 2:
        return [Entry(name, id) for id, name in pairs]
    return [Entry(name, id) for id, name in enumerate(dict.fromkeys(names), 1)]


_loading = Lock()  # so that threads do not each parse the same large file


def _load(path: Path) -> Parsed:
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    status = path.stat()
    with _loading:
        return _parse(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@lru_cache(maxsize=64)
def _parse(path: Path, version: tuple[int, ...]) -> Parsed:
    instances = parse(Instances, read_json(path), path)
    names = {category.id: category.name for category in instances.categories}
    shapes: dict[str, list[tuple[str, Any]]] = {picture.id: [] for picture in instances.images}
    if len(shapes) < len(instances.images) or len(names) < len(instances.categories):
        raise UserError(f"{path} gives two images or two categories the same id. Export it again.")
    skipped = 0
    for number, annotation in enumerate(instances.annotations):
        if annotation.image_id not in shapes or annotation.category_id not in names:
            raise UserError(f"{path}: annotation {number} is for an image or category that the file does not list.")
        outline, dropped = _drawable(annotation.segmentation)
        skipped += dropped
        if outline:
            shapes[annotation.image_id].append((names[annotation.category_id], outline))

    annotated = {annotation.category_id for annotation in instances.annotations}
    parents = {category.supercategory for category in instances.categories if category.supercategory != category.name}
    pictures = {quote(picture.id, safe=""): picture for picture in instances.images}
    return Parsed(
        paths={key: picture.file_name.replace("\\", "/").removeprefix("./") for key, picture in pictures.items()},
        drawings={
            key: json.dumps({"height": picture.height, "width": picture.width, "shapes": shapes[picture.id]}).encode()
            for key, picture in pictures.items()
        },
        classes={name: id for id, name in names.items() if id in annotated or name not in parents},
        used={name for drawn in shapes.values() for name, _ in drawn},
        skipped=skipped,
    )


def _drawable(segmentation: Any) -> tuple[Any, int]:
    """An annotation's outline without polygons of under three points, and how many shapes that drops."""
    if not segmentation:
        return None, 1
    if not isinstance(segmentation, list):
        return segmentation, 0
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]  # some tools do not nest
    kept = [polygon for polygon in polygons if not isinstance(polygon, list) or len(polygon) >= 6]
    return kept, len(polygons) - len(kept)
