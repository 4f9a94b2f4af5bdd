"""What masks store, and which classes that comes to mean."""

import logging

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sample_data import NAMES, band_names, bands, photo, refusal, save, with_palette, write_pairs

from incseg.data.scan import open_dataset

BLACK, WHITE, RED, GREEN = (0, 0, 0), (255, 255, 255), (250, 50, 83), (36, 179, 83)
LABEL_MAP = "background:0,0,0::\ncar:250,50,83::\nperson:36,179,83::"

BINARY = {
    "grey": bands(0, 255),
    "one bit": Image.fromarray(bands(0, 255)).convert("1"),
    "rgb": bands(BLACK, WHITE),
    "palette": with_palette(bands(0, 1), [*BLACK, *WHITE]),
    "16 bits": bands(0, 65535, dtype=np.uint16),
}


def large_mask(value, stray, pixels):
    mask = np.zeros((100, 100, *np.shape(value)), np.uint8)
    mask[50:] = value
    mask[0, :pixels] = stray
    return mask


@pytest.mark.parametrize("kind", BINARY)
def test_white_on_black_is_one_unnamed_class(kind, tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [BINARY[kind]]))
    assert not dataset.table.named
    assert len(dataset.table.names) == 2
    assert band_names(dataset) == ["background", *dataset.table.foreground]


@pytest.mark.parametrize("kind", BINARY)
@pytest.mark.parametrize("classes", ["scratch", "background\nscratch"])
def test_white_on_black_takes_the_one_listed_name(kind, classes, tmp_path):
    assert band_names(open_dataset(write_pairs(tmp_path, [BINARY[kind]], classes))) == ["background", "scratch"]


def test_white_is_decided_over_all_masks(tmp_path):
    binary = open_dataset(write_pairs(tmp_path / "a", [bands(255), bands(0), bands(0, 255)]))
    assert band_names(binary) == ["255"]
    with_ids = open_dataset(write_pairs(tmp_path / "b", [bands(0, 255), bands(0, 1, 255)]))
    assert band_names(with_ids) == ["background", "-"]


def test_a_mix_of_0_1_and_0_255_masks_is_not_guessed(tmp_path):
    root = write_pairs(tmp_path, [bands(0, 1), bands(0, 255)])
    assert "255 is the only foreground of masks/1.png" in refusal(root)
    assert band_names(open_dataset(root, ignore=["255"]), "1") == ["background", "-"]
    merged = open_dataset(root, labels=save(tmp_path / "names.txt", "0, background\n1, crack\n255, crack"))
    assert band_names(merged, "0") == band_names(merged, "1") == ["background", "crack"]


def test_white_among_spread_grey_levels_is_a_class(tmp_path):
    assert band_names(open_dataset(write_pairs(tmp_path, [bands(0, 128, 255)]))) == ["background", "128", "255"]


def test_palette_masks_are_read_by_index_and_keep_their_colours(tmp_path):
    dataset = open_dataset(write_pairs(tmp_path / "voc", [with_palette(bands(0, 1, 15, 255))]))
    assert band_names(dataset) == ["background", "1", "15", "-"]
    own = open_dataset(write_pairs(tmp_path / "own", [with_palette(bands(0, 1, 2), [*BLACK, *RED, *GREEN])], NAMES))
    assert own.table.colours == (BLACK, RED, GREEN)


def test_masks_with_a_palette_each_are_read_by_colour(tmp_path):
    masks = [with_palette(bands(0, 1), [*BLACK, *RED]), with_palette(bands(1, 0), [*GREEN, *BLACK])]
    unnamed = open_dataset(write_pairs(tmp_path, masks))
    assert [band_names(unnamed, name) for name in "01"] == [["background", "#fa3253"], ["background", "#24b353"]]
    named = open_dataset(write_pairs(tmp_path, masks, LABEL_MAP))
    assert [band_names(named, name) for name in "01"] == [["background", "car"], ["background", "person"]]


def test_a_palette_that_starts_with_white_does_not_invert_the_mask(tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [with_palette(bands(1, 0), [*WHITE, *BLACK])]))
    assert band_names(dataset) == ["background", "255"]


@pytest.mark.parametrize("others", [[], [bands(0, 1)], [with_palette(bands(0, 1), [*BLACK, 1, 1, 1])]])
def test_grey_ids_survive_being_optimised_into_a_palette(others, tmp_path):
    masks = [with_palette(bands(0, 1), [*BLACK, 2, 2, 2]), *others]
    assert band_names(open_dataset(write_pairs(tmp_path, masks, NAMES))) == ["background", "person"]


