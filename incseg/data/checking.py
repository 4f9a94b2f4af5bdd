"""Decoding every image and label once, so that no fault waits until training."""

import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from joblib import Parallel, cpu_count, delayed

from incseg.data.contents import Item
from incseg.data.folder import digest, inside, read_bytes
from incseg.data.formats import Format
from incseg.data.images import ImageFacts, inspect_image
from incseg.data.masks import Census, take_census
from incseg.errors import UserError
from incseg.progress import track

MOST_WORKERS = 8
MANY_FILES = 2000  # from here on processes repay their start: much of opening a file holds the interpreter lock
IDLE_SECONDS = 5  # a caller that multiprocessing started cannot exit before its workers, which joblib keeps for 300

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(slots=True)
class Checked:
    item: Item
    image: ImageFacts
    digest: str
    census: Census | None = None
    label_digest: str | None = None


def in_parallel(work: Callable[[Job], Result], jobs: Sequence[Job], layout: Format, title: str) -> Iterator[Result]:
    apart = len(jobs) >= MANY_FILES and layout.fetch is read_bytes  # or each would parse the one large label file
    processes = {
        "backend": "loky",
        "idle_worker_timeout": IDLE_SECONDS,
        # Ctrl-C reaches every process, and each worker would print a traceback. This one stops them.
        "initializer": signal.signal,
        "initargs": (signal.SIGINT, signal.SIG_IGN),
    }
    workers = processes if apart else {"backend": "threading"}
    pool = Parallel(min(MOST_WORKERS, cpu_count()), return_as="generator", **workers)
    return track(pool(map(delayed(work), jobs)), title, len(jobs))


def check_items(
    root: Path, items: Sequence[Item], layout: Format, shape_ids: dict[str, int], problems: list[str]
) -> list[Checked]:
    """The items that are sound. What is wrong with the others is added to `problems`."""
    checked = []
    for result in in_parallel(partial(_check, root, layout, shape_ids), items, layout, "Checking the data"):
        if isinstance(result, Checked):
            checked.append(result)
        else:
            problems += result
    return checked


def _check(root: Path, layout: Format, shape_ids: dict[str, int], item: Item) -> Checked | list[str]:
    if (printable := item.image.encode(errors="replace").decode()) != item.image:
        return [f"The name of {printable} is not UTF-8, so it cannot be recorded. Rename the file."]
    problems = []
    checked = None
    try:
        path = inside(root, item.image)
        content = read_bytes(path)
        checked = Checked(item, inspect_image(content, path), digest(content))
    except UserError as error:
        problems.append(str(error))
    if item.label is not None:
        try:
            path = inside(root, item.label)
            content = layout.fetch(path)
            census = take_census(layout.draw(content, path, checked.image.size if checked else (1, 1), shape_ids), path)
            if checked:
                _check_sizes(checked.image, census, root / item.image, path)
                checked.census, checked.label_digest = census, digest(content)
        except UserError as error:
            problems.append(str(error))
    return checked if checked and not problems else problems


def _check_sizes(image: ImageFacts, census: Census, image_path: Path, label_path: Path) -> None:
    if census.size == image.size:
        return
    remedy = "Labels are never resized: export them again at the image's size."
    if image.turned and census.size == image.size[::-1]:
        remedy = "The labels were drawn without the image's EXIF rotation: remove its orientation tag."
    height, width = image.size
    raise UserError(
        f"{label_path} is {census.size[1]}×{census.size[0]}, but {image_path} is {width}×{height}. {remedy}"
    )
