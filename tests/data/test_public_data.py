"""Public data sets as they stand, in the folder that INCSEG_TEST_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from sample_data import named_labels, save

from incseg.data.formats.voc import NAMES as VOC_NAMES
from incseg.data.scan import open_dataset

DATA = Path(os.environ.get("INCSEG_TEST_DATA", ""))
pytestmark = pytest.mark.skipif(not os.environ.get("INCSEG_TEST_DATA"), reason="INCSEG_TEST_DATA is not set")


@pytest.mark.parametrize(
    ("folder", "layout", "train", "val", "classes", "background"),
    [
        ("voc", "voc", 311, 321, 21, "background"),
        ("aerial", "mask-folders", 43, 11, 5, None),
        ("coco", "coco", 16, 10, 81, "background"),
        ("labelme", "labelme", 3, 0, 21, "_background_"),
        ("membrane", "mask-folders", 8, 2, 2, "background"),
        ("ade20k", "ade20k", 3, 0, 150, None),
    ],
)
def test_is_read_as_it_stands(folder, layout, train, val, classes, background):
    dataset = open_dataset(DATA / folder)
    assert (dataset.layout, len(dataset.train), len(dataset.val)) == (layout, train, val)
    assert (len(dataset.table.names), dataset.table.background) == (classes, background)
    assert (dataset.table.names == VOC_NAMES) == (folder == "voc")


def test_membrane_takes_names_from_a_list(tmp_path):
    dataset = open_dataset(DATA / "membrane", labels=save(tmp_path / "names.txt", "membrane\ncell"))
    assert np.array_equal(
        named_labels(dataset, "0") == "cell", np.asarray(Image.open(DATA / "membrane/label/0.png")) > 0
    )


def test_labelme_masks_equal_its_converters():
    dataset = open_dataset(DATA / "labelme")
    converted = DATA / "labelme/data_dataset_voc"
    names = (converted / "class_names.txt").read_text().splitlines()
    lookup = np.array(names + ["-"] * (256 - len(names)))
    for name in dataset.samples:
        expected = lookup[np.asarray(Image.open(converted / f"SegmentationClass/{Path(name).name}.png"))]
        assert (named_labels(dataset, name) != expected).sum() <= 1  # Pillow's versions round edges differently


@pytest.mark.parametrize("part", ["train2017", "val2017"])
def test_coco_masks_equal_pycocotools(part):
    dataset = open_dataset(DATA / "coco")
    coco = COCO(DATA / f"coco/annotations/instances_{part}.json")
    for id, image in coco.imgs.items():
        expected = np.full((image["height"], image["width"]), "background", "U20")
        masks = [(coco.annToMask(shape), coco.cats[shape["category_id"]]["name"]) for shape in coco.imgToAnns[id]]
        for mask, name in sorted(masks, key=lambda pair: -int(pair[0].sum())):
            expected[mask > 0] = name
        assert np.array_equal(named_labels(dataset, f"{part}/{Path(image['file_name']).stem}"), expected)