def test_colours_are_matched_exactly_and_a_stray_one_is_reported(tmp_path, caplog):
    dataset = open_dataset(
        write_pairs(tmp_path, [bands(BLACK, RED, GREEN), large_mask(RED, (250, 50, 84), 1)], LABEL_MAP)
    )
    assert band_names(dataset) == list(NAMES)
    assert band_names(dataset, "1") == ["-", "background"]
    assert "colour 250,50,84 in masks/1.png (1 px)" in caplog.text


def test_a_label_map_also_names_index_masks_by_line(tmp_path):
    assert band_names(open_dataset(write_pairs(tmp_path, [bands(0, 1, 2)], LABEL_MAP))) == list(NAMES)


def test_palette_masks_converted_to_rgb_keep_their_meaning(tmp_path):
    mask = with_palette(bands(0, 1, 2, 255)).convert("RGB")
    assert band_names(open_dataset(write_pairs(tmp_path, [mask], NAMES))) == [*NAMES, "-"]


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P", "I;16"])
def test_extra_channels_do_not_change_ids(mode, tmp_path):
    masks = [Image.fromarray(bands(0, 1, 2)).convert(mode), bands(2, 0)]
    dataset = open_dataset(write_pairs(tmp_path, masks, NAMES))
    assert (band_names(dataset), band_names(dataset, "1")) == (list(NAMES), ["person", "background"])


def test_fully_transparent_pixels_are_zero(tmp_path):
    mask = bands((*WHITE, 0), (*RED, 255), (*GREEN, 128))
    assert band_names(open_dataset(write_pairs(tmp_path, [mask], LABEL_MAP))) == list(NAMES)


def test_ids_above_255_stay_exact(tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [bands(0, 1, 44, 255, 300, dtype=np.uint16)]))
    assert band_names(dataset) == ["background", "1", "44", "255", "300"]


def test_float_masks_must_hold_whole_numbers(tmp_path):
    save(tmp_path / "images/0.png", photo(0))
    save(tmp_path / "masks/0.tif", bands(0, 2, -1, dtype=np.float32))
    assert band_names(open_dataset(tmp_path)) == ["background", "2", "-"]
    save(tmp_path / "masks/0.tif", bands(0, 0.5, dtype=np.float32))
    assert "masks/0.tif has fractions" in refusal(tmp_path)


def disc(value=255):
    mask = Image.new("L", (96, 96))
    ImageDraw.Draw(mask).ellipse((20, 20, 76, 76), fill=value)
    return mask


@pytest.mark.parametrize("file", ["masks/0.jpg", "masks/0.png"])
def test_jpeg_masks_are_refused_whatever_their_suffix(file, tmp_path):
    save(tmp_path / "images/0.png", photo(0, (96, 96)))
    save(tmp_path / file, disc(), format="JPEG")
    assert f"{file} is a JPEG, which is lossy" in refusal(tmp_path)


@pytest.mark.parametrize("classes", [None, "disc"])
@pytest.mark.parametrize("damage", ["enlarged", "halved", "once a JPEG"])
def test_blurred_masks_do_not_become_dozens_of_classes(damage, classes, tmp_path):
    mask = {
        "enlarged": disc().resize((250, 250), Image.Resampling.BILINEAR),
        "halved": disc().reduce(2),
        "once a JPEG": Image.open(save(tmp_path / "disc.jpg", disc())).copy(),
    }[damage]
    message = refusal(write_pairs(tmp_path / "data", [mask], classes))
    assert "masks/0.png" in message
    assert "smoothly resized" in message


def test_blurring_into_other_listed_ids_is_reported(tmp_path, caplog):
    mask = disc(15).resize((150, 150), Image.Resampling.BILINEAR)
    open_dataset(write_pairs(tmp_path, [mask], ["background", *"abcdefghijklmnop"]))
    assert "smoothly resized" in caplog.text


