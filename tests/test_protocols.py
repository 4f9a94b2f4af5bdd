import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import incseg
from incseg import UserError, evaluation, scenario
from incseg.history import History
from incseg.splits import load_split

VOID = 255
MASKS = {  # 1 cat, 2 dog, 3 cow
    "cat": [[0, 1], [1, VOID]],
    "cat_dog": [[0, 1], [2, 2]],
    "dog": [[0, 0], [2, 2]],
    "all": [[0, 1], [2, 3]],
    "cow": [[3, 3], [0, 0]],
    "empty": [[0, 0], [0, 0]],
}


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shade, part in enumerate(("train", "val")):
        for kind in ("images", "masks"):
            (tmp_path / "pets" / part / kind).mkdir(parents=True)
        for number, (name, mask) in enumerate(MASKS.items()):
            Image.new("RGB", (2, 2), (number, shade, 0)).save(f"pets/{part}/images/{name}.png")
            Image.fromarray(np.array(mask, np.uint8)).save(f"pets/{part}/masks/{name}.png")
    (tmp_path / "pets/class_names.txt").write_text("background\ncat\ndog\ncow\n")
    return "pets"


def stems(names):
    return {name.rpartition("/")[2].removesuffix(".png") for name in names}


def labels_seen(history):
    lesson = history.lesson
    return {stems([name]).pop(): lesson.labels(name).flatten().tolist() for name in lesson.names}


@pytest.mark.parametrize(
    ("protocol", "base", "second"),
    [
        ("sequential", {"cat": [0, 1, 1, -1]}, {"cat_dog": [0, 1, 2, 2], "dog": [0, 0, 2, 2]}),
        ("disjoint", {"cat": [0, 1, 1, -1]}, {"cat_dog": [0, 0, 2, 2], "dog": [0, 0, 2, 2]}),
        (
            "overlapped",
            {"cat": [0, 1, 1, -1], "cat_dog": [0, 1, 0, 0], "all": [0, 1, 0, 0]},
            {"cat_dog": [0, 0, 2, 2], "dog": [0, 0, 2, 2], "all": [0, 0, 2, 0]},
        ),
    ],
)
def test_images_and_labels_that_a_step_sees(pets, protocol, base, second):
    history = History((incseg.split(pets, scenario="1-1", protocol=protocol),)).with_step(0)
    assert labels_seen(history) == base
    assert labels_seen(history.with_step(0)) == second


def test_an_order_that_swaps_ids_does_not_merge_them(pets):
    history = History((incseg.split(pets, scenario="2-1", order=["dog,cat"]),)).with_step(0)
    assert history.outputs == ["background", "dog", "cat"]
    assert labels_seen(history)["cat_dog"] == [0, 2, 1, 1]


def test_classes_out_of_turn_get_the_protocols_images_and_the_rest_is_planned_anew(pets):
    history = History((incseg.split(pets, scenario="1-1"),)).with_step(0).with_step(0, ["COW"])
    assert labels_seen(history) == {"cow": [2, 2, 0, 0]}
    assert labels_seen(history.with_step(0)) == {"cat_dog": [0, 1, 3, 3], "dog": [0, 0, 3, 3], "all": [0, 1, 3, 2]}


@pytest.mark.parametrize(("protocol", "scored"), [("sequential", {"cat", "empty"}), ("disjoint", set(MASKS))])
def test_only_the_sequential_protocol_leaves_out_validation_images(pets, protocol, scored):
    history = History((incseg.split(pets, scenario="1-1", protocol=protocol),)).with_step(0)
    assert stems(evaluation.validation_sets(history)[0].names) == scored


def test_a_step_without_images_is_refused_with_the_remedy(pets, tmp_path):
    for path in tmp_path.glob("pets/train/*/cat.png"):
        path.unlink()
    with pytest.raises(UserError, match=r"No training images for cat.*--protocol overlapped"):
        incseg.split(pets, scenario="1-1")
    assert not (tmp_path / "split.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either --scenario"),
        ({"scenario": "fifteen"}, "two counts"),
        ({"scenario": "9-1"}, "has 3"),
        ({"scenario": "1-1", "step_size": 2}, "no effect"),
        ({"scenario": "1-1", "protocol": "overlap"}, "Did you mean 'overlapped'"),
        ({"base": ["caat"]}, "Did you mean 'cat'"),
        ({"base": "cat,cat"}, "twice"),
    ],
)
def test_mistakes_are_named(pets, arguments, message):
    with pytest.raises(UserError, match=message):
        incseg.split(pets, **arguments)


