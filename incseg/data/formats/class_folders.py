"""Classification: a folder for each class, with or without split folders above them."""

import unicodedata
from collections import defaultdict

from incseg.data.contents import Contents, Item, part_named
from incseg.data.folder import Folder, read_bytes, stem
from incseg.data.images import opened
from incseg.errors import UserError

LOOKS_LIKE = "classification: CLASS/a.jpg, or train/CLASS/a.jpg and val/CLASS/b.jpg"
NOT_CLASSES = {"images", "image", "imgs", "img", "annotations", "jpegimages", "segmentationclass", "leftimg8bit"}
MOST_MASK_COLOURS = 32


def find(folder: Folder) -> Contents | None:
    paths = {file: file.split("/") for file in folder.images}
    tops = {path[0] for path in paths.values() if len(path) > 1}
    # `train` is also a vehicle, so a folder is a part only if all of its images are in folders of their own.
    flat = {path[0] for path in paths.values() if len(path) == 2}
    parts = {top: part for top in tops - flat if (part := part_named(top))}
    depth = 1 if parts else 0
    in_class = {file: path for file, path in paths.items() if len(path) > depth + 1 and (not parts or path[0] in parts)}

    names = {path[depth] for path in in_class.values()}
    if len(names) <= 1 and not any(len(path) == depth + 2 for path in in_class.values()):
        return None  # nothing, or one folder wrapped around the data
    if len(names) > 1 and all(map(part_named, names)):
        return None
    if any(name.lower() in NOT_CLASSES for path in in_class.values() for name in path[depth:-1]):
        return None
    _refuse_masks(folder)
    contents = Contents("class folders")
    contents.items = [
        Item(file, file, None, parts.get(path[0]), unicodedata.normalize("NFC", path[depth]))
        for file, path in in_class.items()
    ]
    contents.warn(
        "Images left out because they are in no class folder", (file for file in paths if file not in in_class)
    )
    return contents


def _refuse_masks(folder: Folder) -> None:
    """Images and masks in folders with unforeseen names must not be learned as two classes."""
    namesakes = defaultdict(list)
    for file in folder.images:
        namesakes[stem(file).rpartition("/")[2]].append(file)
    pairs = [files for files in namesakes.values() if len(files) == 2]
    if len(pairs) > len(namesakes) / 2 and all(_is_image_and_mask(folder, pair) for pair in pairs[:5]):
        raise UserError(
            f"In {folder.root}, {' and '.join(pairs[0])} look like an image and its mask, not like two classes. "
            "Put them in folders named images and masks."
        )


def _is_image_and_mask(folder: Folder, pair: list[str]) -> bool:
    sizes, is_flat = set(), set()
    for path in (folder.root / file for file in pair):
        try:
            with opened(read_bytes(path), path) as image:
                sizes.add(image.size)
                is_flat.add(image.convert("RGBA").getcolors(MOST_MASK_COLOURS) is not None)
        except UserError:
            return False  # it is reported with the other damaged files
    return len(sizes) == 1 and len(is_flat) == 2
