import os
import shutil
from functools import cache
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from timm.models.vision_transformer import VisionTransformer

import incseg
from incseg.data.scenes import draw_scene, write_scenes
from incseg.methods import METHODS

SHAPES = ("sun", "tree", "house", "pond", "flower")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(scope="session", autouse=True)
def _offline_with_a_private_cache(tmp_path_factory):
    os.environ["HF_HUB_OFFLINE"] = "1"
    huggingface_hub.constants.HF_HUB_OFFLINE = True
    os.environ["INCSEG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if "INCSEG_TEST_DATA" not in os.environ:
        pytest.skip("INCSEG_TEST_DATA is not set")
    return Path(os.environ["INCSEG_TEST_DATA"])


@pytest.fixture(scope="session")
def shape_data(tmp_path_factory):
    """Five kinds of shape, for each task."""
    root = tmp_path_factory.mktemp("shapes")
    write_scenes(root / "segmentation", SHAPES, train=100, val=30, side=32)
    rng = np.random.default_rng(0)
    for part, count in (("train", 24), ("val", 10)):
        for name in SHAPES:
            folder = root / "classification" / part / name
            folder.mkdir(parents=True)
            for number in range(count):
                draw_scene([name] * 3, SHAPES, 16, rng)[0].save(folder / f"{number}.png")
    return {task: root / task for task in ("segmentation", "classification")}


@pytest.fixture(scope="session")
def shared_base(shape_data, tmp_path_factory):
    """`shared_base(task, method)`: a `tiny` model of three shapes, trained once for each task and head."""
    root = tmp_path_factory.mktemp("bases")

    @cache
    def split(task):
        incseg.split(shape_data[task], base=SHAPES[:3], order=SHAPES, protocol="disjoint", out=root / f"{task}.json")
        return root / f"{task}.json"

    @cache
    def base(task, method):
        out = root / f"{task}-{method}.pt"
        trainer = "lucir" if METHODS[method].prefers_cosine else "ilt"
        if method == trainer:
            incseg.train_base(split=split(task), model="tiny", method=method, out=out, iterations=200)
        else:
            incseg.train_base(start_from=base(task, trainer), method=method, out=out)
        return out

    return lambda task="segmentation", method="ilt": base(task, method)


@pytest.fixture
def shallow_transformer(monkeypatch):
    """One block of DINOv2's twelve, which is enough where its weights are random anyway."""
    build = VisionTransformer.__init__
    monkeypatch.setattr(VisionTransformer, "__init__", lambda self, **options: build(self, **options | {"depth": 1}))


@pytest.fixture
def project(shape_data, tmp_path, monkeypatch):
    """The working folder, with its own copy of the scenes as `scenes` and a split of them."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(shape_data["segmentation"], "scenes")
    incseg.split("scenes", scenario="3-1", protocol="overlapped")
    return tmp_path
