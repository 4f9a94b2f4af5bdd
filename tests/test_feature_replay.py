import os
import shutil

import pytest
import torch
from conftest import SHAPES
from support import assert_same_tensors

import incseg
from incseg import UserError
from incseg.cache import EmbeddingCache
from incseg.checkpoint import load_checkpoint
from incseg.data.scenes import write_scenes
from incseg.methods import mixture
from incseg.predictor import Predictor
from incseg.splits import load_split
from incseg.training.patches import Points


@pytest.fixture
def base(project, monkeypatch):
    monkeypatch.setenv("INCSEG_CACHE", str(project / "cache"))
    return incseg.train_base(split="split.json", model="tiny", iterations=60, no_eval=True).checkpoint


def test_a_step_needs_neither_the_cache_nor_any_image_but_its_own(base, project):
    with_everything = incseg.increment(base, out="a.pt", iterations=30, no_eval=True).checkpoint
    split = load_split(project / "split.json")
    unused = set(split.data.samples) - set(split.steps[1].train)
    for name in unused:
        (split.data.root / split.data.samples[name].image).unlink()
        (split.data.root / split.data.samples[name].label).unlink()
    shutil.rmtree("cache")
    assert len(unused) > 80
    assert_same_tensors(with_everything, incseg.increment(base, out="b.pt", iterations=30, no_eval=True).checkpoint)


def test_each_image_is_encoded_once_and_damaged_entries_again(base, project, monkeypatch):
    first = incseg.increment(base, out="a.pt", iterations=5)
    encoded, embed = [], Predictor.embed
    monkeypatch.setattr(Predictor, "embed", lambda self, images: encoded.append(len(images)) or embed(self, images))
    assert incseg.evaluate("a.pt")["confusion"] == first.metrics["confusion"]
    assert not encoded

    for number, path in enumerate(project.glob("cache/embeddings/*/*")):
        content = path.read_bytes()
        path.write_bytes([b"", content[:40], content[:-2] + b"\x55\x55"][number % 3])
    assert incseg.evaluate("a.pt")["confusion"] == first.metrics["confusion"]
    incseg.evaluate("a.pt")
    assert sum(encoded) == 30


def test_the_cache_keeps_what_was_used_last_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setenv("INCSEG_CACHE", str(tmp_path))
    monkeypatch.setenv("INCSEG_CACHE_GB", "7e-6")
    cache, entry = EmbeddingCache("encoder"), torch.ones(10, 10, 10).half()
    for name in "abc":
        cache.put(name, entry)
    for age, path in enumerate(sorted(tmp_path.rglob("*.f16"))):
        os.utime(path, (age, age))
    assert torch.equal(cache.get("a"), entry)
    cache.put("d", entry)
    assert [name for name in "abcd" if cache.get(name) is not None] == ["a", "c", "d"]
    assert EmbeddingCache("another encoder").get("a") is None


def test_stored_state_is_capped_and_holds_no_image(base):
    incseg.increment(base, iterations=5, class_kilobytes=8, no_eval=True)
    incseg.increment("m1.pt", iterations=5, no_eval=True)
    assert sum(tensor.nbytes for tensor in load_checkpoint(base).state.values()) > 100_000
    state = load_checkpoint(base.with_name("m2.pt")).state
    assert sum(tensor.nbytes for tensor in state.values()) <= 8000 * (8 + 5)
    assert max(tensor.ndim for tensor in state.values()) == 2


@pytest.mark.parametrize("sizes", [(500, 40, 3), (30, 2, 1), (9, 1, 1)])
def test_no_centre_is_a_single_patch(sizes):
    torch.manual_seed(0)
    classes = torch.arange(3).repeat_interleave(torch.tensor(sizes))
    features = (torch.randn(len(classes), 16) * torch.rand(len(classes), 1).mul(3).exp()).half()  # with outliers
    patches = Points(features, torch.eye(3)[classes], torch.ones(len(classes)), torch.zeros(len(classes)))
    centres = mixture.compress(patches, features.float(), torch.full((3,), 50))
    assert centres.counts.min() >= 2
    assert torch.cdist(centres.features.float(), features.float()).min() > 0.1
    assert set(centres.shares.argmax(1).tolist()) == {0, 1, 2}


def test_thinned_patches_keep_each_classs_weight(base, monkeypatch):
    whole = load_checkpoint(base).state
    monkeypatch.setattr("incseg.training.patches.PATCH_BYTES", 200_000)
    thinned = load_checkpoint(incseg.train_base(start_from=base, out="thin.pt", no_eval=True).checkpoint).state
    assert len(thinned["mixture_counts"]) < len(whole["mixture_counts"]) / 3
    weights = [state["mixture_counts"] @ state["mixture_shares"].float() for state in (whole, thinned)]
    torch.testing.assert_close(*weights, rtol=0.15, atol=0)


def test_state_is_never_used_with_other_preprocessing(base):
    with pytest.raises(UserError, match="another encoder or --size"):
        incseg.increment(base, size=48)


@pytest.mark.parametrize("same_images", [True, False])
def test_a_class_that_was_stored_as_background_is_found_there(tmp_path, monkeypatch, same_images):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / "old", SHAPES[:2], unlabelled=["pond"] * 8, train=120, val=4, side=32)
    write_scenes(tmp_path / "new", ["pond"], unlabelled=SHAPES[:2], train=8, val=20, side=32, seed=1)
    if same_images:
        write_scenes(tmp_path / "all", ["sun", "tree", "pond"], train=120, val=30, side=32)
        incseg.split("all", scenario="2-1", protocol="overlapped")
    incseg.train_base(**{"split": "split.json"} if same_images else {"data": "old"}, model="tiny", iterations=100)

    def stored_as_pond(**options):
        result = incseg.increment("m0.pt", data=None if same_images else "new", force=True, iterations=100, **options)
        state = load_checkpoint(result.checkpoint).state
        return state["mixture_counts"] @ state["mixture_shares"][:, 3].float(), result.metrics["iou"]["pond"]

    (corrected, iou), (uncorrected, iou_without) = stored_as_pond(), stored_as_pond(correct_memory=False)
    assert corrected > 1.15 * uncorrected
    assert iou > iou_without


def test_a_transformer_trains_its_head_alone(shape_data, tmp_path, shallow_transformer):
    options = {"size": 28, "iterations": 150, "out": tmp_path / "m0.pt"}
    incseg.split(shape_data["classification"], scenario="4-1", out=tmp_path / "split.json")
    incseg.train_base(split=tmp_path / "split.json", weights="none", **options)
    result = incseg.increment(tmp_path / "m0.pt", iterations=150)
    assert result.metrics["accuracy"] > 80
    before, after = (load_checkpoint(tmp_path / name).network for name in ("m0.pt", "m1.pt"))
    assert before.embedding_digest() == after.embedding_digest()
