"""Class lists, label maps and tables give the same classes however people save them."""

import pytest
from sample_data import band_names, bands, save, write_pairs

from incseg.data.class_lists import read_class_list
from incseg.data.classes import MAX_CLASSES
from incseg.data.scan import open_dataset
from incseg.errors import UserError

NAMES = ["background", "no", "007", "traffic light", "building, edifice", "猫", "02146", "ratio 1:2"]
ROWS = list(enumerate(NAMES))
KINDS = {
    "names": NAMES,
    "label map": ["# label:color_rgb:parts:actions", *(f"{name}:{id},0,{id * 9}::" for id, name in ROWS)],
    "spaced label map": [f"{name} : {id}, 0, {id * 9}" for id, name in ROWS],
    "roboflow": ["Pixel Value, Class", *(f"{id}, {name}" for id, name in ROWS)],
    "capitals": ["PIXEL VALUE,CLASS", *(f'"{id}","{name}"' for id, name in ROWS)],
    "semicolons": ["Our classes;;", "Name;ID;", *(f"{name};{id};" for id, name in ROWS), ";;"],
    "tabs": ["Idx\tRatio\tName", *(f"{id}\t0.5\t{name}" for id, name in ROWS)],
    "colours": ["name,r,g,b", *(f'"{name}",{id},0,{id * 9}' for id, name in ROWS)],
    "spreadsheet numbers": ["id;name", *(f"{id},0;{name}" for id, name in ROWS)],
    "numbered": [f"{id}: {name}" for id, name in ROWS],
}
SAVINGS = {
    "clean": lambda lines: "\n".join(lines) + "\n",
    "no final newline": "\n".join,
    "notepad": lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n",
    "blank lines": lambda lines: "\n" + "\n \n".join(lines) + "\n\n",
    "stray spaces": lambda lines: "".join(f"  {line.replace('c l', 'c  l')}\u00a0\t\n" for line in lines),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_list_reads_the_same_however_it_is_saved(kind, saving, tmp_path):
    entries = read_class_list(save(tmp_path / "classes.txt", SAVINGS[saving](KINDS[kind])))
    assert [(entry.id, entry.name) for entry in entries] == ROWS
    assert entries[2].colour == ((2, 0, 18) if "label map" in kind or kind == "colours" else None)


def test_a_list_is_found_and_understood_in_other_letter_case(tmp_path):
    save(write_pairs(tmp_path, [bands(0, 1, 2)]) / "Classes.TXT", "__IGNORE__\nBACKGROUND\nCar\nUNLABELED")
    dataset = open_dataset(tmp_path)
    assert (band_names(dataset), dataset.table.background) == (["BACKGROUND", "Car", "-"], "BACKGROUND")


def test_the_heading_of_a_one_column_table_is_no_class(tmp_path):
    assert [entry.name for entry in read_class_list(save(tmp_path / "a.csv", "Label\nsky"))] == ["sky"]
    assert [entry.name for entry in read_class_list(save(tmp_path / "a.txt", "label\ncap"))] == ["label", "cap"]


def test_the_labels_flag_beats_the_folders_own_list(tmp_path):
    root = write_pairs(tmp_path / "data", [bands(0, 1)], "background:300,0,0::")
    assert band_names(open_dataset(root, labels=save(tmp_path / "mine.txt", "sky\nbird"))) == ["sky", "bird"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", "names no class"),
        ("id,name", "no rows"),
        pytest.param("a:" * 1000, "over 1,000 characters", id="long line"),
        ("cat:300,0,0::", "from 0 to 255"),
        ("cat:1,2::", "not of the form"),
        ("cat:1,2,3::\ndog", "'dog' is not of the form"),
        ("cat:1,2,3::\ndog:1,2,3::", "'cat' and 'dog' have the same colour"),
        ("id,name\n1,cat\n1,dog", "'cat' and 'dog' have the same id"),
        ("id,name\none,cat", "whole number"),
        ("id,name\n1,", "needs a name"),
        ("id,name\n99999999,cat", "over the limit"),
        ("Wert,Klasse\n0,Himmel\n1,Katze", "'Wert,Klasse' has no id"),
        ("sky,1\ncat,2", "looks like a row of a table"),
        ("background, cat, dog", "all on one line"),
        ("café".encode("latin-1"), "not UTF-8"),
        ("cat".encode("utf-16"), "not UTF-8"),
        pytest.param("cat\n" * (MAX_CLASSES + 2), "more than the 10,000", id="too many"),
    ],
)
def test_a_bad_or_ambiguous_list_is_named_with_the_cause(text, cause, tmp_path):
    with pytest.raises(UserError, match=r"classes\.txt") as caught:
        read_class_list(save(tmp_path / "classes.txt", text))
    assert cause in str(caught.value)


def test_other_kinds_of_file_are_not_read_as_names(tmp_path):
    with pytest.raises(UserError, match="one name a line"):
        read_class_list(save(tmp_path / "data.yaml", "names:\n- cat\n- dog"))
