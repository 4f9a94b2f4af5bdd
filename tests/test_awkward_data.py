"""Data that is small, uneven or oddly sized still trains and is scored."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import incseg
from incseg.checkpoint import load_checkpoint

SIZES = [(37, 53), (300, 200), (8, 8)]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", ["tiny", "deeplabv2-resnet18", "dinov2-small"])
def test_mixed_odd_and_tiny_sizes_train_and_every_pixel_is_scored(model, shallow_transformer):
    rng = np.random.default_rng(0)
    for part in ("train", "val"):
        for number, size in enumerate(SIZES):
            for kind, values in (("images", rng.integers(256, size=(*size, 3))), ("masks", rng.integers(3, size=size))):
                Path("data", part, kind).mkdir(parents=True, exist_ok=True)
                Image.fromarray(values.astype(np.uint8)).save(f"data/{part}/{kind}/{number}.png")
    options = {"size": 56} if model.startswith("dinov2") else {"crop": 64}
    metrics = incseg.train_base(data="data", model=model, weights="none", iterations=2, **options).metrics
    assert np.sum(metrics["confusion"]) == sum(height * width for height, width in SIZES)


def test_the_score_does_not_depend_on_how_images_are_batched(shared_base, monkeypatch):
    together = incseg.evaluate(shared_base(), out="a.json", precision="fp32")
    monkeypatch.setattr("incseg.runtime.Runtime.batch_pixels", 1)
    assert incseg.evaluate(shared_base(), out="b.json", precision="fp32")["confusion"] == together["confusion"]


def test_a_class_with_three_images_keeps_them_once(shape_data, caplog):
    for name, count in (("sun", 24), ("tree", 3)):
        Path("data/train", name).mkdir(parents=True)
        for number in range(count):
            shutil.copy(shape_data["classification"] / f"train/{name}/{number}.png", f"data/train/{name}")
        shutil.copytree(shape_data["classification"] / "val" / name, f"data/val/{name}")
    caplog.set_level("INFO", "incseg")
    incseg.train_base(data="data", model="tiny", method="icarl", iterations=2)
    incseg.train_base(start_from="m0.pt", method="icarl", out="again.pt")
    assert "Keeping every image of tree" in caplog.text
    assert load_checkpoint(Path("again.pt")).state["exemplar_classes"].bincount().tolist() == [20, 3]
