"""Reading users' text files within limits, and writing files so that none is ever half there."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from incseg.errors import UserError

PathLike = str | os.PathLike[str]
Action = Callable[[], object] | None

MAX_JSON_BYTES = 2**30
MAX_TEXT_BYTES = 2**24
MAX_YAML_BYTES = 2**18
MAX_YAML_DEPTH = 16


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def path_list(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


@contextmanager
def atomic_write(path: Path, just_before: Action = None) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` only once all of it is on disk, and `just_before` has been called."""
    partial = _partial(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # left by a run that was killed
        try:
            with partial.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if just_before:
                just_before()
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}. No earlier file was changed.") from error


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def remove(path: Path) -> None:
    """The file, and whatever a killed run left of writing it."""
    path.unlink(missing_ok=True)
    _partial(path).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --out a file name.")
    if path.exists() and not force:
        raise UserError(f"{path} exists. Choose another --out, or pass --force to replace it.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path} is larger than the {limit / 2**20:g} MB allowed for such a file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES))
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply.") from error


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that classes named `no` or `007` survive; refuses repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        keys = [key.value for key, _ in node.value]
        if len(mapping) < len(keys):
            repeated = next(key for key in keys if keys.count(key) > 1)
            raise yaml.YAMLError(f"'{repeated}' is given twice")
        return mapping


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's `key: value` pairs. Values are text, lists and mappings; pydantic gives them their types."""
    text = read_text(path, MAX_YAML_BYTES).replace("\xa0", " ")  # as pasted from a web page
    try:
        depth = 0
        for event in yaml.parse(text, _TextLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):  # a few lines of them can stand for gigabytes
                raise UserError(f"{path} uses the alias *{event.anchor}. Write its value out, or quote the text.")
            if depth > MAX_YAML_DEPTH:
                raise UserError(f"{path} is nested deeper than {MAX_YAML_DEPTH} levels.")
        content = yaml.load(text, _TextLoader) or {}
    except yaml.YAMLError as error:
        reason = " ".join(line.strip() for line in str(error).splitlines() if line.strip() != "^")
        raise UserError(f"{path} is not valid YAML: " + reason.replace('"<unicode string>", ', "")) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of the form 'key: value'.")
    return content


def check_format(content: Any, kind: str, version: int, path: Path) -> None:
    """Refuse what is not one of our `kind` of files, or was written by a later version."""
    if not isinstance(content, dict) or content.get("kind") != kind or not isinstance(content.get("format"), int):
        raise UserError(f"{path} is not an incseg {kind} file.")
    if content["format"] > version:
        raise UserError(f"{path} has format {content['format']}, but this incseg reads up to {version}. Upgrade it.")


def relative_to_file(target: Path, holder: Path) -> Path:
    """How the file `holder` refers to `target`, so that a project folder can be moved whole."""
    return Path(os.path.relpath(target.resolve(), holder.resolve().parent))


def resolve_from_file(stored: Path, holder: Path) -> Path:
    return (holder.resolve().parent / stored).resolve()
