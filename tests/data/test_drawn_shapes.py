"""LabelMe and COCO: shapes painted into masks."""

import base64

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from sample_data import HEIGHT, WIDTH, band_names, box, coco_file, labelme_file, named_labels, photo, refusal, save

from incseg.data.reading import read_labels
from incseg.data.scan import open_dataset

LEFT = [[0, 0], [WIDTH / 2 - 1, HEIGHT]]
MIDDLE = [[WIDTH / 4, 0], [3 * WIDTH / 4 - 1, HEIGHT]]


def write_labelme(root, shapes, **fields):
    save(root / "0.jpg", photo(0))
    save(root / "0.json", labelme_file(shapes, **fields))
    return root


def write_coco(root, categories, shapes, images=("0.jpg",)):
    for image in images:
        save(root / image, photo(image))
    save(root / "_annotations.coco.json", coco_file(images, categories, shapes))
    return root


def band(left, right):
    return [box(left, 0, right, HEIGHT)]


@pytest.mark.parametrize(
    ("kind", "points", "inside", "outside"),
    [
        ("polygon", [[2, 2], [20, 2], [2, 20]], (5, 5), (19, 19)),
        (None, [[2, 2], [20, 2], [2, 20]], (5, 5), (19, 19)),
        ("rectangle", [[20, 2], [4, 10]], (20, 10), (21, 10)),
        ("oriented_rectangle", [[10, 2], [18, 10], [10, 18], [2, 10]], (10, 10), (3, 3)),
        ("circle", [[12, 12], [15, 16]], (17, 12), (17, 17)),
        ("line", [[0, 12], [31, 12]], (8, 16), (8, 19)),
        ("linestrip", [[4, 4], [25, 4], [25, 22]], (25, 20), (8, 20)),
        ("point", [[12, 12]], (17, 12), (18, 12)),
        ("points", [[5, 5], [25, 18]], (25, 18), (15, 12)),
    ],
)
def test_every_kind_of_labelme_shape_is_drawn(kind, points, inside, outside, tmp_path):
    labels = named_labels(open_dataset(write_labelme(tmp_path, [("cat", kind, points)])), "0")
    assert (labels.T[inside], labels.T[outside]) == ("cat", "background")


def test_a_labelme_mask_is_placed_at_its_box(tmp_path):
    patch = base64.b64encode(save(tmp_path / "patch.png", np.eye(3, dtype=np.uint8)).read_bytes()).decode()
    dataset = open_dataset(write_labelme(tmp_path / "data", [("cat", "mask", [[4.2, 6], [6.2, 8]], patch)]))
    assert np.argwhere(read_labels(dataset, "0")).tolist() == [[6, 4], [7, 5], [8, 6]]


def test_later_labelme_shapes_cover_earlier_ones(tmp_path):
    shapes = [("cat", "rectangle", MIDDLE), ("dog", "rectangle", LEFT), ("__ignore__", "rectangle", [[0, 0], [2, 2]])]
    assert band_names(open_dataset(write_labelme(tmp_path, shapes))) == ["-", "dog", "cat", "background"]


def test_uncovered_pixels_follow_the_background_flag(tmp_path):
    write_labelme(tmp_path, [("sky", "rectangle", LEFT), ("cat", "rectangle", MIDDLE)])
    assert band_names(open_dataset(tmp_path, background="none")) == ["sky", "cat", "-"]
    dataset = open_dataset(tmp_path, background="sky")
    assert (band_names(dataset), dataset.table.names) == (["sky", "cat", "sky"], ("cat", "sky"))


def test_labels_that_differ_by_case_are_reported_and_joined_only_by_a_list(tmp_path, caplog):
    write_labelme(tmp_path, [("Cat", "rectangle", LEFT), (" cat ", "rectangle", MIDDLE)])
    assert band_names(open_dataset(tmp_path)) == ["Cat", "cat", "background"]
    assert "Cat / cat" in caplog.text
    save(tmp_path / "labels.txt", "__ignore__\n_background_\ndog\nCAT")
    dataset = open_dataset(tmp_path)
    assert (dataset.table.names, band_names(dataset)) == (("_background_", "dog", "CAT"), ["CAT", "_background_"])


