import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import torch

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint
from incseg.files import read_yaml
from incseg.settings import Schedule, given_settings, resolve
from incseg.splits import load_split
from incseg.training.loop import learning_rate

QUICK = {"model": "tiny", "iterations": 2, "method": "ilt", "no_eval": True}


class RunsCode:
    def __reduce__(self):
        return Path("ran").touch, ()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "There is no checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (
            lambda path: path.write_bytes((whole := path.read_bytes())[:200_000] + bytes(99) + whole[200_099:]),
            "damaged",
        ),
        (lambda path: path.write_text("hello"), "not an incseg checkpoint"),
        (lambda path: torch.save({"conv.weight": torch.ones(3)}, path), "not an incseg checkpoint"),
        (lambda path: torch.save(RunsCode(), path), "not an incseg checkpoint"),
        (lambda path: torch.save(torch.load(path) | {"format": 99}, path), "Upgrade"),
        (lambda path: torch.save(torch.load(path) | {"weights": {}}, path), "damaged"),
    ],
)
def test_a_bad_checkpoint_is_named(shared_base, tmp_path, monkeypatch, spoil, message):
    monkeypatch.chdir(tmp_path)
    spoil(Path(shutil.copy(shared_base(), "m0.pt")))
    with pytest.raises(UserError, match=message) as raised:
        incseg.evaluate("m0.pt")
    assert "m0.pt" in str(raised.value)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:300], "not valid JSON"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: '{"images": []}', "not an incseg split"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "Upgrade"),
        (lambda text: text.replace('"overlapped"', '"mixed"'), "damaged at protocol"),
        (lambda text: text.replace('"train": ["', '"train": ["nobody", "'), "nobody"),
        (lambda text: text.replace('"train": ["', '"train": ["val0001", "'), "validation images for training"),
    ],
)
def test_a_bad_split_is_named(project, spoil, message):
    path = project / "split.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(UserError, match=message):
        load_split(path)


def test_changed_data_is_noticed(project):
    shutil.copy("scenes/SegmentationClass/train0001.png", "scenes/SegmentationClass/train0000.png")
    with pytest.raises(UserError, match=r"train0000\.png has changed"):
        incseg.train_base(split="split.json", **QUICK | {"iterations": 20})


def test_nothing_is_replaced_without_force_and_the_refusal_comes_first(project):
    Path("m0.pt").write_text("precious")
    with pytest.raises(UserError, match="--force"):
        incseg.train_base(split="missing.json")
    with pytest.raises(UserError, match="no metric file"):
        incseg.train_base(split="split.json", out="split.pt", force=True)
    with pytest.raises(UserError, match="--force"):
        incseg.split("scenes", scenario="1-1")
    assert Path("m0.pt").read_text() == "precious"


def test_a_full_disk_damages_nothing_and_leaves_no_litter(project, monkeypatch):
    incseg.train_base(split="split.json", **QUICK)
    before = {path: path.read_bytes() for path in project.iterdir() if path.is_file()}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        incseg.train_base(split="split.json", seed=1, force=True, **QUICK)
    assert {path: path.read_bytes() for path in project.iterdir() if path.is_file()} == before


def test_a_project_folder_can_be_moved(project, tmp_path_factory):
    incseg.train_base(split="split.json", out="runs/m0.pt", **QUICK)
    moved = shutil.move(project, tmp_path_factory.mktemp("elsewhere") / "project")
    assert incseg.increment(moved / "runs/m0.pt", iterations=1).checkpoint == moved / "runs/m1.pt"


def test_a_base_serves_another_split_with_the_same_first_step(project):
    incseg.train_base(split="split.json", **QUICK)
    incseg.split("scenes", scenario="3-2", protocol="overlapped", out="3-2.json")
    incseg.split("scenes", scenario="3-2", protocol="disjoint", out="disjoint.json")
    incseg.train_base(start_from="m0.pt", split="3-2.json", method="ssre", out="ssre/m0.pt")
    assert load_checkpoint(Path("ssre/m0.pt")).network.digest() == load_checkpoint(Path("m0.pt")).network.digest()
    assert incseg.increment("ssre/m0.pt", iterations=1).metrics["phases"][1]["classes"] == ["pond", "flower"]
    with pytest.raises(UserError, match="other classes or images"):
        incseg.train_base(start_from="m0.pt", split="disjoint.json", out="other.pt")
    with pytest.raises(UserError, match="'lr' has no effect"):
        incseg.train_base(start_from="m0.pt", lr=0.1, out="other.pt")


def test_flags_win_over_the_file_and_options_are_inherited_but_schedules_are_not(shared_base, tmp_path):
    (tmp_path / "paper.yaml").write_text(
        "iterations_per_class: 1000\nlr: 5e-5\noutput_weight: 2\nfreeze_encoder: yes\n"
    )
    first = incseg.increment(shared_base(), config=tmp_path / "paper.yaml", iterations=2, out=tmp_path / "m1.pt")
    second = incseg.increment(first.checkpoint, iterations=1)
    chosen = [
        [
            result.metrics["settings"].get(key)
            for key in ("iterations_per_class", "iterations", "output_weight", "freeze_encoder")
        ]
        for result in (first, second)
    ]
    assert chosen == [[None, 2, 2, True], [None, 1, 2, True]]
    assert first.metrics["settings"]["lr"] == 5e-5 != second.metrics["settings"]["lr"]
    assert json.loads((tmp_path / "m2.json").read_text()) == second.metrics


@pytest.mark.parametrize(
    "text",
    [
        "lr: 1e-4\nbatch_size: 8\n",
        "\ufeff# mine\r\n\r\nLR :   1e-4  \r\nBatch-Size: 8",
        "---\n{lr: '1e-4', batch size: 8}",
    ],
)
def test_settings_files_as_people_save_them(tmp_path, text):
    (tmp_path / "settings.yaml").write_bytes(text.encode())
    assert given_settings(tmp_path / "settings.yaml") == {"lr": "1e-4", "batch_size": "8"}


def test_values_in_any_case():
    assert resolve(Schedule, {"lr": "1E-4", "batch_size": "8", "optimizer": " AdamW"}).optimizer == "adamw"


def test_names_in_yaml_stay_text(tmp_path):
    (tmp_path / "names.yaml").write_text("base: [no, 007, 猫, 1.10]", encoding="utf-8")
    assert read_yaml(tmp_path / "names.yaml") == {"base": ["no", "007", "猫", "1.10"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lr: 1\nlr: 2", "given twice"),
        (b"lr: 1\nLR: 2", "twice"),
        (b"lr: [1", "not valid YAML"),
        (b"lr = 1", "key: value"),
        (b"epochs: 1\niterations: 2", "Keep one"),
        (b"a: " + b"[" * 5000, "nested deeper"),
        (b"a: &a [1]\nb: [*a, *a]", "alias"),
        (b"#" * 300_000, "larger than"),
        ("lr: 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_settings_files(tmp_path, content, message):
    (tmp_path / "settings.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        given_settings(tmp_path / "settings.yaml")


def test_learning_rates():
    paper = Schedule(batch_size=4, lr=1e-4, final_lr=1e-6, iterations_per_class=1000)
    assert paper.length(samples=7, classes=16) == 16_000
    assert [learning_rate(paper, at, 1000) for at in (0, 500)] == pytest.approx([1e-4, 99e-6 * 0.5**0.9 + 1e-6])
    stepped = Schedule(batch_size=4, lr=1, decay="steps", warmup=0.04)
    assert [learning_rate(stepped, at, 100) for at in (0, 3, 49, 50, 75)] == pytest.approx([0.25, 1, 1, 0.1, 0.01])
