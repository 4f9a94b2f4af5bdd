"""Small data sets written to disk, and a writer for each layout in `FORMATS`."""

import json
import zlib

import numpy as np
import pytest
from PIL import Image

from incseg.data.classes import IGNORE, palette_colour
from incseg.data.reading import read_labels
from incseg.data.scan import open_dataset
from incseg.errors import UserError

HEIGHT, WIDTH = 24, 32
NAMES = ("background", "car", "person")
VOC_PALETTE = [channel for index in range(256) for channel in palette_colour(index)]


def save(path, content, **options):
    """Write text, bytes, JSON, an array or an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, dict):
        content = json.dumps(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def photo(seed, size=(HEIGHT, WIDTH)):
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (*size, 3), np.uint8)


def bands(*values, dtype=np.uint8):
    """A mask of upright bands, one for each id or colour."""
    row = np.array(values, dtype)[np.arange(WIDTH) * len(values) // WIDTH]
    return np.stack([row] * HEIGHT)


def with_palette(ids, palette=VOC_PALETTE):
    mask = Image.fromarray(ids)
    mask.putpalette(palette)
    return mask


def write_pairs(root, masks, classes=None):
    """`images/` and `masks/`, from a list of masks or a mapping of names to them."""
    for name, mask in masks.items() if isinstance(masks, dict) else enumerate(masks):
        size = mask.shape[:2] if isinstance(mask, np.ndarray) else mask.size[::-1]
        save(root / f"images/{name}.png", photo(name, size))
        save(root / f"masks/{name}.png", mask)
    if classes is not None:
        save(root / "classes.txt", classes if isinstance(classes, str) else "\n".join(classes))
    return root


def named_labels(dataset, name):
    """A sample's labels as class names, with "-" where they are ignored."""
    assert IGNORE == -1
    return np.array([*dataset.table.names, "-"])[read_labels(dataset, name)]


def band_names(dataset, name="0"):
    row = named_labels(dataset, name)[0].tolist()
    return [label for label, before in zip(row, [None, *row], strict=False) if label != before]


def refusal(root, **options):
    with pytest.raises(UserError) as caught:
        open_dataset(root, **options)
    return str(caught.value)


def labelme_file(shapes, **fields):
    keys = ("label", "shape_type", "points", "mask")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"version": "5.4.1", "shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH} | fields


def coco_file(images, categories, annotations):
    """From file names, {id: name} and (image number, category id, segmentation)."""
    return {
        "images": [{"id": id, "file_name": file, "height": HEIGHT, "width": WIDTH} for id, file in enumerate(images)],
        "categories": [{"id": id, "name": name} for id, name in categories.items()],
        "annotations": [
            {"id": id, "image_id": image, "category_id": category, "segmentation": outline}
            for id, (image, category, outline) in enumerate(annotations)
        ],
    }


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


# Every writer stores these six scenes: a stem, its part, and the class that fills its right half.
SCENES = [(f"s{number}", "train" if number < 4 else "val", 1 + number % 2) for number in range(6)]


def _write_files(root, image, mask, stored=(0, 1, 2), convert=np.asarray):
    for stem, part, label in SCENES:
        save(root / image.format(stem=stem, part=part), photo(stem))
        save(root / mask.format(stem=stem, part=part), convert(bands(stored[0], stored[label])))


def write_voc(root):
    _write_files(root, "JPEGImages/{stem}.jpg", "SegmentationClass/{stem}.png", convert=with_palette)
    save(root / "class_names.txt", "\n".join(NAMES))
    for part in ("train", "val"):
        save(root / f"ImageSets/Segmentation/{part}.txt", "\n".join(scene[0] for scene in SCENES if scene[1] == part))


def write_cityscapes(root):
    _write_files(
        root,
        "leftImg8bit/{part}/ulm/{stem}_leftImg8bit.png",
        "gtFine/{part}/ulm/{stem}_gtFine_labelIds.png",
        (0, 26, 24),
    )


def write_ade20k(root):
    _write_files(root, "images/{part}/{stem}.jpg", "annotations/{part}/{stem}.png")
    save(
        root / "objectInfo150.txt",
        "Idx\tRatio\tTrain\tVal\tName\n1\t0.2\t2\t1\tcar, auto\n2\t0.1\t2\t1\tperson, soul\n",
    )


def write_mask_folders(root):
    _write_files(root, "{part}/images/{stem}.jpg", "{part}/masks/{stem}.png")
    save(root / "classes.txt", "\n".join(NAMES))


def write_roboflow(root):
    _write_files(root, "{part}/{stem}_jpg.rf.0a1b.jpg", "{part}/{stem}_jpg.rf.0a1b_mask.png")
    for part in ("train", "val"):
        save(root / part / "_classes.csv", "Pixel Value, Class\n0, background\n1, car\n2, person")


def write_labelme(root):
    for stem, part, label in SCENES:
        save(root / f"{part}/{stem}.jpg", photo(stem))
        shape = (NAMES[label], "rectangle", [[WIDTH / 2, 0], [WIDTH, HEIGHT]])
        save(root / f"{part}/{stem}.json", labelme_file([shape], imagePath=f"{stem}.jpg"))


def write_coco(root):
    for part in ("train", "val"):
        scenes = [scene for scene in SCENES if scene[1] == part]
        for stem, _, _ in scenes:
            save(root / f"{part}2017/{stem}.jpg", photo(stem))
        shapes = [(number, scene[2], [box(WIDTH / 2, 0, WIDTH, HEIGHT)]) for number, scene in enumerate(scenes)]
        content = coco_file([f"{scene[0]}.jpg" for scene in scenes], {1: "car", 2: "person"}, shapes)
        save(root / f"annotations/instances_{part}2017.json", content)


def write_class_folders(root):
    for stem, part, label in SCENES:
        save(root / f"{part}/{NAMES[label]}/{stem}.png", photo(stem))


def write_layout(layout, root):
    globals()[f"write_{layout.replace('-', '_')}"](root)
    return root
