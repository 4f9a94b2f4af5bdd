"""Files that earlier versions wrote, from generated scenes. Never write these again: a new format adds a folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import incseg
from incseg import checkpoint, metric_file, splits

STORED = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(STORED.glob("*/*")), ids=lambda path: f"{path.parent.name}-{path.name}")
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "project"))
    return metric_file.load_metrics(Path("m1.json"))


def test_todays_formats_are_among_them():
    assert (STORED / f"format-{max(checkpoint.FORMAT, splits.FORMAT, metric_file.FORMAT)}").is_dir()


def test_a_checkpoint_predicts_what_it_did(stored):
    again = incseg.evaluate("m1.pt", out="again.json", precision="fp32", device="cpu")
    assert again["classes"] == stored["classes"]
    changed = np.abs(np.subtract(again["confusion"], stored["confusion"])).sum()
    assert changed <= np.sum(stored["confusion"]) / 500  # near ties may fall otherwise on another processor


def test_a_checkpoint_continues_with_its_method_and_its_scores(stored):
    metrics = incseg.increment("m1.pt", iterations=2).metrics
    assert metrics["classes"][:-1] == stored["classes"]
    assert metrics["phases"][:-1] == stored["phases"]
    assert metrics["settings"]["method"] == stored["settings"]["method"]


def test_a_split_trains_the_base_that_it_did(stored):
    metrics = incseg.train_base(split="split.json", model="tiny", iterations=2).metrics
    assert metrics["phases"][0]["classes"] == stored["phases"][0]["classes"]
