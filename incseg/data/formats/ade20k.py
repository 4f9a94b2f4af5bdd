"""ADE20K's 150-class benchmark: folders of images and masks, in which 0 is not a background but unscored."""

import re
from dataclasses import replace

from incseg.data.contents import Contents
from incseg.data.folder import Folder
from incseg.data.formats import mask_folders

LOOKS_LIKE = "ADE20K: images/, annotations/ and objectInfo150.txt"
OFFICIAL_FILE = re.compile(r"(^|/)(objectInfo150\.|ADE_(train|val)_\d{8}\.)", re.IGNORECASE)


def find(folder: Folder) -> Contents | None:
    if any(map(OFFICIAL_FILE.search, folder.files)) and (contents := mask_folders.find(folder)):
        return replace(contents, description="the ADE20K layout", void=frozenset({0}))
    return None
