"""What every layout promises. A line in `FORMATS` enrols one here; `sample_data` needs a writer for it."""

import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.connection import wait

import numpy as np
import pytest
from pydantic import TypeAdapter
from sample_data import HEIGHT, NAMES, SCENES, WIDTH, band_names, named_labels, photo, refusal, save, write_layout

from incseg.data import checking
from incseg.data.dataset import Dataset
from incseg.data.formats import FORMATS
from incseg.data.reading import read_image, read_labels
from incseg.data.scan import open_dataset, relocate
from incseg.errors import UserError


@pytest.fixture(params=FORMATS)
def layout(request):
    return request.param


@pytest.fixture
def dataset(layout, tmp_path):
    return open_dataset(write_layout(layout, tmp_path / "data [1] #é"))


def name_of(dataset, stem):
    return next(name for name in dataset.samples if stem in name)


def label_file(dataset, name):
    sample = dataset.samples[name]
    return dataset.root / (sample.label or sample.image).partition("#")[0]


def test_is_recognised_and_read(layout, dataset):
    assert (dataset.layout, len(dataset.samples), dataset.val_is_drawn) == (layout, 6, False)
    assert dataset.table.named
    for stem, part, label in SCENES:
        name = name_of(dataset, stem)
        image, labels = read_image(dataset, name), read_labels(dataset, name)
        assert (image.shape, image.dtype, labels.dtype) == ((HEIGHT, WIDTH, 3), np.uint8, np.int16)
        assert image.flags.writeable
        assert (name in dataset.val) == (part == "val")
        assert dataset.samples[name].size == (HEIGHT, WIDTH)
        assert dataset.classes_in(name) == set(band_names(dataset, name)) - {"-"}
        if dataset.task == "classification":
            assert named_labels(dataset, name).tolist() == [[NAMES[label]]]
        else:
            row = [dataset.table.background or "-"] * (WIDTH // 2) + [NAMES[label]] * (WIDTH // 2)
            assert named_labels(dataset, name).tolist() == [row] * HEIGHT


def test_survives_being_stored_as_json(dataset):
    adapter = TypeAdapter(Dataset)
    assert adapter.validate_json(adapter.dump_json(dataset)) == dataset


def test_is_found_inside_the_folders_of_an_unpacked_archive(layout, tmp_path):
    write_layout(layout, tmp_path / "export" / "final")
    save(tmp_path / "README.txt", "Exported on Monday.")
    save(tmp_path / "__MACOSX/export/._s0.jpg", b"resource fork")
    dataset = open_dataset(tmp_path)
    assert (dataset.layout, len(dataset.train), len(dataset.val)) == (layout, 4, 2)
    assert relocate(dataset, tmp_path) == dataset


def test_works_through_links(layout, dataset, tmp_path):
    (tmp_path / "linked").mkdir()
    for entry in dataset.root.iterdir():
        (tmp_path / "linked" / entry.name).symlink_to(entry)
    (tmp_path / "linked" / "loop").symlink_to(tmp_path / "linked")
    linked = open_dataset(tmp_path / "linked")
    assert linked.samples == dataset.samples
    assert np.array_equal(read_image(linked, linked.val[0]), read_image(dataset, linked.val[0]))


def test_reading_needs_only_the_samples_own_files(dataset):
    name = name_of(dataset, "s1")
    own = {dataset.root / dataset.samples[name].image, label_file(dataset, name)}
    for path in [path for path in dataset.root.rglob("*") if path.is_file() and path not in own]:
        path.unlink()
    assert read_image(dataset, name).any()
    assert band_names(dataset, name)[-1] == "person"


def test_threads_read_the_same_labels(dataset):
    names = list(dataset.samples) * 4
    with ThreadPoolExecutor(4) as pool:
        for name, labels in zip(names, pool.map(lambda name: read_labels(dataset, name), names), strict=True):
            assert np.array_equal(labels, read_labels(dataset, name))


def test_a_changed_or_missing_image_is_named_with_the_remedy(dataset):
    name = name_of(dataset, "s0")
    path = save(dataset.root / dataset.samples[name].image, photo("another"))
    with pytest.raises(UserError, match=r"s0.* has changed.*--data.*incseg split"):
        read_image(dataset, name)
    path.unlink()
    with pytest.raises(UserError, match=r"s0.* is missing.*--data.*incseg split"):
        read_image(dataset, name)


def test_changed_or_missing_labels_are_noticed(dataset):
    name = name_of(dataset, "s0")
    path = label_file(dataset, name)
    path.write_bytes(path.read_bytes().replace(b"16.0", b"10.0") + b" ")
    assert relocate(dataset, dataset.root) is None
    if dataset.task == "segmentation":
        with pytest.raises(UserError, match="has changed"):
            read_labels(dataset, name)
        path.unlink()
        with pytest.raises(UserError, match="is missing"):
            read_labels(dataset, name)


@pytest.mark.parametrize("outside", ["../secret.png", "a/../../secret.png", "/etc/secret.png", "C:\\secret.png"])
def test_names_cannot_lead_outside_the_folder(layout, outside, tmp_path):
    dataset = open_dataset(write_layout(layout, tmp_path / "data"))
    sample = replace(dataset.samples[dataset.val[0]], image=outside, label=outside)
    for read in (read_image, read_labels):
        with pytest.raises(UserError, match="leads outside"):
            read(replace(dataset, samples={"x": sample}), "x")


def test_is_recognised_after_moving_with_images_deleted(dataset, tmp_path):
    moved = shutil.move(dataset.root, tmp_path / "moved")
    for name in dataset.train:
        (moved / dataset.samples[name].image).unlink()
    assert relocate(dataset, moved) == replace(dataset, root=moved)


def test_with_additional_samples_is_another_data_set(dataset):
    fewer = replace(dataset, samples={name: dataset.samples[name] for name in list(dataset.samples)[1:]})
    assert relocate(fewer, dataset.root) is None


def test_is_not_mistaken_for_other_folders(layout, dataset, tmp_path):
    others = [write_layout(other, tmp_path / other) for other in FORMATS if other != layout]
    (tmp_path / "empty").mkdir()
    for other in [*others, tmp_path / "empty", tmp_path / "absent"]:
        assert relocate(dataset, other) is None


def test_cut_images_are_all_named_in_one_refusal(dataset):
    for stem in ("s0", "s5"):
        path = dataset.root / dataset.samples[name_of(dataset, stem)].image
        path.write_bytes(path.read_bytes()[:-200])
    message = refusal(dataset.root)
    assert "2 problems" in message
    assert [stem for stem, _, _ in SCENES if f"/{stem}" in message.partition("\n")[2]] == ["s0", "s5"]


def test_a_class_can_be_ignored_by_any_spelling(dataset):
    without = open_dataset(dataset.root, ignore=["Person "])
    assert "person" not in without.table.names
    assert "person" in without.table.ignored
    assert relocate(without, dataset.root) == without
    assert "Did you mean 'person'" in refusal(dataset.root, ignore=["persn"])


def test_the_data_layer_does_not_import_torch():
    code = "import sys, incseg.data.scan, incseg.data.reading, incseg.data.download; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_many_files_are_checked_in_processes_with_the_same_result(dataset, monkeypatch):
    monkeypatch.setattr(checking, "MANY_FILES", 1)
    assert open_dataset(dataset.root) == relocate(dataset, dataset.root) == dataset
    image = dataset.samples[dataset.train[0]].image
    (dataset.root / image).write_bytes(b"not a picture")
    assert relocate(dataset, dataset.root) is None
    assert f"{image} is not a readable" in refusal(dataset.root)


def test_the_checking_processes_end_by_themselves(monkeypatch):
    monkeypatch.setattr(checking, "MANY_FILES", 1)
    monkeypatch.setattr(checking, "cpu_count", lambda: 2)
    assert list(checking.in_parallel(abs, [-1, -2], FORMATS["voc"], "")) == [1, 2]
    assert (workers := multiprocessing.active_children())
    assert all(wait([worker.sentinel], timeout=60) for worker in workers)
