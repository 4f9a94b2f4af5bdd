"""The layouts that incseg reads. A new one is a file beside this one and a line in `FORMATS`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from PIL import Image

from incseg.data.contents import Contents
from incseg.data.folder import Folder, read_bytes
from incseg.data.formats import ade20k, cityscapes, class_folders, coco, labelme, mask_folders, roboflow, voc
from incseg.data.formats.lookalikes import refuse_lookalikes
from incseg.data.masks import decode_mask
from incseg.errors import UserError, listing


def _draw_mask(content: bytes, path: Path, size: tuple[int, int], shape_ids: dict[str, int]) -> Image.Image:
    return decode_mask(content, path)


@dataclass(frozen=True)
class Format:
    looks_like: str
    find: Callable[[Folder], Contents | None]  # None if the folder has another layout
    # One sample's labels as a mask, from their bytes and path, the image's size and the ids of shapes' labels.
    draw: Callable[[bytes, Path, tuple[int, int], dict[str, int]], Image.Image] = _draw_mask
    fetch: Callable[[Path], bytes] = read_bytes


FORMATS = {  # tried in this order, the most particular first
    "voc": Format(voc.LOOKS_LIKE, voc.find),
    "cityscapes": Format(cityscapes.LOOKS_LIKE, cityscapes.find),
    "ade20k": Format(ade20k.LOOKS_LIKE, ade20k.find),
    "mask-folders": Format(mask_folders.LOOKS_LIKE, mask_folders.find),
    "roboflow": Format(roboflow.LOOKS_LIKE, roboflow.find),
    "labelme": Format(labelme.LOOKS_LIKE, labelme.find, labelme.draw),
    "coco": Format(coco.LOOKS_LIKE, coco.find, coco.draw, coco.fetch),
    "class-folders": Format(class_folders.LOOKS_LIKE, class_folders.find),
}


def recognise(folder: Folder) -> tuple[Folder, str, Contents]:
    """The folder that holds the data, which may be below `folder`; its layout; and what is in it."""
    refuse_lookalikes(folder)
    for inner in folder.unwrapped():
        for name, layout in FORMATS.items():
            if contents := layout.find(inner):
                return inner, name, contents
    kinds = Counter(f"{PurePosixPath(file).parent}/*{PurePosixPath(file).suffix}" for file in folder.files)
    seen = listing(f"{kind} ({count:,})" for kind, count in kinds.most_common()) or "no files"
    accepted = "".join(f"\n  {layout.looks_like}" for layout in FORMATS.values())
    raise UserError(f"{folder.root} is not in a layout that incseg reads. It holds {seen}. Accepted are:{accepted}")
