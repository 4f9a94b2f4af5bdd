"""Decoding every image and label once, so that no fault waits until training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from incseg.data.contents import Item
from incseg.data.folder import digest, inside, read_bytes
from incseg.data.formats import Format
from incseg.data.images import ImageFacts, inspect_image
from incseg.data.masks import Census, take_census
from incseg.errors import UserError
from incseg.parallel import read_ahead
from incseg.progress import track

CHUNK = 32  # files per task: handing one tiny image to a thread costs more than decoding it

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(slots=True)
class Checked:
    item: Item
    image: ImageFacts
    digest: str
    census: Census | None = None
    label_digest: str | None = None


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job], title: str) -> Iterator[Result]:
    chunks = (jobs[start : start + CHUNK] for start in range(0, len(jobs), CHUNK))
    done = read_ahead(lambda chunk: [work(job) for job in chunk], chunks)
    return track((result for chunk in done for result in chunk), title, len(jobs))


def check_items(
    root: Path, items: Sequence[Item], layout: Format, shape_ids: dict[str, int], problems: list[str]
) -> list[Checked]:
    """The items that are sound. What is wrong with the others is added to `problems`."""
    checked = []
    for result in in_threads(lambda item: _check(root, item, layout, shape_ids), items, "Checking the data"):
        if isinstance(result, Checked):
            checked.append(result)
        else:
            problems += result
    return checked


def _check(root: Path, item: Item, layout: Format, shape_ids: dict[str, int]) -> Checked | list[str]:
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
