"""Exports that users bring but that cannot be read: each gets its own remedy, and none passes for another layout."""

import re

from incseg.data.class_lists import read_lines
from incseg.data.folder import Folder
from incseg.errors import UserError

BY_FILE_NAME = {
    r"(^|/)task-\d+-annotation-\d+-by-.*\.png$": (
        "Label Studio's brush PNGs, which do not say which image they belong to. Export the project as COCO instead."
    ),
    r"(^|/)ADE_\w+_parts_\d+\.png$": (
        "the full ADE20K release, which is not the 150-class benchmark. Use ADEChallengeData2016 instead."
    ),
}


def refuse_lookalikes(folder: Folder) -> None:
    for pattern, what in BY_FILE_NAME.items():
        if any(map(re.compile(pattern).search, folder.images)):
            raise UserError(f"{folder.root} holds {what}")
    table = next((file for file in folder.files if file.rpartition("/")[2] == "_classes.csv"), None)
    if table and "".join(read_lines(folder.root / table)[:1]).lower().startswith("filename"):
        raise UserError(f"{folder.root} is Roboflow's multi-label export. Export it as 'Folder Structure' instead.")
