"""The contests' inputs. Each is made once, untimed, in the work folder, which links to the data."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import incseg
from incseg.data.dataset import Dataset
from incseg.splits import Split, load_split

PHOTOS = 80
MASKS = 10_000
BASE_LENGTHS = {"deeplabv2-resnet50": {}, "deeplabv3-resnet50": {"iterations": 300}}


def voc_split(work: Path) -> Split:
    path = work / "voc.json"
    return load_split(path) if path.exists() else incseg.split(work / "voc", scenario="19-1", out=path)


def deeplab(work: Path, model: str) -> None:
    data = voc_split(work).data
    _linked(data, work / "few", data.train[:1], data.val[:: len(data.val) // PHOTOS][:PHOTOS])
    if not (out := work / f"{model}.pt").exists():
        incseg.train_base(
            split=work / "voc.json", model=model, method="ilt", out=out, no_eval=True, **BASE_LENGTHS[model]
        )


def resnet32(work: Path) -> None:
    if not (out := work / "resnet32.pt").exists():
        incseg.split(work / "cifar", scenario="50-10", order_seed=1993, out=work / "cifar.json", force=True)
        incseg.train_base(split=work / "cifar.json", model="resnet32", method="icarl", out=out)


def many_masks(work: Path) -> None:
    data = voc_split(work).data
    _linked(data, work / "many", list(islice(cycle(data.train), MASKS)), data.val[:1])


def _linked(data: Dataset, root: Path, train: Sequence[str], val: Sequence[str]) -> None:
    """A VOC folder of links to those samples, under the names train0, train1, ..., val0, ..."""
    if root.exists():
        return
    for folder in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (root / folder).mkdir(parents=True)
    (root / "class_names.txt").write_text("\n".join(data.table.names))
    for part, names in (("train", train), ("val", val)):
        for number, name in enumerate(names):
            (root / f"JPEGImages/{part}{number}.jpg").symlink_to(data.root / data.samples[name].image)
            (root / f"SegmentationClass/{part}{number}.png").symlink_to(data.root / str(data.samples[name].label))
        (root / f"ImageSets/Segmentation/{part}.txt").write_text("".join(f"{part}{n}\n" for n in range(len(names))))
