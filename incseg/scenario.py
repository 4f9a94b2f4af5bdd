"""Which images and labels a step sees: set logic on "which classes are in which image"."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from incseg.errors import UserError

# "folder" is for data taken as it comes: each step has every image.
Protocol = Literal["sequential", "disjoint", "overlapped", "folder"]
BENCHMARK_PROTOCOLS: tuple[Protocol, ...] = ("sequential", "disjoint", "overlapped")


def shuffled_order(classes: Sequence[str], seed: int) -> list[str]:
    """The field's class order for a seed, which needs NumPy's legacy generator."""
    if not 0 <= seed < 2**32:
        raise UserError(f"--order-seed {seed} must be between 0 and 2³² - 1.")
    return [classes[position] for position in np.random.RandomState(seed).permutation(len(classes))]


def step_sizes(scenario: str) -> tuple[int, int]:
    """`15-1` → 15 classes first, then 1 a step."""
    if not (match := re.fullmatch(r"([1-9][0-9]{0,5})-([1-9][0-9]{0,5})", scenario.strip())):
        raise UserError(f"--scenario {scenario} must be two counts, such as 15-1: the base classes, then each step's.")
    return int(match[1]), int(match[2])


def cut_into_steps(order: Sequence[str], base: int, step_size: int) -> list[tuple[str, ...]]:
    later = range(base, len(order), step_size)
    return [tuple(order[:base]), *(tuple(order[start : start + step_size]) for start in later)]


def training_images(
    present: Mapping[str, set[str]], new: Collection[str], future: Collection[str], protocol: Protocol
) -> tuple[str, ...]:
    """The images of a step that adds `new` while `future` is still unknown. `present` has each image's classes."""
    if protocol == "folder":
        return tuple(present)
    excluded = set() if protocol == "overlapped" else set(future)
    wanted = set(new)
    return tuple(name for name, classes in present.items() if classes & wanted and not classes & excluded)


def labels_old_classes(protocol: Protocol) -> bool:
    """Whether a step sees old classes' labels, where the data has any. Otherwise they are background."""
    return protocol in ("sequential", "folder")
