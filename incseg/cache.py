"""Embeddings on disk, by image content and encoder. Any entry may vanish or be damaged: it is then computed again."""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import torch
from platformdirs import user_cache_path
from torch import Tensor

from incseg.errors import UserError

DEFAULT_GIGABYTES = 20
HEADER = struct.Struct("<4I")  # checksum of the rest, rows, columns, channels
SUFFIX = ".f16"


class EmbeddingCache:
    def __init__(self, encoder_key: str) -> None:
        self.root = Path(os.environ.get("INCSEG_CACHE") or user_cache_path("incseg")) / "embeddings"
        self.folder = self.root / encoder_key
        try:
            self.bound = int(float(os.environ.get("INCSEG_CACHE_GB") or DEFAULT_GIGABYTES) * 1e9)
        except (ValueError, OverflowError) as error:
            raise UserError(f"INCSEG_CACHE_GB={os.environ['INCSEG_CACHE_GB']} must be a number.") from error
        self.written = 0

    def _path(self, image_digest: str) -> Path:
        return self.folder / (image_digest.encode().hex() + SUFFIX)

    def get(self, image_digest: str) -> Tensor | None:
        """(rows, columns, channels) float16."""
        path = self._path(image_digest)
        try:
            content = bytearray(path.read_bytes())
            checksum, *shape = HEADER.unpack_from(content)
        except (OSError, struct.error):
            return None
        if zlib.crc32(memoryview(content)[4:]) != checksum or not all(shape):
            return None
        with suppress(OSError):
            os.utime(path)  # recently used entries are the last to go
        return torch.frombuffer(content, dtype=torch.float16, offset=HEADER.size).view(shape)

    def put(self, image_digest: str, embedding: Tensor) -> None:
        """The checksum stands in for a lock: a reader that meets a write in progress sees a damaged entry."""
        body = HEADER.pack(0, *embedding.shape)[4:] + embedding.cpu().numpy().tobytes()
        with suppress(OSError):  # a full or read-only cache only costs time
            self.folder.mkdir(parents=True, exist_ok=True)
            self._path(image_digest).write_bytes(struct.pack("<I", zlib.crc32(body)) + body)
        self.written += len(body)
        if self.written > self.bound / 20:
            self.trim()

    def trim(self) -> None:
        """If anything was added, delete the least recently used entries until the cache is within its bound."""
        if not self.written:
            return
        self.written = 0
        entries = []
        for folder in self.root.glob("*/"):
            with suppress(OSError), os.scandir(folder) as files:  # another run may be trimming too
                for file in files:  # several times faster than pathlib, and there may be millions
                    if file.name.endswith(SUFFIX):
                        entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
        excess = sum(size for _, size, _ in entries) - self.bound
        for _, size, path in sorted(entries):
            if excess <= 0:
                break
            excess -= size
            with suppress(OSError):
                Path(path).unlink()
