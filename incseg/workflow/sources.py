"""What `--data` means to a model that already has data: its own, moved, or a new folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from incseg.data.classes import match_name
from incseg.data.dataset import Dataset
from incseg.data.scan import open_dataset, relocate
from incseg.errors import UserError, listing
from incseg.files import PathLike, optional_path
from incseg.history import History

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataFlags:
    data: PathLike | None = None
    labels: PathLike | None = None
    ignore: Sequence[str] = ()
    background: str | None = None

    def __post_init__(self) -> None:
        if self.data is None and self.describe_data:
            raise UserError("--labels, --ignore and --background describe --data, and have no effect without it.")

    @property
    def describe_data(self) -> bool:
        return bool(self.labels or self.ignore or self.background)

    def open(self) -> Dataset:
        assert self.data is not None
        labels = optional_path(self.labels)
        return open_dataset(Path(self.data), labels=labels, ignore=self.ignore, background=self.background)


def find_moved(history: History, flags: DataFlags) -> tuple[History, int] | None:
    """If `--data` is data that the model has met: the history with its new place, and which split it is."""
    if flags.data is None:
        return None
    for index, split in reversed(list(enumerate(history.splits))):
        if moved := relocate(split.data, Path(flags.data)):
            # The same masks under other class names are other data.
            if flags.describe_data and _meanings(flags.open(), split.data) != _meanings(split.data, split.data):
                continue
            log.info("%s is data that the model already knows, so its split continues.", flags.data)
            return history.with_split(index, split.moved_to(moved.root)), index
    return None


def _meanings(data: Dataset, spelled_as: Dataset) -> dict[int, str | None]:
    return {code: match_name(data.table.names[at], spelled_as.table.names) for code, at in data.table.codes.items()}


def named_by(data: Dataset, typed: Sequence[str]) -> Dataset:
    """Gives masks that have only ids the names from `--classes`, in the order of their ids."""
    table = data.table
    if table.named or not typed:
        return data
    names = [name.strip() for value in typed for name in value.split(",") if name.strip()]
    if len(set(names) - {table.background}) != len(table.foreground):
        raise UserError(
            f"The masks in {data.root} have the ids {listing(table.foreground)}, but --classes names {listing(names)}. "
            "Give one name for each id, or use --labels FILE."
        )
    renamed = dict(zip(table.foreground, names, strict=True))
    return replace(data, table=replace(table, names=tuple(renamed.get(name, name) for name in table.names), named=True))
