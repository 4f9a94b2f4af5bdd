"""Fetching the benchmarks through torchvision, and laying them out as data that incseg reads."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from PIL import Image

from incseg.data.class_lists import read_lines
from incseg.data.formats import voc
from incseg.errors import UserError, suggestion
from incseg.files import write_text
from incseg.progress import track

log = logging.getLogger(__name__)


def download(name: str, folder: Path) -> Path:
    """Put the benchmark under `folder`, unless it is there, and return the folder to open."""
    if name not in BENCHMARKS:
        raise UserError(f"--download does not know '{name}'. {suggestion(name, BENCHMARKS)}")
    try:
        return BENCHMARKS[name](folder)
    except (OSError, HTTPException, RuntimeError) as error:  # torchvision reports a wrong checksum as the last
        raise UserError(
            f"Cannot download {name} into {folder}: {error}. Try again, or put the original archives in that folder."
        ) from error


def _voc(folder: Path) -> Path:
    """VOC 2012 with the papers' training list: VOC's own and all of SBD, less VOC's validation images."""
    root = folder / "VOCdevkit" / "VOC2012"
    if (root / voc.AUGMENTED_MASKS).is_dir():
        return root
    from scipy.io import loadmat
    from torchvision.datasets import SBDataset, VOCSegmentation
    from torchvision.datasets.utils import download_and_extract_archive

    log.info("Downloading Pascal VOC 2012 and SBD into %s.", folder)
    VOCSegmentation(folder, year="2012", download=True)
    own, val = (set(read_lines(root / voc.LISTS / f"{part}.txt")) for part in ("train", "val"))
    with _whole_or_absent(root / voc.AUGMENTED_MASKS) as masks:
        # SBDataset(download=True) cannot be run a second time, so it could not resume.
        download_and_extract_archive(SBDataset.url, folder, masks / "sbd", SBDataset.filename, SBDataset.md5)
        sbd = masks / "sbd" / "benchmark_RELEASE" / "dataset"
        names = sorted(own.union(read_lines(sbd / "train.txt"), read_lines(sbd / "val.txt")) - val)
        for name in track(names, "Converting masks", len(names)):
            if name in own:  # VOC's masks are the finer ones
                shutil.copyfile(root / voc.MASKS / f"{name}.png", masks / f"{name}.png")
            else:
                ids = loadmat(sbd / "cls" / f"{name}.mat")["GTcls"][0]["Segmentation"][0]
                Image.fromarray(ids).save(masks / f"{name}.png")
        shutil.rmtree(masks / "sbd")
        write_text(root / voc.LISTS / "train_aug.txt", "\n".join(names) + "\n")
        write_text(root / "class_names.txt", "\n".join(voc.NAMES) + "\n")
    return root


def _cifar100(folder: Path) -> Path:
    root = folder / "cifar100"
    if root.is_dir():
        return root
    from torchvision.datasets import CIFAR100

    log.info("Downloading CIFAR-100 into %s.", folder)
    with _whole_or_absent(root) as staging:
        for part in ("train", "test"):
            images = CIFAR100(folder, train=part == "train", download=True)
            for number in track(range(len(images)), f"Writing {part} images", len(images)):
                image, label = images[number]
                place = staging / part / images.classes[label]
                place.mkdir(parents=True, exist_ok=True)
                image.save(place / f"{number:05}.png")
    return root


@contextmanager
def _whole_or_absent(target: Path) -> Iterator[Path]:
    """A hidden folder that becomes `target` once it is complete."""
    staging = target.with_name(f".{target.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    yield staging
    staging.rename(target)


BENCHMARKS: dict[str, Callable[[Path], Path]] = {"voc": _voc, "cifar100": _cifar100}
