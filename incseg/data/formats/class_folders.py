"""Classification: a folder for each class, with or without split folders above them."""

import unicodedata

from incseg.data.contents import Contents, Item, part_named
from incseg.data.folder import Folder

LOOKS_LIKE = "classification: CLASS/a.jpg, or train/CLASS/a.jpg and val/CLASS/b.jpg"
# Folders of these names mean a segmentation layout gone wrong, which must not pass for classes.
NOT_CLASSES = {"images", "image", "imgs", "img", "masks", "annotations", "jpegimages", "segmentationclass"}


def find(folder: Folder) -> Contents | None:
    paths = [file.split("/") for file in folder.images]
    parts = {top: part_named(top) for top in {path[0] for path in paths if len(path) > 1}}
    # `train` is also a vehicle: it is a part only if all of its images are in folders.
    with_images = {path[0] for path in paths if len(path) == 2}
    has_parts = any(part and top not in with_images for top, part in parts.items()) and not all(
        parts[top] is None for top in parts.keys() - with_images
    )
    if has_parts and any(parts[top] is None for top in with_images) and "train" not in parts.values():
        has_parts = False
    if not has_parts and all(parts.values()) and len(parts) > 1:
        return None

    depth = int(has_parts)
    contents = Contents("class folders")
    loose = []
    for file, path in zip(folder.images, paths, strict=True):
        if len(path) < depth + 2 or (has_parts and not parts[path[0]]):
            loose.append(file)
        else:
            part = parts[path[0]] if has_parts else None
            contents.items.append(Item(file, file, None, part, unicodedata.normalize("NFC", path[depth])))
    names = {item.class_name for item in contents.items}
    is_wrapper = len(names) == 1 and not any(len(path) == depth + 2 for path in paths)
    if not names or is_wrapper or any(name.lower() in NOT_CLASSES for path in paths for name in path[depth:-1]):
        return None
    contents.warn("Images left out because they are in no class folder", loose)
    return contents
