"""What the readers of JSON annotations share: finding the files and their images, and checking their content."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from incseg.data.contents import Part, part_of
from incseg.data.folder import Folder, read_bytes
from incseg.errors import UserError
from incseg.files import MAX_JSON_BYTES

MAX_OVERHANG = 10  # a shape may reach this many image sizes from the corner; drawing takes time and memory by length

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


Model = TypeVar("Model", bound=Record)


def parse(model: type[Model], content: Any, path: Path) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise UserError(f"{path} is malformed at {place}: {first['msg']}. Export it again.") from error


def json_files(folder: Folder) -> list[str]:
    return [file for file in folder.files if file.lower().endswith(".json")]


def has_keys(path: Path, *keys: str) -> bool:
    """Whether a JSON file mentions all of `keys`. It is not parsed, so that a damaged file is recognised too."""
    content = read_bytes(path, MAX_JSON_BYTES)
    return all(f'"{key}"'.encode() in content for key in keys)


def check_reach(coordinates: Iterable[float], size: tuple[int, int], path: Path) -> None:
    if max(map(abs, coordinates), default=0) > MAX_OVERHANG * max(size):
        raise UserError(f"{path} has a shape far outside its image. Correct or remove it.")


class ImageIndex:
    """Finds the image that an annotation means. Its path often belongs to another machine, so it is never opened."""

    def __init__(self, images: Sequence[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._by_name[image.rpartition("/")[2].casefold()].append(image)

    def named(self, path: str, part: Part | None) -> list[str]:
        """The images of that file name which are not in another part; the ones that end in `path`, if any do."""
        same_name = self._by_name.get(path.rpartition("/")[2].casefold(), [])
        found = [image for image in same_name if part is None or part_of(image) in (None, part)]
        return [image for image in found if f"/{image}".endswith(f"/{path}")] or found
