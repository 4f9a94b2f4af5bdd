"""The validation part that is drawn for data without one."""

from itertools import pairwise

import pytest
from sample_data import bands, photo, save, write_pairs

from incseg.data.dataset import Sample
from incseg.data.folder import digest
from incseg.data.holdout import draw_holdout
from incseg.data.scan import open_dataset


def sample(name, classes=(0,), content=None):
    return Sample(f"{name}.jpg", None, classes, (1, 1), digest((content or name).encode()), None)


def test_the_draw_never_changes():
    assert draw_holdout({str(number): sample(str(number)) for number in range(10)}) == ("8", "9")


def test_it_is_a_fifth_of_each_class():
    samples = {f"{label}-{number}": sample(f"{label}-{number}", (label,)) for label in (0, 1) for number in range(50)}
    held = draw_holdout(samples)
    assert [sum(name.startswith(label) for name in held) for label in "01"] == [10, 10]


def test_a_rare_class_is_on_both_sides_and_a_unique_one_is_trained_on(tmp_path):
    dataset = open_dataset(write_pairs(tmp_path, [bands(0, 2), bands(0, 2), bands(0, 3), *[bands(0, 1)] * 17]))
    assert len({"0", "1"} & set(dataset.val)) == 1
    assert "2" in dataset.train
    assert len(dataset.val) == 4


@pytest.mark.parametrize(
    "copies",
    [("{}_jpg.rf.0a", "{}_jpg.rf.1b", "{}_jpg.rf.2c"), ("{}", "{}_aug1", "{}_flip_rot90"), ("{}", "{} - Copy (2)")],
)
def test_augmented_copies_stay_together(copies):
    groups = [{copy.format(number) for copy in copies} for number in range(10)]
    held = set(draw_holdout({name: sample(name) for group in groups for name in group}))
    assert sorted(len(group & held) for group in groups) == [0] * 8 + [len(copies)] * 2


@pytest.mark.parametrize("pattern", ["frame_{:06}", "line 2/Frame{}", "belt_mp4-{}_jpg.rf.0a"])
def test_a_video_is_held_out_in_stretches(pattern):
    names = [pattern.format(5 * number) for number in range(200)]
    held = set(draw_holdout({name: sample(name) for name in names}))
    assert len(held) == 40
    assert sum((frame in held) != (following in held) for frame, following in pairwise(names)) <= 4


def test_duplicates_stay_together_whatever_their_names(tmp_path):
    for number in range(10):
        save(tmp_path / f"cat/a{number}.png", photo(number))
        save(tmp_path / f"cat/b{number}.png", photo(number))
    held = open_dataset(tmp_path).val
    assert len(held) == 4
    assert len({name[5:] for name in held}) == 2


def test_duplicates_across_the_datas_own_parts_are_reported(tmp_path, caplog):
    save(tmp_path / "train/cat/a.png", photo(0))
    save(tmp_path / "val/cat/b.png", photo(0))
    assert open_dataset(tmp_path).val == ("val/cat/b.png",)
    assert "also training images (1): val/cat/b.png" in caplog.text
