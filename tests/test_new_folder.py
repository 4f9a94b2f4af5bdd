"""A trained model, and a folder in which one new thing is labelled."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint
from incseg.data.scenes import write_scenes


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    write_scenes(root / "old", ["sun", "tree"], train=60, val=20, side=32)
    write_scenes(root / "new", ["pond"], unlabelled=["sun", "tree"] * 5, train=40, val=16, side=32, seed=1)
    incseg.train_base(data=root / "old", model="tiny", iterations=150, out=root / "m0.pt")
    return root


@pytest.fixture(autouse=True)
def here(prepared, tmp_path, monkeypatch, caplog):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "incseg")


def rewrite_masks(folder, values):
    for path in Path(folder, "SegmentationClass").iterdir():
        Image.fromarray(np.array(values, np.uint8)[np.array(Image.open(path))]).save(path)


def test_classes_join_by_name_although_their_ids_clash(caplog):
    write_scenes(Path("later"), ["pond", "sun"], train=30, val=10, side=32, seed=2)
    Path("later/class_names.txt").write_text("_background_\npond\nSUN\n")
    metrics = incseg.increment("m0.pt", data="later").metrics
    assert metrics["classes"] == ["background", "sun", "tree", "pond"]
    assert min(metrics["iou"].values()) > 80
    assert "is a new folder" in caplog.text
    assert len(set(load_checkpoint(Path("m1.pt")).history.colours)) == 4


@pytest.mark.parametrize("options", [{}, {"loss": "out-kd"}, {"loss": "feat-kd"}, {"method": "lwf"}])
def test_old_classes_in_the_new_folders_background_are_not_unlearned(options):
    before = incseg.evaluate("m0.pt")["miou"]
    assert incseg.increment("m0.pt", data="new", **options).metrics["miou_old"] > before - 8


def test_plain_fine_tuning_is_not_helped():
    assert incseg.increment("m0.pt", data="new", loss="none").metrics["miou_old"] < 45


def test_without_the_old_data_old_classes_are_null_and_agreement_is_given():
    shutil.move("old", "archive")
    metrics = incseg.increment("m0.pt", data="new").metrics
    assert [metrics[key] for key in ("miou", "miou_old", "forgetting")] == [None] * 3
    assert metrics["iou"]["sun"] is None
    assert metrics["miou_new"] > 80
    assert 90 < metrics["phases"][-1]["agreement"] < 100
    assert incseg.evaluate("m1.pt")["phases"] == metrics["phases"]
    assert incseg.evaluate("m1.pt", data="archive")["miou_old"] > 80
    assert Path("m1.archive.json").exists()


def test_unnamed_ids_never_join():
    Path("new/class_names.txt").unlink()
    rewrite_masks("new", [0, 255])
    with pytest.raises(UserError, match="--labels"):
        incseg.increment("m0.pt", data="new")
    with pytest.raises(UserError, match="one name for each id"):
        incseg.increment("m0.pt", data="new", classes=["pond,lake"])
    assert incseg.increment("m0.pt", data="new", classes=["lake"]).metrics["iou"]["lake"] > 80


def test_a_model_without_a_background_takes_a_folder_too():
    Path("old/class_names.txt").write_text("ground\nsun\ntree\n")
    incseg.train_base(data="old", background="none", model="tiny", iterations=150, force=True)
    metrics = incseg.increment("m0.pt", data="new").metrics
    assert metrics["classes"] == ["ground", "sun", "tree", "pond"]
    assert min(metrics["iou"].values()) > 80


def test_classes_of_a_folder_can_be_added_one_at_a_time():
    write_scenes(Path("two"), ["pond", "flower"], train=30, val=10, side=32, seed=3)
    incseg.increment("m0.pt", data="two", classes="flower", iterations=100)
    metrics = incseg.increment("m1.pt", iterations=100).metrics
    assert metrics["classes"][-2:] == ["flower", "pond"]
    assert metrics["miou_new"] > 80
    with pytest.raises(UserError, match="--data FOLDER"):
        incseg.increment("m2.pt")


def test_a_folder_with_nothing_new_is_refused():
    write_scenes(Path("same"), ["tree"], train=4, val=2, side=32, seed=4)
    with pytest.raises(UserError, match="already has every class"):
        incseg.increment("m0.pt", data="same")


def test_moved_data_continues_its_split(caplog):
    incseg.split("old", scenario="1-1")
    incseg.train_base(split="split.json", model="tiny", iterations=5, force=True)
    shutil.move("old", "moved")
    with pytest.raises(UserError, match="point --data at its new place"):
        incseg.increment("m0.pt")
    assert incseg.increment("m0.pt", data="moved", iterations=5).metrics["settings"]["protocol"] == "sequential"
    assert "its split continues" in caplog.text


def test_evaluating_on_a_folder_leaves_out_what_was_trained_on():
    write_scenes(Path("mixed"), ["sun", "tree"], train=70, val=0, side=32)  # the first 60 are those of "old"
    shutil.rmtree("mixed/ImageSets")
    assert np.sum(incseg.evaluate("m0.pt", data="mixed")["confusion"]) == 10 * 32 * 32


def test_a_damaged_validation_image_does_not_cost_the_training():
    Path("old/JPEGImages/val0003.jpg").write_bytes(b"")
    with pytest.raises(UserError, match=r"m1\.pt is saved.*val0003\.jpg"):
        incseg.increment("m0.pt", data="new", iterations=5)
    assert load_checkpoint(Path("m1.pt")).history.classes[-1] == "pond"


def test_class_folders(shape_data, shared_base):
    # A blue shape: the frozen encoder knows three hues, and tells magenta from red only with some seeds.
    for name in ("pond", "sun"):
        shutil.copytree(shape_data["classification"] / "train" / name, f"more/{name.title()}")
    metrics = incseg.increment(shared_base("classification", "feature-replay"), data="more", out="m1.pt").metrics
    assert metrics["classes"] == ["sun", "tree", "house", "pond"]
    assert metrics["accuracy"] > 80
    with pytest.raises(UserError, match="is classification data"):
        incseg.increment("m0.pt", data="more", out="other.pt")


def test_a_copy_of_a_training_image_is_not_scored(shape_data):
    shutil.copytree(shape_data["classification"], "leaky")
    shutil.copy("leaky/train/sun/0.png", "leaky/val/sun/copy.png")
    trained = incseg.train_base(data="leaky", model="tiny", iterations=2, out="leaky.pt")
    assert sum(map(sum, trained.metrics["confusion"])) == len(list(Path("leaky/val").rglob("*.png"))) - 1
