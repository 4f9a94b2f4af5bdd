"""Input past a stated limit is refused by name, in a process with little memory and processor time."""

import json
import os
import resource
import struct
import zlib

import pytest
from PIL import Image
from support import command

from incseg.data.classes import MAX_CLASSES
from incseg.files import MAX_JSON_BYTES, MAX_TEXT_BYTES


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def claims_ten_gigapixels(path):
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 100_000, 100_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as stream:
        stream.truncate(size)


def as_coco(root, write):
    (root / "masks/a.png").unlink()
    write(root / "images/_annotations.coco.json")


def many_categories(path):
    categories = [{"id": number, "name": f"c{number}"} for number in range(1, 2 * MAX_CLASSES)]
    images = [{"id": 1, "file_name": "a.png", "width": 8, "height": 8}]
    shapes = [{"image_id": 1, "category_id": kind["id"], "segmentation": [[0, 0, 5, 0, 5, 5]]} for kind in categories]
    path.write_text(json.dumps({"images": images, "annotations": shapes, "categories": categories}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: claims_ten_gigapixels(root / "images/a.png"), "200 megapixels"),
        (lambda root: claims_ten_gigapixels(root / "masks/a.png"), "200 megapixels"),
        (lambda root: sparse(root / "images/a.png", 2**32), "larger than"),
        (lambda root: sparse(root / "classes.txt", MAX_TEXT_BYTES + 1), "larger than"),
        (lambda root: (root / "classes.txt").write_text("".join(f"c{n}\n" for n in range(10**6))), "10,000"),
        (lambda root: as_coco(root, lambda path: sparse(path, MAX_JSON_BYTES + 1)), "larger than"),
        (
            lambda root: as_coco(root, lambda path: path.write_text('{"images": [], "annotations": ' + "[" * 10**7)),
            "nested too deeply",
        ),
        (lambda root: as_coco(root, many_categories), "10,000"),
    ],
)
def test_data_past_a_limit(tmp_path, spoil, message):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        Image.new("L", (8, 8), 1).save(tmp_path / folder / "a.png")
    spoil(tmp_path)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # each of NumPy's threads reserves memory
    done = command("split", ".", "--scenario", "1-1", check=False, cwd=tmp_path, preexec_fn=capped, env=environment)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
