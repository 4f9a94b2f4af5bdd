"""A folder of images and a folder of masks, paired by stem: at any depth, with or without split folders."""

import re
from functools import lru_cache
from typing import Literal

from incseg.data.contents import PART_WORDS, Contents, words
from incseg.data.folder import Folder, stem

LOOKS_LIKE = (
    "pairs of one stem: images/a.jpg and masks/a.png (or image/ and label/, train/ and trainannot/, ...), at any depth"
)
IMAGE_WORDS = {"image", "images", "img", "imgs", "photo", "photos", "pictures", "frames", "rgb", "input", "inputs"}
MASK_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "annot", "ann", "anns"),
    *("gt", "groundtruth", "ground", "truth", "seg", "segs", "segmentation", "segmentations", "target", "targets"),
}
FILLER_WORDS = {"dir", "original", "semantic"}
MASK_ENDING = re.compile(r"[ _.-](mask|label|labels|gt|seg|segmentation|l|m)$", re.IGNORECASE)

Role = Literal["image", "mask"]


def find(folder: Folder) -> Contents | None:
    roles = {file: _place(file.rpartition("/")[0])[0] for file in folder.images}
    mask_files = [file for file, role in roles.items() if role == "mask"]
    if not mask_files:
        return None
    # Folders that are not named as images, such as `train` beside `trainannot`, count where masks point to them.
    places = {_place(file.rpartition("/")[0])[1] for file in mask_files}
    image_files = [
        file
        for file, role in roles.items()
        if role == "image" or (role is None and _place(file.rpartition("/")[0])[1] in places)
    ]
    contents = Contents("folders of images and masks")
    images = contents.by_name(image_files, _name)
    masks = contents.by_name(mask_files, lambda file: name if (name := _name(file)) in images else _bare(name))
    contents.pair(images, masks)
    return contents if contents.items else None


def _bare(name: str) -> str:
    return MASK_ENDING.sub("", name)


def _name(file: str) -> str:
    place, _, name = file.rpartition("/")
    return _place(place)[1] + stem(name)


@lru_cache(maxsize=4096)
def _place(path: str) -> tuple[Role | None, str]:
    """What a folder holds, and its path without the word that says so: `a/train_masks` gives mask and `a/train/`."""
    folders = path.split("/") if path else []
    role: Role | None = None
    for depth in reversed(range(len(folders))):
        found = words(re.sub(r"(?i)^(train|val|test)(?=annot|mask|label|im)", r"\1 ", folders[depth]))
        role = "mask" if MASK_WORDS.intersection(found) else "image" if IMAGE_WORDS.intersection(found) else None
        if role:
            folders[depth] = "_".join(word for word in found if word not in IMAGE_WORDS | MASK_WORDS | FILLER_WORDS)
            break
    return role, "".join(f"{PART_WORDS.get(name.lower(), name)}/" for name in folders if name)
