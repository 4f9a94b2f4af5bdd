"""The particulars of the layouts that are made of image files."""

import logging
import sys

import numpy as np
import pytest
from sample_data import (
    NAMES,
    band_names,
    bands,
    photo,
    refusal,
    save,
    with_palette,
    write_layout,
    write_pairs,
)

from incseg.data.formats import FORMATS
from incseg.data.reading import read_labels
from incseg.data.scan import open_dataset, relocate


def write_files(root, images=(), masks=(), mask=None):
    for file in images:
        save(root / file, photo(file))
    for file in masks:
        save(root / file, bands(0, 1) if mask is None else mask)
    return root


def write_voc(root, masks, **lists):
    for name, mask in masks.items():
        write_files(root, [f"JPEGImages/{name}.jpg"], [f"SegmentationClass/{name}.png"], with_palette(mask))
    for part, text in lists.items():
        save(root / f"ImageSets/Segmentation/{part}.txt", text)
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{part}/image/{stem}.jpg", "{part}/label/{stem}.png"),
        ("Images/{part}/{stem}.JPG", "Masks/{part}/{stem}.PNG"),
        ("{part}/{stem}.png", "{part}annot/{stem}.png"),
        ("{part}/{stem}.png", "{part}_labels/{stem}_L.png"),
        ("{part}_images/{stem}.tif", "{part}_masks/{stem}_mask.gif"),
        ("img_dir/{part}/{stem}.bmp", "ann_dir/{part}/{stem}.bmp"),
        ("{part}/Tile 1/images/{stem}.webp", "{part}/Tile 1/ground_truth/{stem}.tiff"),
    ],
)
def test_images_and_masks_are_paired_however_their_folders_are_named(image, mask, tmp_path):
    for part, value in (("train", 1), ("val", 2), ("test", 3)):
        files = ([pattern.format(part=part, stem="a")] for pattern in (image, mask))
        write_files(tmp_path, *files, bands(0, value))
    dataset = open_dataset(tmp_path)
    assert [band_names(dataset, name)[1] for name in (*dataset.train, *dataset.val)] == ["1", "2"]
    assert not dataset.val_is_drawn


def test_pairing_is_by_stem_and_orphans_on_both_sides_are_listed(tmp_path, caplog):
    write_files(tmp_path, ["images/a.JPG", "images/b.v2.jpg", "images/c.jpg"], ["masks/a.png", "masks/d.png"])
    write_files(tmp_path, masks=["masks/b.v2.png"], mask=bands(0, 2))
    for hidden in ("images/.DS_Store", "masks/._a.png", "masks/Thumbs.db"):
        save(tmp_path / hidden, b"")
    dataset = open_dataset(tmp_path)
    assert {name: band_names(dataset, name)[1] for name in dataset.samples} == {"a": "1", "b.v2": "2"}
    assert "no labels (1): images/c.jpg" in caplog.text
    assert "no image (1): masks/d.png" in caplog.text


def test_two_files_for_one_stem_are_refused(tmp_path):
    write_files(tmp_path, ["images/a.jpg", "images/a.png"], ["masks/a.png"])
    assert "images/a.jpg and images/a.png could both be 'a'" in refusal(tmp_path)