def test_a_label_that_the_list_lacks_is_refused_unless_ignored(tmp_path):
    save(
        write_labelme(tmp_path, [("persn", "rectangle", LEFT), ("person", "rectangle", MIDDLE)]) / "labels.txt",
        "person",
    )
    assert "0.json has the label 'persn', which the class list lacks. Did you mean 'person'?" in refusal(tmp_path)
    assert band_names(open_dataset(tmp_path, ignore=["persn"])) == ["-", "person", "background"]


@pytest.mark.parametrize("stated", ["..\\photos\\猫.jpg", "猫.jpg", "C:\\Users\\kim\\猫.jpg"])
def test_labelme_finds_an_image_in_another_folder(stated, tmp_path):
    save(tmp_path / "photos/猫.jpg", photo(0))
    save(tmp_path / "json/a.json", labelme_file([("猫", "rectangle", LEFT)], imagePath=stated))
    assert band_names(open_dataset(tmp_path), "photos/猫") == ["猫", "background"]


def test_annotations_cannot_name_images_outside_the_folder(tmp_path, caplog):
    secret = save(tmp_path / "secret.jpg", photo(0))
    for stated in ("../secret.jpg", str(secret)):
        save(tmp_path / "labelme/a.json", labelme_file([("cat", "rectangle", LEFT)], imagePath=stated))
        save(tmp_path / "coco/a.json", coco_file([stated], {1: "cat"}, [(0, 1, band(0, 8))]))
        assert "No image has labels" in refusal(tmp_path / "labelme")
        assert "No image has labels" in refusal(tmp_path / "coco")


def test_unfinished_labelme_shapes_are_skipped_and_counted(tmp_path, caplog):
    shapes = [("cat", "polygon", LEFT), ("cat", "circle", []), ("dog", "rectangle", LEFT)]
    assert band_names(open_dataset(write_labelme(tmp_path, shapes))) == ["dog", "background"]
    assert "too few points (2): 0.json" in caplog.text


@pytest.mark.parametrize(
    ("shape", "fields", "cause"),
    [
        (("cat", "cuboid", LEFT), {}, "malformed at shapes.0.shape_type"),
        (("cat", "rectangle", [[0, 0], [float("nan"), 1]]), {}, "finite number"),
        (("", "rectangle", LEFT), {}, "shapes.0.label"),
        (("cat", "circle", [[0, 0], [1e12, 0]]), {}, "far outside"),
        (("cat", "rectangle", LEFT), {"imageHeight": 10**6, "imageWidth": 10**6}, "megapixels"),
        (("cat", "rectangle", LEFT), {"imageHeight": 48, "imageWidth": 64}, "is 64×48, but 0.jpg is 32×24"),
    ],
)
def test_a_bad_labelme_file_is_named_with_the_cause(shape, fields, cause, tmp_path):
    message = refusal(write_labelme(tmp_path, [shape], **fields))
    assert "0.json" in message
    assert cause in message


@pytest.mark.parametrize("write", ["labelme", "coco"])
def test_json_may_have_a_byte_order_mark_but_not_be_cut(write, tmp_path):
    if write == "labelme":
        write_labelme(tmp_path, [("007", "rectangle", LEFT)])
    else:
        write_coco(tmp_path, {1: "007"}, [(0, 1, band(0, 16))])
    [path] = tmp_path.glob("*.json")
    save(path, "\ufeff" + path.read_text().replace(", ", ",\r\n"))
    assert band_names(open_dataset(tmp_path)) == ["007", "background"]
    save(path, path.read_bytes()[:-5])
    assert f"{path.name} is not valid JSON" in refusal(tmp_path)


def test_coco_drops_only_the_unannotated_parent_and_skips_degenerate_shapes(tmp_path, caplog):
    shapes = [(0, 3, [*band(0, 8), [1, 1, 5, 5]]), (0, 90, band(8, 16)), (0, 7, []), (0, 7, [[1, 1, 5, 5]])]
    content = coco_file(["0.jpg", "1.jpg"], {0: "pets", 3: "cat", 5: "fish", 7: "bird", 90: "dog"}, shapes)
    for category in content["categories"][1:]:
        category["supercategory"] = "pets"
    save(write_coco(tmp_path, {}, [], ["0.jpg", "1.jpg"]) / "_annotations.coco.json", content)
    dataset = open_dataset(tmp_path)
    assert dataset.table.names == ("background", "cat", "fish", "bird", "dog")
    assert (band_names(dataset), band_names(dataset, "1")) == (["cat", "dog", "background"], ["background"])
    assert "too few points (3)" in caplog.text
    assert band_names(open_dataset(tmp_path, ignore=["90"])) == ["cat", "-", "background"]


