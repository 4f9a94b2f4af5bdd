"""Masks in the same folder as their images, as Roboflow's semantic segmentation export has them."""

import re

from incseg.data.contents import Contents
from incseg.data.folder import Folder, stem

LOOKS_LIKE = "Roboflow masks: a.jpg and a_mask.png in one folder"
MASK_ENDING = re.compile(r"[_-](mask|label|gt|seg|segmentation)$", re.IGNORECASE)


def find(folder: Folder) -> Contents | None:
    masks = [file for file in folder.images if MASK_ENDING.search(stem(file))]
    if not masks:
        return None
    contents = Contents("masks beside their images")
    images = contents.by_name(file for file in folder.images if not MASK_ENDING.search(stem(file)))
    contents.pair(images, contents.by_name(masks, lambda file: MASK_ENDING.sub("", stem(file))))
    return contents if contents.items else None
