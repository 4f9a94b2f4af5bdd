import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from conftest import SHAPES
from PIL import Image

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint, save_checkpoint
from incseg.data.scenes import draw_scene


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/deeper").mkdir(parents=True)
    scene, mask = draw_scene(["sun", "tree"], SHAPES, 32, np.random.default_rng(5))
    scene.save("photos/a.png")
    scene.resize((53, 37)).save("photos/deeper/b.JPG")
    return np.array(mask)


def test_predictions_are_palette_images_in_the_same_subfolders(shared_base, photos):
    incseg.predict(shared_base(), "photos", overlay=True)
    first = Image.open("predictions/a.png")
    assert (first.mode, first.getpalette()[3:6]) == ("P", [128, 0, 0])
    assert (np.array(first) == photos).mean() > 0.93
    assert (
        Image.open("predictions/deeper/b.png").size == Image.open("predictions/deeper/b.overlay.jpg").size == (53, 37)
    )
    assert Path("predictions/class_names.txt").read_text().split() == ["background", "sun", "tree", "house"]


def test_a_rotated_photo_is_labelled_upright(shared_base):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.new("RGB", (60, 40)).save("turned.jpg", exif=tags)
    incseg.predict(shared_base(), ["turned.jpg"])
    assert Image.open("predictions/turned.png").size == (40, 60)


def test_inputs_are_never_replaced_and_predictions_only_with_force(shared_base):
    before = Path("photos/a.png").read_bytes()
    with pytest.raises(UserError, match="would replace the image"):
        incseg.predict(shared_base(), "photos", out="photos", force=True)
    assert Path("photos/a.png").read_bytes() == before
    first = incseg.predict(shared_base(), "photos", out="photos/labels")
    with pytest.raises(UserError, match="--force"):
        incseg.predict(shared_base(), "photos", out="photos/labels")
    assert incseg.predict(shared_base(), "photos", out="photos/labels", force=True) == first


def test_images_with_one_stem_get_a_prediction_each(shared_base):
    Image.new("RGB", (9, 9)).save("photos/a.jpg")
    incseg.predict(shared_base(), "photos")
    assert [Image.open(f"predictions/a.{suffix}.png").size for suffix in ("jpg", "png")] == [(9, 9), (32, 32)]


def test_an_unreadable_image_is_named_after_the_others_are_done(shared_base):
    Path("photos/0.jpg").write_bytes(Path("photos/deeper/b.JPG").read_bytes()[:700])
    with pytest.raises(UserError, match=r"(?s)1 of 3 images.*0\.jpg"):
        incseg.predict(shared_base(), "photos")
    assert Path("predictions/deeper/b.png").exists()


def onnx_session(checkpoint):
    session = onnxruntime.InferenceSession(incseg.export(checkpoint))
    return session, json.loads(session.get_modelmeta().custom_metadata_map["classes"])


def assert_onnx_segments_as_predict_does(checkpoint, sizes):
    session, classes = onnx_session(checkpoint)
    scene = Image.open("photos/a.png")
    for width, height in sizes:
        Image.fromarray(np.tile(scene, (height // 32 + 1, width // 32 + 1, 1))[:height, :width]).save(
            f"photos/{width}.png"
        )
    incseg.predict(checkpoint, [f"photos/{width}.png" for width, _ in sizes], precision="fp32")
    assert classes == Path("predictions/class_names.txt").read_text().split()
    for width, _ in sizes:
        labels, confidences = session.run(None, {"image": np.array(Image.open(f"photos/{width}.png"))})
        predicted = np.array(Image.open(f"predictions/{width}.png"))
        assert len(np.unique(predicted)) > 1
        assert labels.shape == confidences.shape == predicted.shape
        assert (labels == predicted).mean() > 0.995


@pytest.mark.parametrize("method", ["ilt", "feature-replay"])
def test_onnx_segments_at_any_size(shared_base, method):
    checkpoint = incseg.increment(
        shared_base("segmentation", method), iterations=40, out="m1.pt", no_eval=True
    ).checkpoint
    assert_onnx_segments_as_predict_does(checkpoint, [(32, 32), (53, 37), (2200, 70)])


def test_onnx_tiles_as_the_transformer_does(project, shallow_transformer):
    incseg.train_base(split="split.json", weights="none", size=56, iterations=60, no_eval=True)
    saved = load_checkpoint(Path("m0.pt"))
    saved.network.architecture = replace(saved.network.architecture, size=None)
    save_checkpoint(saved, Path("m0.pt"))
    assert_onnx_segments_as_predict_does("m0.pt", [(53, 37), (1200, 90)])


def test_onnx_classifies_by_the_models_rule_and_holds_no_exemplar(shared_base):
    checkpoint = shared_base("classification", "icarl")
    incseg.predict(checkpoint, "photos", precision="fp32")
    predicted = json.loads(Path("predictions/predictions.json").read_text())
    session, classes = onnx_session(checkpoint)
    assert predicted.keys() == {"a.png", "deeper/b.JPG"}
    for name, entry in predicted.items():
        label, confidences = session.run(None, {"image": np.array(Image.open(f"photos/{name}"))})
        assert classes[label] == entry["label"]
        assert dict(zip(classes, confidences, strict=True)) == pytest.approx(entry["top"], abs=0.02)
    content = Path("model.onnx").read_bytes()
    exemplar = load_checkpoint(checkpoint).state["exemplar_images"][0].contiguous().numpy().tobytes()
    assert exemplar[:16] not in content
    assert str(Path(incseg.__file__).parent).encode() not in content


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_batching_images_of_many_sizes_changes_no_prediction(shared_base, monkeypatch, task):
    rng = np.random.default_rng(0)
    for number in range(30):
        draw_scene([SHAPES[number % 3]], SHAPES, 20 + number % 11, rng)[0].save(f"photos/{number}.png")
    together = incseg.predict(shared_base(task), "photos", out="together", precision="fp32")
    monkeypatch.setattr("incseg.runtime.Runtime.batch_pixels", 1)
    alone = incseg.predict(shared_base(task), "photos", out="alone", precision="fp32")
    if task == "segmentation":
        assert [path.read_bytes() for path in together] == [path.read_bytes() for path in alone]
    else:
        first, second = ([*json.loads(files[0].read_text()).items()] for files in (together, alone))
        assert [(name, answer["label"]) for name, answer in first] == [(name, a["label"]) for name, a in second]
