"""The README's commands, word for word, on generated data and with `tiny` standing in for the models that download."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from incseg import cli
from incseg.data import scenes
from incseg.models.catalogue import MODELS

BLOCKS = re.findall(r"```sh\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("dinov2-small", "deeplabv2-resnet50"):
        monkeypatch.setitem(MODELS, name, MODELS["tiny"])

    def run_block(block):
        for line in block.splitlines():
            CliRunner().invoke(cli.app, shlex.split(line)[1:], catch_exceptions=False)

    return run_block


def test_adding_a_class_from_a_folder(run):
    scenes.write_scenes(Path("parts"), ["sun", "tree"], train=20, val=4, side=32)
    scenes.write_scenes(Path("scratches"), ["pond"], train=10, val=4, side=32, seed=1)
    shutil.copytree("parts/JPEGImages", "photos")
    run(BLOCKS[0])
    assert Path("predictions/class_names.txt").read_text().split() == ["background", "sun", "tree", "pond"]
    assert Path("model.onnx").exists()


def test_comparing_methods(run, monkeypatch):
    names = [*(f"class {number}" for number in range(19)), "tvmonitor"]
    monkeypatch.setattr(scenes, "SHAPES", {name: (number / 20, 4, 1.0) for number, name in enumerate(names)})
    scenes.write_scenes(Path("VOC2012"), names, train=60, val=20, side=32)
    run(BLOCKS[1])
    assert "tvmonitor" in Path("report/index.html").read_text("utf-8")
