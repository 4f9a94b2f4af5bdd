"""Cityscapes as downloaded: its 34 stored ids are read as the 19 classes that are scored."""

from incseg.data.class_lists import Entry
from incseg.data.contents import Contents, part_of
from incseg.data.folder import Folder, stem

LOOKS_LIKE = "Cityscapes: leftImg8bit/ and gtFine/"
CLASSES = [
    Entry("road", 7, (128, 64, 128)),
    Entry("sidewalk", 8, (244, 35, 232)),
    Entry("building", 11, (70, 70, 70)),
    Entry("wall", 12, (102, 102, 156)),
    Entry("fence", 13, (190, 153, 153)),
    Entry("pole", 17, (153, 153, 153)),
    Entry("traffic light", 19, (250, 170, 30)),
    Entry("traffic sign", 20, (220, 220, 0)),
    Entry("vegetation", 21, (107, 142, 35)),
    Entry("terrain", 22, (152, 251, 152)),
    Entry("sky", 23, (70, 130, 180)),
    Entry("person", 24, (220, 20, 60)),
    Entry("rider", 25, (255, 0, 0)),
    Entry("car", 26, (0, 0, 142)),
    Entry("truck", 27, (0, 0, 70)),
    Entry("bus", 28, (0, 60, 100)),
    Entry("train", 31, (0, 80, 100)),
    Entry("motorcycle", 32, (0, 0, 230)),
    Entry("bicycle", 33, (119, 11, 32)),
]
UNSCORED = frozenset(range(34)) - {entry.id for entry in CLASSES}


def find(folder: Folder) -> Contents | None:
    contents = Contents("the Cityscapes layout", classes=CLASSES, void=UNSCORED)
    masks = _by_name(folder, contents, "_gtFine_labelIds")
    if not masks:
        return None
    contents.pair(_by_name(folder, contents, "_leftImg8bit"), masks)
    return contents


def _by_name(folder: Folder, contents: Contents, ending: str) -> dict[str, str]:
    """Files as `part/frame`. The test part's masks are blank, so it is never used."""
    files = (file for file in folder.images if stem(file).endswith(ending) and part_of(file) != "test")
    return contents.by_name(
        files, lambda file: f"{part_of(file) or 'train'}/{stem(file).rpartition('/')[2].removesuffix(ending)}"
    )
