"""Pascal VOC, and the exports of CVAT and of LabelMe's converter, which borrow its layout."""

import re
import unicodedata

from incseg.data.class_lists import numbered, read_lines
from incseg.data.contents import NO_IMAGE, NO_LABELS, Contents, Item, Part, part_named
from incseg.data.folder import IMAGE_SUFFIXES, Folder, stem
from incseg.errors import UserError

LOOKS_LIKE = "Pascal VOC or CVAT masks: JPEGImages/ and SegmentationClass/"
NAMES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
OFFICIAL_ID = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")
IMAGES, MASKS, AUGMENTED_MASKS = "JPEGImages", "SegmentationClass", "SegmentationClassAug"
LISTS = "ImageSets/Segmentation"
AUGMENTED_LIST = re.compile(r"(.*/)?train_?aug\.txt", re.IGNORECASE)


def find(folder: Folder) -> Contents | None:
    mask_folder = f"{MASKS}PNG" if folder.images_in(f"{MASKS}PNG") else MASKS  # older LabelMe
    contents = Contents("the Pascal VOC layout")
    images, masks, augmented = (
        contents.by_name(folder.images_in(place), lambda file: stem(file.partition("/")[2]))
        for place in (IMAGES, mask_folder, AUGMENTED_MASKS)
    )
    if not masks and not augmented:
        return None
    if not images:
        raise UserError(f"{folder.root} has masks but no images in {IMAGES}/. Copy them there, or export with images.")

    lists = _lists(folder, bool(augmented))
    parts = _read_lists(folder, lists, images, contents)
    if not any(part == "train" for part in parts.values()):
        rest: dict[str, Part] = {name: "train" for name in sorted(masks | augmented) if name not in parts}
        parts = rest | parts
    for name, part in parts.items():
        mask = (masks.get(name) if part != "train" else None) or augmented.get(name) or masks.get(name)
        if mask and name in images:
            contents.items.append(Item(name, images[name], mask, part))
    wanted = parts.keys() & images if lists else images.keys()
    contents.warn(NO_LABELS, (images[name] for name in sorted(wanted - masks.keys() - augmented.keys())))
    contents.warn(NO_IMAGE, (masks[name] for name in masks if name not in images))
    contents.warn("Masks left out because no list names them", (masks[name] for name in masks if name not in parts))

    sources = [AUGMENTED_MASKS if augmented else mask_folder, *(file.rpartition("/")[2] for file in lists)]
    contents.description += f" ({', '.join(sources)})"
    if all(OFFICIAL_ID.fullmatch(item.name) for item in contents.items):
        contents.likely_classes = numbered(NAMES)
    return contents


def _lists(folder: Folder, has_augmented: bool) -> dict[str, Part]:
    """The image-set files to follow. One that names no part, like CVAT's `default.txt`, is for training."""
    lists: dict[str, Part] = {}
    for file in folder.files:
        place, _, name = file.rpartition("/")
        if place == LISTS and name.lower().endswith(".txt") and not re.search("trainval|aug", name, re.IGNORECASE):
            lists[file] = part_named(stem(name)) or "train"
    if has_augmented:  # without their list, all of them that are not for validation are used, which comes to the same
        longer = sorted(filter(AUGMENTED_LIST.fullmatch, folder.files), key=lambda file: not file.startswith(LISTS))
        lists = {file: part for file, part in lists.items() if part != "train"} | dict.fromkeys(longer[:1], "train")
    return dict(sorted(lists.items(), key=lambda entry: entry[1] != "train"))


def _read_lists(folder: Folder, lists: dict[str, Part], images: dict[str, str], contents: Contents) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    source: dict[str, str] = {}
    for file, part in lists.items():
        lines = read_lines(folder.root / file)
        if not lines and part == "train":
            contents.problems.append(f"{file} lists no image. Fill it in or remove it.")
        for line in lines:
            name = _listed_name(line, images)
            if name not in images and part != "test":
                contents.problems.append(
                    f"{file} lists '{line}', which is not in {IMAGES}/. Add it or remove the line."
                )
            elif parts.setdefault(name, part) != part and "test" not in (part, parts[name]):
                contents.problems.append(f"'{name}' is in both {source[name]} and {file}. Remove it from one.")
            source.setdefault(name, file)
    return parts


def _listed_name(line: str, images: dict[str, str]) -> str:
    """Lists hold ids, file names, or DeepLab's `/JPEGImages/a.jpg /SegmentationClassAug/a.png`."""
    name = unicodedata.normalize("NFC", line.replace("\\", "/").strip('"'))
    if name in images:
        return name
    name = re.sub(rf"^\.?/?{IMAGES}/|\s+\.?/?{MASKS}.*", "", name)
    return stem(name) if name.lower().endswith(IMAGE_SUFFIXES) else name
