"""Seeded property tests of the readers, the class table and the hold-out."""

import json
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sample_data import band_names, bands, photo, save, with_palette, write_layout, write_pairs

from incseg.data.class_lists import read_class_list
from incseg.data.classes import IGNORE, name_key
from incseg.data.dataset import Sample
from incseg.data.formats import FORMATS
from incseg.data.holdout import draw_holdout
from incseg.data.images import image_pixels, inspect_image
from incseg.data.reading import read_image, read_labels
from incseg.data.scan import open_dataset
from incseg.errors import UserError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
names = st.text("abcNO07猫é", min_size=1, max_size=5)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=8,
)


@contextmanager
def scratch():
    with TemporaryDirectory() as folder:
        yield Path(folder)


def assert_readable_or_refused(root):
    try:
        dataset = open_dataset(root)
    except UserError:
        return
    for name, sample in dataset.samples.items():
        assert read_image(dataset, name).shape[:2] == sample.size
        assert set(np.unique(read_labels(dataset, name))) - {IGNORE} == set(sample.classes)


@seeded
@given(
    st.dictionaries(st.integers(0, 255), names, min_size=2, max_size=6).filter(
        lambda classes: len(set(map(name_key, classes.values()))) == len(classes)
    ),
    st.sampled_from([np.asarray, with_palette, lambda ids: np.dstack([ids] * 3), lambda ids: ids.astype(np.uint16)]),
    st.booleans(),
)
def test_every_listed_id_reads_back_as_its_name(classes, store, ignore_first):
    expected = list(classes.values())
    with scratch() as root:
        table = "id,name\n" + "\n".join(f"{id},{name}" for id, name in classes.items())
        dataset = open_dataset(write_pairs(root, [store(bands(*classes))], table), ignore=expected[:ignore_first])
        assert band_names(dataset) == ["-"] * ignore_first + expected[ignore_first:]
    assert dataset.table.names == tuple(expected[ignore_first:])
    assert len(set(dataset.table.colours)) == len(dataset.table.names)


@settings(seeded, max_examples=200)
@given(st.lists(st.sampled_from([*'a1²٣ ,;:\t"#\n\0', "id", "name", "r,g,b", "255"]), max_size=20).map("".join))
def test_any_text_is_a_class_list_or_a_clear_error(text):
    with scratch() as root, suppress(UserError):
        entries = read_class_list(save(root / "classes.txt", text))
        assert entries
        assert all(entry.name and entry.name == entry.name.strip() and entry.id >= 0 for entry in entries)


@pytest.mark.parametrize("layout", FORMATS)
@settings(seeded, max_examples=15)
@given(st.data())
def test_a_damaged_file_is_refused_or_still_reads(layout, data):
    with scratch() as root:
        files = sorted(path for path in write_layout(layout, root).rglob("*") if path.is_file())
        path = data.draw(st.sampled_from(files))
        content = path.read_bytes()
        start = data.draw(st.integers(0, len(content)))
        end = data.draw(st.sampled_from([start, start + 1, len(content)]))
        path.write_bytes(content[:start] + data.draw(st.binary(max_size=3)) + content[end:])
        assert_readable_or_refused(root)


@pytest.mark.parametrize("layout", ["labelme", "coco"])
@seeded
@given(st.data())
def test_any_value_anywhere_in_the_json_is_refused_or_still_reads(layout, data):
    with scratch() as root:
        path = min(write_layout(layout, root).rglob("*.json"))
        holder = content = json.loads(path.read_text())
        while True:
            key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
            if not isinstance(holder[key], dict | list) or not data.draw(st.integers(0, 3)):
                break
            holder = holder[key]
        holder[key] = data.draw(json_values)
        save(path, content)
        assert_readable_or_refused(root)


@settings(seeded, max_examples=300)
@given(st.booleans(), st.floats(0, 1), st.sampled_from([b"", b"\xff", b"\0\0"]), st.binary(max_size=2), st.booleans())
def test_the_quick_jpeg_check_agrees_with_decoding(progressive, place, lead, noise, cut):
    def passes(read):
        with suppress(UserError):
            return read(content, Path("a.jpg")) is not None
        return False

    stream = BytesIO()
    Image.fromarray(photo(0)).save(stream, "JPEG", progressive=progressive)
    whole, damage = stream.getvalue(), lead + noise
    start = int(place * len(whole))
    content = whole[:start] + damage + (b"" if cut else whole[start + len(damage) :])
    assert passes(inspect_image) == passes(image_pixels)


@settings(seeded, max_examples=100)
@given(st.lists(st.tuples(st.frozensets(st.integers(0, 4)), st.integers(0, 20)), min_size=1, max_size=30))
def test_a_hold_out_keeps_every_class_in_training_and_copies_together(images):
    samples = {
        str(number): Sample(f"{number}.png", None, tuple(sorted(classes)), (1, 1), f"digest {content}", None)
        for number, (classes, content) in enumerate(images)
    }
    held = draw_holdout(samples)
    train = [sample for name, sample in samples.items() if name not in held]
    assert {label for sample in train for label in sample.classes} == set().union(*(image[0] for image in images))
    assert not {sample.image_digest for sample in train} & {samples[name].image_digest for name in held}
    assert set(draw_holdout(dict(reversed(samples.items())))) == set(held)