def test_a_split_follows_its_project_folder(pets, tmp_path, tmp_path_factory):
    incseg.split(pets, scenario="1-2", out="splits/a.json")
    moved = shutil.move(tmp_path, tmp_path_factory.mktemp("elsewhere") / "project")
    assert load_split(moved / "splits/a.json").data.root == moved / "pets"
    assert [step["classes"] for step in json.loads((moved / "splits/a.json").read_text())["steps"]] == [
        ["cat"],
        ["dog", "cow"],
    ]


def test_the_fields_class_order():
    assert scenario.shuffled_order(range(100), 1993)[:10] == [68, 56, 78, 8, 23, 84, 90, 65, 74, 76]


def images_per_step(present, classes, name, protocol):
    steps = scenario.cut_into_steps(classes, *scenario.step_sizes(name))
    futures = [[later for step in steps[number + 1 :] for later in step] for number in range(len(steps))]
    return [scenario.training_images(present, *pair, protocol) for pair in zip(steps, futures, strict=True)]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(images=st.lists(st.sets(st.sampled_from("abcdef")), max_size=20), base=st.integers(1, 6), size=st.integers(1, 3))
def test_sequential_steps_share_out_the_images_and_overlapped_ones_include_them(images, base, size):
    present = dict(enumerate(images))
    sequential, overlapped = (
        images_per_step(present, "abcdef", f"{base}-{size}", p) for p in ("sequential", "overlapped")
    )
    assert sorted(name for step in sequential for name in step) == [name for name in present if present[name]]
    assert all(set(few) <= set(many) for few, many in zip(sequential, overlapped, strict=True))


@pytest.mark.parametrize(
    ("name", "overlapped", "disjoint"),
    [
        ("19-1", [10410, 548], [10034, 548]),
        ("15-5", [9568, 2145], [8437, 2145]),
        ("15-1", [9568, 487, 299, 491, 500, 548], [8437, 378, 299, 420, 500, 548]),
        (
            "10-1",
            [6139, 528, 1177, 444, 482, 3898, 487, 299, 491, 500, 548],
            [3706, 188, 868, 227, 201, 3247, 378, 299, 420, 500, 548],
        ),
        ("5-3", [2836, 2331, 1542, 2095, 4484, 1468], [1753, 1517, 624, 1296, 3924, 1468]),
        (
            "2-2",
            [1072, 1151, 1039, 2080, 1345, 1701, 925, 4236, 790, 1048],
            [653, 936, 303, 1378, 436, 1056, 428, 3625, 719, 1048],
        ),
    ],
)
def test_image_counts_of_full_voc(real_data, name, overlapped, disjoint):
    lines = map(str.split, (real_data / "voc-index/train_aug.txt").read_text().splitlines())
    present = {image: set(classes) for image, *classes in lines}
    classes = [str(number) for number in range(1, 21)]
    for protocol, expected in (("overlapped", overlapped), ("disjoint", disjoint), ("sequential", disjoint)):
        assert list(map(len, images_per_step(present, classes, name, protocol))) == expected


@pytest.mark.parametrize(
    ("name", "sequential", "overlapped"),
    [
        ("19-1", [285, 26], [304, 26]),
        ("15-5", [225, 86], [272, 86]),
        ("15-1", [225, 15, 14, 13, 18, 26], [272, 19, 14, 19, 18, 26]),
        ("10-1", [85, 8, 10, 4, 5, 113, 15, 14, 13, 18, 26], [194, 24, 17, 20, 21, 131, 19, 14, 19, 18, 26]),
    ],
)
def test_image_counts_of_voc_632(real_data, tmp_path, name, sequential, overlapped):
    for protocol, expected in (("sequential", sequential), ("overlapped", overlapped)):
        split = incseg.split(real_data / "voc", scenario=name, protocol=protocol, out=tmp_path / protocol)
        assert [len(step.train) for step in split.steps] == expected
