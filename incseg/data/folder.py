"""A folder's files, listed once, and safe access to the files that data names."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from incseg.errors import UserError

MAX_FILES = 5_000_000
MAX_FILE_BYTES = 2**31
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif")
CLUTTER = ("__MACOSX", "@eaDir")  # left by macOS archives and Synology drives


@dataclass(frozen=True)
class Folder:
    root: Path
    files: tuple[str, ...]  # relative to the root, with forward slashes, sorted

    @cached_property
    def images(self) -> tuple[str, ...]:
        return tuple(file for file in self.files if file.lower().endswith(IMAGE_SUFFIXES))

    def images_in(self, subfolder: str) -> list[str]:
        return [file for file in self.images if file.startswith(f"{subfolder}/")]

    def unwrapped(self) -> Iterator["Folder"]:
        """This folder, then each folder below it that holds all of its images, as unpacked archives have."""
        yield self
        wrapper = self.images[0].partition("/")[0] + "/" if self.images else None
        if wrapper and all(file.startswith(wrapper) for file in self.images):
            files = tuple(file.removeprefix(wrapper) for file in self.files if file.startswith(wrapper))
            yield from Folder((self.root / wrapper).resolve(), files).unwrapped()


def list_folder(root: Path) -> Folder:
    """All that is not hidden below `root`, following links."""
    if not root.is_dir():
        remedy = "Give the folder that holds it, and unpack an archive first." if root.exists() else "Check the path."
        raise UserError(f"{root} is not a folder. {remedy}")
    files: list[str] = []
    pending: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        place = (root / prefix).resolve()
        if place in ancestors:  # a link back up
            continue
        try:
            for entry in os.scandir(place):
                if entry.name.startswith(".") or entry.name in CLUTTER:
                    continue
                if entry.is_dir():
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, place)))
                else:
                    files.append(prefix + entry.name)
        except OSError as error:
            raise UserError(f"Cannot list {root / prefix}: {error.strerror}.") from error
        if len(files) > MAX_FILES:
            raise UserError(f"{root} holds more than {MAX_FILES:,} files. Give the data's own folder.")
    return Folder(root, tuple(sorted(files)))


def stem(file: str) -> str:
    """The path without its last suffix."""
    return posixpath.splitext(file)[0]


def inside(root: Path, file: str) -> Path:
    """Where a name from a data or split file points. Links are the owner's choice, so only the name is judged."""
    portable = PureWindowsPath(file)  # knows both kinds of slash, and drives
    if portable.anchor or ".." in portable.parts or "\0" in file:
        raise UserError(f"'{file}' leads outside the data folder {root}. Use a path within that folder.")
    return root / file


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if not path.is_file():  # reading a pipe or a device might never end
            raise UserError(f"{path} is missing.")
        if path.stat().st_size > limit:
            raise UserError(f"{path} is larger than the {limit // 2**20} MB allowed for such a file.")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