def test_strays_are_forgiven_only_under_a_thousandth_of_the_foreground(tmp_path, caplog):
    assert band_names(open_dataset(write_pairs(tmp_path, [large_mask(1, 9, 4)], NAMES))) == ["-", "background"]
    assert "value 9 in masks/0.png (4 px)" in caplog.text
    message = refusal(write_pairs(tmp_path, [large_mask(1, 9, 5)], NAMES))
    assert all(part in message for part in ("value 9", "masks/0.png (5 px)", "--labels", "--ignore 9"))
    assert band_names(open_dataset(tmp_path, ignore=["9"])) == ["-", "background"]


def test_a_masks_only_foreground_is_never_a_stray(tmp_path):
    root = write_pairs(tmp_path, [large_mask(1, 0, 0), large_mask(0, 9, 1)], NAMES)
    assert "only foreground of masks/1.png" in refusal(root)


def test_an_id_just_past_the_list_suggests_that_it_starts_at_one(tmp_path):
    message = refusal(write_pairs(tmp_path, [large_mask(6, 7, 1)], list("abcdefg")))
    assert "value 7, found in masks/0.png (1 px)" in message
    assert "start at id 1" in message


def test_masks_with_nothing_in_them_are_refused(tmp_path):
    assert "anything but background" in refusal(write_pairs(tmp_path, [bands(0), bands(0)]))


def test_background_is_found_by_name_on_any_line(tmp_path):
    label_map = "Cat:250,50,83::\nBackground:255,255,255::\nDog:0,0,0::"
    dataset = open_dataset(write_pairs(tmp_path, [bands(BLACK, WHITE, RED)], label_map))
    assert (dataset.table.names, dataset.table.background) == (("Cat", "Background", "Dog"), "Background")
    assert band_names(dataset) == ["Dog", "Background", "Cat"]


def test_two_backgrounds_are_neither_merged_nor_guessed(tmp_path, caplog):
    root = write_pairs(tmp_path, [bands(BLACK, RED)], "Background:250,50,83::\nbackground:0,0,0::")
    assert "--background" in refusal(root)
    dataset = open_dataset(root, background="background")
    assert (band_names(dataset), dataset.table.background) == (["background", "Background"], "background")
    assert "Background / background" in caplog.text


@pytest.mark.parametrize(
    ("classes", "options", "expected", "background"),
    [
        (None, {"background": "none"}, ["0", "1", "2"], None),
        (None, {"background": "2"}, ["0", "1", "background"], "background"),
        (None, {"ignore": ["0"]}, ["-", "1", "2"], None),
        (None, {"ignore": ["background"]}, ["-", "1", "2"], None),
        (["sky", "car", "Void"], {}, ["sky", "car", "-"], None),
        (["sky", "car", "Void"], {"background": "void"}, ["sky", "car", "Void"], "Void"),
        (["sky", "car", "bus"], {"background": "SKY"}, ["sky", "car", "bus"], "sky"),
        (["sky", "car", "bus"], {"ignore": ["sky, 2"]}, ["-", "car", "-"], None),
        (["1 car", "2 bus"], {"background": "0"}, ["background", "car", "bus"], "background"),
        (["background", "2", "1"], {"ignore": ["1"]}, ["background", "2", "-"], "background"),  # a name beats an id
        (["background", "car, auto", "car"], {"ignore": ["car, auto"]}, ["background", "-", "car"], "background"),
    ],
)
def test_background_and_ignore(classes, options, expected, background, tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [bands(0, 1, 2)], classes), **options)
    assert (band_names(dataset), dataset.table.background) == (expected, background)
    assert len(set(dataset.table.colours)) == len(dataset.table.names)


@pytest.mark.parametrize("typed", ["36,179,83", "36, 179, 83", "#24B353", "person", "2"])
def test_a_colour_is_ignored_by_value_name_or_line(typed, tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [bands(BLACK, RED, GREEN)], LABEL_MAP), ignore=[typed])
    assert band_names(dataset) == ["background", "car", "-"]


def test_contradictory_flags_are_refused(tmp_path):
    root = write_pairs(tmp_path, [bands(0, 1, 2)], NAMES)
    assert "both --background and --ignore" in refusal(root, background="car", ignore=["1"])
    assert "one class" in refusal(root, background="car,person")


def test_the_summary_gives_images_and_pixels_per_class(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    open_dataset(write_pairs(tmp_path, [bands(0, 0, 0, 1)] * 5, NAMES))
    assert "4 training and 1 validation images (held out" in caplog.text
    assert "background (4+1, 75%), car (4+1, 25%)" in caplog.text
    assert "Classes with no image (1): person" in caplog.text
