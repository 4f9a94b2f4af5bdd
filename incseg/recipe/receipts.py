"""What `run` has written and from what: so that it repeats nothing, and replaces only its own files."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from incseg.errors import UserError, listing
from incseg.files import check_format, read_json, write_text
from incseg.recipe.commands import Command

FORMAT = 1
FOLDER = ".receipts"


def file_digest(path: Path) -> str | None:
    """None if there is no such file."""
    if not path.is_file():
        return None
    status = path.stat()
    return _digest(path.resolve(), (status.st_ino, status.st_size, status.st_ctime_ns))


@cache
def _digest(path: Path, _version: tuple[int, ...]) -> str:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


class Receipts:
    """One for each file: its digest and, once its command has finished, what it was made from."""

    def __init__(self, out: Path) -> None:
        self.out = out

    def _path(self, file: Path) -> Path:
        return self.out / FOLDER / f"{file.relative_to(self.out)}.receipt"

    def of(self, file: Path) -> dict[str, Any]:
        if not (path := self._path(file)).exists():
            return {}
        receipt = read_json(path)
        check_format(receipt, "receipt", FORMAT, path)
        return receipt

    def _write(self, file: Path, **entries: Any) -> None:
        write_text(self._path(file), json.dumps({"kind": "receipt", "format": FORMAT} | entries))

    def is_ours(self, file: Path) -> bool:
        return (digest := self.of(file).get("digest")) is not None and digest == file_digest(file)

    def refuse_others(self, files: Sequence[Path]) -> None:
        others = [file for file in files if file.exists() and not self.is_ours(file)]
        # Training replaces an interrupted run's progress too. That is ours wherever we have begun a checkpoint.
        unbegun = (file.with_name(f"{file.name}.progress") for file in files if not self.of(file))
        if others := others + [progress for progress in unbegun if progress.exists()]:
            raise UserError(
                "This run would replace files that it did not write, or that were changed since: "
                f"{listing(map(str, others), 4)}. Move them away, or choose another --out."
            )

    def _inputs(self, command: Command) -> str:
        # A split file names the data's place, so its meaning stands for it.
        needs = [need.meaning if need.verb == "split" else self.of(need.out).get("digest") for need in command.needs]
        return hashlib.sha256(json.dumps([command.meaning, needs], sort_keys=True).encode()).hexdigest()

    def unfinished(self, commands: Sequence[Command]) -> list[Command]:
        """Those that were never finished, whose inputs have changed, or that build on such a one."""
        found: list[Command] = []
        for command in commands:
            outdated = any(need in found for need in command.needs)
            if outdated or self.of(command.out).get("inputs") != self._inputs(command) or not self.is_ours(command.out):
                found.append(command)
        return found

    @contextmanager
    def writing(self, files: Sequence[Path]) -> Iterator[None]:
        """Whatever becomes of these files meanwhile is ours, also if the work is interrupted."""
        self.refuse_others(files)
        self._claim(files)
        try:
            yield
        finally:
            self._claim(files)

    def _claim(self, files: Sequence[Path]) -> None:
        """A file that is as it was keeps its receipt, so that giving up a change of settings costs nothing."""
        for file in files:
            if not self.is_ours(file):
                self._write(file, digest=file_digest(file))

    def finish(self, command: Command, **results: Any) -> None:
        self._write(command.out, digest=file_digest(command.out), inputs=self._inputs(command), **results)
