"""The size at which a network sees an image, and the tiles it is cut into. Also runs on the exporter's symbols."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from incseg.models.catalogue import MODELS, Architecture

LARGEST_BY_DEFAULT = 2048

# The built-in ones would fix the exported model to the example's size.
_max: Callable[[Any, Any], Any] = torch.sym_max
_min: Callable[[Any, Any], Any] = torch.sym_min


class Tiling(NamedTuple):
    rows: int
    columns: int
    height: int  # of one tile
    width: int

    @property
    def size(self) -> tuple[int, int]:
        return self.rows * self.height, self.columns * self.width


def tiling(architecture: Architecture, height: int, width: int) -> Tiling:
    model = MODELS[architecture.model]
    if architecture.task == "classification":
        side = whole_patches(architecture.size or model.smallest, model.patch)
        return Tiling(1, 1, side, side)
    long_side = _max(height, width)
    target = architecture.size or _min(_max(long_side, model.smallest), LARGEST_BY_DEFAULT)
    height, width = (_max(1, (side * target + long_side // 2) // long_side) for side in (height, width))
    rows, columns = ((side + model.tile - 1) // model.tile for side in (height, width))
    return Tiling(rows, columns, *(whole_patches(side, model.patch) for side in (height // rows, width // columns)))


def whole_patches(side: int, patch: int) -> int:
    return _max(1, (side + patch // 2) // patch) * patch


def resized(images: Tensor, size: tuple[int, int], smooth: bool = False) -> Tensor:
    """Float images of that size. Whole pictures that are enlarged several times want the `smooth`, bicubic kind."""
    if not torch.compiler.is_compiling() and images.shape[2:] == size:
        return images.float()
    return functional.interpolate(images.float(), size, mode="bicubic" if smooth else "bilinear", antialias=True)


def cut(images: Tensor, tiles: Tiling) -> Tensor:
    """(batch, 3, *tiles.size) → (batch × rows × columns, 3, height, width)."""
    grid = images.reshape(-1, 3, tiles.rows, tiles.height, tiles.columns, tiles.width)
    return grid.permute(0, 2, 4, 1, 3, 5).reshape(-1, 3, tiles.height, tiles.width)


def stitch(maps: Tensor, tiles: Tiling) -> Tensor:
    """The tiles' maps, put back together: the inverse of `cut`. The result is channels-last."""
    _, channels, height, width = maps.shape
    grid = maps.reshape(-1, tiles.rows, tiles.columns, channels, height, width).permute(0, 1, 4, 2, 5, 3)
    return grid.reshape(-1, tiles.rows * height, tiles.columns * width, channels).permute(0, 3, 1, 2)