def test_a_real_coco_class_may_have_the_id_zero(tmp_path):
    dataset = open_dataset(write_coco(tmp_path, {0: "cat", 1: "dog"}, [(0, 0, band(0, 8)), (0, 1, band(8, 16))]))
    assert band_names(dataset) == ["cat", "dog", "background"]
    assert dataset.table.colours[0] == (0, 0, 0)
    assert len(set(dataset.table.colours)) == 3


def test_small_coco_objects_cover_large_ones(tmp_path):
    dataset = open_dataset(write_coco(tmp_path, {1: "cup", 2: "table"}, [(0, 1, band(8, 12)), (0, 2, band(0, 32))]))
    assert band_names(dataset) == ["table", "cup", "table"]


@pytest.mark.parametrize("compressed", [False, True])
def test_coco_runs_go_down_columns(compressed, tmp_path):
    runs = {"size": [HEIGHT, WIDTH], "counts": [HEIGHT + 2, 3, HEIGHT * (WIDTH - 1) - 5]}
    if compressed:
        runs["counts"] = coco_masks.frPyObjects(runs, HEIGHT, WIDTH)["counts"].decode()
    dataset = open_dataset(write_coco(tmp_path, {1: "cat"}, [(0, 1, runs)]))
    assert np.argwhere(read_labels(dataset, "0")).tolist() == [[2, 1], [3, 1], [4, 1]]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ((0, 1, {"size": [HEIGHT, WIDTH], "counts": [5, 5]}), "does not fit"),
        ((0, 1, {"size": [HEIGHT, WIDTH], "counts": "55"}), "does not fit"),
        ((0, 1, {"size": [HEIGHT, WIDTH], "counts": "5ooo7"}), "does not fit"),
        ((0, 1, {"size": [WIDTH, HEIGHT], "counts": [0, HEIGHT * WIDTH]}), "does not fit"),
        ((0, 1, [[0, 0, 1e9, 0, 5, 5]]), "far outside"),
        ((0, 1, "polygon"), "malformed"),
        ((0, 1, None), "Boxes cannot teach segmentation"),
        ((0, 2, band(0, 8)), "does not list"),
    ],
)
def test_a_bad_coco_file_is_named_with_the_cause(annotation, cause, tmp_path):
    message = refusal(write_coco(tmp_path, {1: "cat"}, [annotation]))
    assert "_annotations.coco.json" in message
    assert cause in message


def test_coco_parts_are_joined_by_name_and_keep_their_own_images(tmp_path):
    write_coco(tmp_path / "train", {1: "cat", 2: "dog"}, [(0, 1, band(0, 8))])
    write_coco(tmp_path / "valid", {1: "dog"}, [(0, 1, band(0, 8))])
    dataset = open_dataset(tmp_path)
    assert [band_names(dataset, name)[0] for name in ("train/0", "valid/0")] == ["cat", "dog"]
    assert dataset.val == ("valid/0",)


@pytest.mark.parametrize("stated", ["a.jpg", "images\\a.jpg", "/data/upload/3/a.jpg"])
def test_coco_from_labelling_tools(stated, tmp_path):
    save(tmp_path / "images/default/a.jpg", photo(0))
    content = coco_file([stated], {1: "cat"}, [("../#a", 1, band(0, 8))])
    content["images"][0]["id"] = "../#a"
    save(tmp_path / "annotations/instances_default.json", content)
    save(tmp_path / "annotations/captions_default.json", {"images": [], "annotations": [{"caption": "A cat."}]})
    assert band_names(open_dataset(tmp_path), "images/default/a") == ["cat", "background"]


def test_editing_one_images_coco_annotations_leaves_the_others_readable(tmp_path):
    images = ("0.jpg", "1.jpg")
    dataset = open_dataset(write_coco(tmp_path, {1: "cat"}, [(0, 1, band(0, 8)), (1, 1, band(0, 8))], images))
    write_coco(tmp_path, {1: "cat"}, [(0, 1, band(0, 8))], images)
    assert band_names(dataset) == ["cat", "background"]
