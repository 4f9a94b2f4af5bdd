"""The benchmarks, from small archives made here and handed to torchvision in place of its downloads."""

import hashlib
import pickle
import shutil
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
import scipy.io
from PIL import Image
from sample_data import band_names, bands, photo, save, with_palette
from torchvision.datasets import CIFAR100, utils

from incseg.data.download import download
from incseg.data.reading import read_image
from incseg.data.scan import open_dataset
from incseg.errors import UserError


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The folder whose archives stand in for the remote ones."""
    folder = tmp_path / "served"

    def copy_archive(url, root, filename, md5):
        if not (folder / filename).exists():
            raise URLError("no route to host")
        Path(root).mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / filename, root)

    monkeypatch.setattr(utils, "download_url", copy_archive)
    return folder


def pack(source, archive):
    archive.parent.mkdir(exist_ok=True)
    Path(shutil.make_archive(source, "tar" if archive.suffix == ".tar" else "gztar", source)).rename(archive)


@pytest.fixture
def voc(served, tmp_path):
    root = tmp_path / "voc/VOCdevkit/VOC2012"
    for name in ("own", "both", "val", "sbd_train", "sbd_val", "unused"):
        save(root / f"JPEGImages/{name}.jpg", photo(name))
    for name in ("own", "both", "val"):
        save(root / f"SegmentationClass/{name}.png", with_palette(bands(0, 1, 255)))
    save(root / "ImageSets/Segmentation/train.txt", "own\nboth\n")
    save(root / "ImageSets/Segmentation/val.txt", "val\n")
    pack(tmp_path / "voc", served / "VOCtrainval_11-May-2012.tar")

    sbd = tmp_path / "sbd/benchmark_RELEASE/dataset"
    save(sbd / "train.txt", "both\nsbd_train\nval\n")
    save(sbd / "val.txt", "sbd_val\n")
    (sbd / "cls").mkdir()
    for name in ("both", "val", "sbd_train", "sbd_val"):
        scipy.io.savemat(sbd / f"cls/{name}.mat", {"GTcls": {"Boundaries": 0, "Segmentation": bands(0, 15)}})
    pack(tmp_path / "sbd", served / "benchmark.tgz")
    return "voc"


@pytest.fixture
def cifar100(served, tmp_path, monkeypatch):
    def pickled(name, content):
        path = save(tmp_path / "cifar/cifar-100-python" / name, pickle.dumps(content))
        return hashlib.md5(path.read_bytes()).hexdigest()

    for part, labels in (("train", [1, 0, 1]), ("test", [0, 1])):
        rows = [photo((part, number), (32, 32)).transpose(2, 0, 1).ravel() for number in range(len(labels))]
        checksum = pickled(part, {"data": np.stack(rows), "fine_labels": labels})
        monkeypatch.setattr(CIFAR100, f"{part}_list", [[part, checksum]])
    monkeypatch.setitem(CIFAR100.meta, "md5", pickled("meta", {"fine_label_names": ["apple", "train"]}))
    pack(tmp_path / "cifar", served / CIFAR100.filename)
    return "cifar100"


def test_voc_trains_on_its_own_list_and_all_of_sbd_less_its_validation_images(voc, tmp_path):
    dataset = open_dataset(download(voc, tmp_path / "data"))
    assert (dataset.train, dataset.val) == (("both", "own", "sbd_train", "sbd_val"), ("val",))
    assert band_names(dataset, "sbd_val") == ["background", "person"]
    assert band_names(dataset, "both") == band_names(dataset, "val") == ["background", "aeroplane", "-"]


def test_cifar100_becomes_class_folders_without_loss(cifar100, tmp_path):
    dataset = open_dataset(download(cifar100, tmp_path / "data"))
    assert (dataset.table.names, len(dataset.train), len(dataset.val)) == (("apple", "train"), 3, 2)
    assert np.array_equal(read_image(dataset, "test/train/00001.png"), photo(("test", 1), (32, 32)))


@pytest.mark.parametrize(("name", "images"), [("voc", 5), ("cifar100", 5)])
def test_an_interrupted_conversion_is_redone_and_a_whole_one_is_kept(name, images, served, tmp_path, request):
    request.getfixturevalue(name)

    def interrupt(image, path):
        save(path, b"half a file")
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Image.Image, "save", interrupt)
        download(name, tmp_path / "data")
    root = download(name, tmp_path / "data")
    assert len(open_dataset(root).samples) == images
    shutil.rmtree(served)
    assert download(name, tmp_path / "data") == root


def test_failures_name_the_remedy(tmp_path):
    with pytest.raises(UserError, match=r"Cannot download voc.*no route to host.*archives"):
        download("voc", tmp_path / "data")
    with pytest.raises(UserError, match="Did you mean 'cifar100'"):
        download("cifar-100", tmp_path / "data")