def test_accents_pair_however_the_file_system_writes_them(tmp_path):
    assert list(open_dataset(write_files(tmp_path, ["images/cafe\u0301.jpg"], ["masks/café.png"])).samples) == ["café"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such names")
def test_a_name_in_another_encoding_is_refused_before_it_is_recorded(tmp_path):
    save(tmp_path / "cat/caf\udce9.png", photo(0))
    assert "cat/caf?.png is not UTF-8" in refusal(tmp_path)


def test_problems_of_all_kinds_come_together_and_the_list_is_capped(tmp_path):
    write_pairs(tmp_path, [bands(0, 1), bands(0, 7), bands(0, 1), bands(0, 1)], NAMES)
    save(tmp_path / "images/2.png", b"")
    save(tmp_path / "masks/3.png", np.zeros((2, 2), np.uint8))
    assert all(file in refusal(tmp_path) for file in ("3 problems", "masks/1.png", "images/2.png", "masks/3.png"))
    for number in range(30):
        save(tmp_path / f"images/x{number}.png", b"")
        save(tmp_path / f"masks/x{number}.png", bands(0))
    assert refusal(tmp_path).splitlines()[21:] == ["  ... and 13 more."]


def test_an_unknown_layout_gets_what_was_seen_and_what_is_accepted(tmp_path):
    write_files(tmp_path, ["images/a.jpg", "images/b.jpg"])
    save(tmp_path / "labels/a.txt", "0 0.5 0.5 0.2 0.2")
    message = refusal(tmp_path)
    assert "images/*.jpg (2), labels/*.txt (1)" in message
    assert all(layout.looks_like in message for layout in FORMATS.values())
    assert "unpack an archive" in refusal(tmp_path / "images/a.jpg")


@pytest.mark.parametrize(
    ("file", "remedy"),
    [
        ("brush/task-1-annotation-2-by-1-tag-Car-0.png", "Export the project as COCO"),
        ("ADE/training/street/ADE_train_00000001_parts_1.png", "not the 150-class benchmark"),
        ("train/_classes.csv", "Folder Structure"),
        ("SegmentationClass/a.png", "export with images"),
    ],
)
def test_exports_that_cannot_be_read_are_explained(file, remedy, tmp_path):
    save(tmp_path / file, "filename, cat, dog\na.jpg, 0, 1")
    assert remedy in refusal(tmp_path)


def test_voc_names_need_vocs_own_images_and_numbering(tmp_path):
    official = open_dataset(write_voc(tmp_path / "a", {"2007_000032": bands(0, 1, 20, 255)}))
    assert band_names(official, "2007_000032") == ["background", "aeroplane", "tvmonitor", "-"]
    assert not open_dataset(write_voc(tmp_path / "b", {"part_1": bands(0, 1, 20, 255)})).table.named
    assert not open_dataset(write_voc(tmp_path / "c", {"2007_000032": bands(0, 1, 255)})).table.named


@pytest.mark.parametrize(
    "train",
    [
        "b\na",
        "\ufeffb\r\n\r\n a \r\n",
        "b.jpg\na.jpg",
        "# part one\nb\na\nb",
        "/JPEGImages/b.jpg /SegmentationClassAug/b.png\n/JPEGImages/a.jpg /SegmentationClassAug/a.png",
    ],
)
def test_voc_lists_are_followed_in_order_however_they_are_saved(train, tmp_path):
    dataset = open_dataset(write_voc(tmp_path, dict.fromkeys("abcd", bands(0, 1)), train=train, val="c", trainval="d"))
    assert (dataset.train, dataset.val) == (("b", "a"), ("c",))


def test_voc_lists_that_overlap_or_name_absent_images_are_refused(tmp_path):
    save(tmp_path / "secret.jpg", photo(0))
    message = refusal(
        write_voc(tmp_path / "voc", dict.fromkeys("ab", bands(0, 1)), train="a\nb\n../../secret", val="b")
    )
    assert "lists '../../secret', which is not in JPEGImages/" in message
    assert "'b' is in both" in message
    assert "train.txt lists no image" in refusal(write_voc(tmp_path / "voc", {}, train=""))


@pytest.mark.parametrize("lists", [{"train_aug": "a\nsbd"}, {}])
def test_voc_prefers_the_augmented_masks_for_training_and_says_so(lists, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    write_voc(tmp_path, dict.fromkeys("av", bands(0, 1)), train="a", val="v", **lists)
    augmented = [f"SegmentationClassAug/{name}.png" for name in ("a", "sbd", "v")]
    dataset = open_dataset(write_files(tmp_path, ["JPEGImages/sbd.jpg"], augmented, bands(0, 2)))
    assert {name: band_names(dataset, name)[1] for name in dataset.samples} == {"a": "2", "sbd": "2", "v": "1"}
    assert f"(SegmentationClassAug, {'train_aug.txt, ' * len(lists)}val.txt)" in caplog.text


def test_a_cvat_export_gets_a_hold_out_and_may_lack_masks(tmp_path, caplog):
    names = [f"day 1/frame {number}" for number in range(6)]
    masks = [f"Segmentation{kind}/{name}.png" for name in names[:5] for kind in ("Class", "Object")]
    write_files(tmp_path, [f"JPEGImages/{name}.png" for name in names], masks, bands((0, 0, 0), (250, 170, 30)))
    save(tmp_path / "ImageSets/Segmentation/default.txt", "\n".join(names))
    save(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ntraffic light:250,170,30::\n")
    dataset = open_dataset(tmp_path)
    assert (len(dataset.train), len(dataset.val), dataset.val_is_drawn) == (4, 1, True)
    assert band_names(dataset, names[0]) == ["background", "traffic light"]
    assert "no labels (1): JPEGImages/day 1/frame 5.png" in caplog.text


def test_roboflow_parts_must_agree_on_their_classes(tmp_path):
    save(write_layout("roboflow", tmp_path) / "val/_classes.csv", "Pixel Value, Class\n0, background\n1, person")
    assert "differ" in refusal(tmp_path)


def test_in_ade20k_zero_is_unscored_and_ids_map_back(tmp_path):
    write_files(tmp_path, ["images/ADE_val_00000001.jpg"], ["annotations/ADE_val_00000001.png"], bands(0, 1, 59, 150))
    assert band_names(open_dataset(tmp_path), "ADE_val_00000001") == ["-", "1", "59", "150"]
    assert "the id 0" in refusal(tmp_path, labels=save(tmp_path / "names.txt", "wall\nbuilding"))
    rows = ["Idx,Ratio,Name", "1,.2,wall;side", "59,.1,screen;door", "131,.1,screen;cinema", "150,.1,flag"]
    save(tmp_path / "objectInfo150.csv", "\n".join(rows))
    dataset = open_dataset(tmp_path, ignore=["wall"])
    assert band_names(dataset, "ADE_val_00000001") == ["-", "screen, door", "flag"]
    assert (dataset.table.codes, dataset.table.background) == ({59: 0, 131: 1, 150: 2}, None)
    assert band_names(open_dataset(tmp_path, background="0"), "ADE_val_00000001")[:2] == ["background", "wall"]


def test_cityscapes_ids_become_its_19_classes_with_no_background(tmp_path):
    for part in ("train", "test"):
        masks = [f"gtFine/{part}/ulm/ulm_0_1_gtFine_{kind}.png" for kind in ("labelIds", "color", "instanceIds")]
        write_files(tmp_path, [f"leftImg8bit/{part}/ulm/ulm_0_1_leftImg8bit.png"], masks, bands(0, 7, 26, 33, 9))
    dataset = open_dataset(tmp_path)
    assert (len(dataset.table.names), dataset.table.background) == (19, None)
    assert [band_names(dataset, name) for name in dataset.samples] == [["-", "road", "car", "bicycle", "-"]]


def test_class_folders_share_one_table_across_parts(tmp_path, caplog):
    files = ["train/a", "train/b", "train/c/more", "train/.ipynb_checkpoints", "val/b", "val/c"]
    write_files(tmp_path, [f"{place}/0.png" for place in files])
    (tmp_path / "val/a").mkdir()
    dataset = open_dataset(tmp_path)
    assert (dataset.task, dataset.table.names, dataset.table.background) == ("classification", ("a", "b", "c"), None)
    assert [read_labels(dataset, name).item() for name in dataset.val] == [1, 2]
    assert "no validation image, which cannot be scored (1): a." in caplog.text


@pytest.mark.parametrize(
    "names", [("car", "train"), ("train",), ("mask", "no_mask"), ("007", "no", "猫"), ("test_tube", "training_shoe")]
)
def test_class_folders_may_have_names_that_layouts_use(names, tmp_path):
    write_files(tmp_path, [f"{name}/{number}.jpg" for name in names for number in range(2)])
    assert open_dataset(tmp_path).table.names == names


def test_an_unlabelled_test_folder_is_left_out(tmp_path, caplog):
    dataset = open_dataset(write_files(tmp_path, ["train/a/0.jpg", "train/a/1.jpg", "test/2.jpg"]))
    assert (dataset.table.names, dataset.val_is_drawn) == (("a",), True)
    assert "no class folder (1): test/2.jpg" in caplog.text


@pytest.mark.parametrize(("image", "mask"), [("Bilder/{}.jpg", "Masken/{}.png"), ("all/{}.jpg", "all/{}.png")])
def test_images_and_masks_never_pass_for_classes(image, mask, tmp_path):
    write_files(tmp_path, map(image.format, "ab"), map(mask.format, "ab"))
    assert "look like an image and its mask" in refusal(tmp_path)


def test_segmentation_flags_are_refused_for_class_folders(tmp_path):
    root = write_layout("class-folders", tmp_path / "data")
    assert "--labels is for segmentation" in refusal(root, labels=save(tmp_path / "names.txt", "a\nb"))
    assert "--background is for segmentation" in refusal(root, background="car")


def test_a_new_class_folder_makes_another_data_set(tmp_path):
    dataset = open_dataset(write_layout("class-folders", tmp_path))
    assert relocate(dataset, write_files(tmp_path, ["train/bus/0.png"])) is None
