"""Finding each step's images. continuum reads the masks; incseg also checks the photos and writes the split."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import incseg


def continuum(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    from continuum.scenarios.segmentation import _filter_images

    with clock:
        masks = [str(path) for path in (work / "many/SegmentationClass").glob("train*.png")]
        in_step = _filter_images(masks, [15, 1, 1, 1, 1, 1], list(range(1, 21)), "overlap")
    return lambda: in_step[:, 0].sum()


def ours(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    command = incseg.split
    with clock:
        split = command(work / "many", scenario="15-1", protocol="overlapped", out=work / "many.json", force=True)
    return lambda: len(split.steps[0].train)
