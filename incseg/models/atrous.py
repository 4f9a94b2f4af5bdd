"""A widely dilated convolution. On a training crop's small map, most of its taps see only padding."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn


class Atrous(nn.Conv2d):
    """3×3, keeping the map's size. oneDNN skips the padding everywhere but in the kernel's gradient."""

    def __init__(self, inputs: int, outputs: int, rate: int) -> None:
        super().__init__(inputs, outputs, 3, padding=rate, dilation=rate, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        if not (self.weight.requires_grad and torch.is_grad_enabled()):
            return super().forward(maps)
        return _SkippingPadding.apply(maps, self.weight.to(maps.dtype), self.dilation[0])


class _SkippingPadding(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, kernel: Tensor, rate: int) -> Tensor:
        context.save_for_backward(maps, kernel)
        context.rate = rate
        return nn.functional.conv2d(maps, kernel, padding=rate, dilation=rate)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (maps, kernel), rate, (gradient,) = context.saved_tensors, context.rate, gradients
        of_kernel = torch.zeros_like(kernel)
        overlaps = product(*(_overlaps(length, rate) for length in maps.shape[2:]))
        for (down, rows_out, rows_in), (right, columns_out, columns_in) in overlaps:
            written, read = gradient[:, :, rows_out, columns_out], maps[:, :, rows_in, columns_in]
            of_kernel[:, :, down, right] = written.movedim(1, -1).flatten(0, 2).T @ read.movedim(1, -1).flatten(0, 2)
        if not context.needs_input_grad[0]:
            return None, of_kernel, None
        return nn.functional.conv_transpose2d(gradient, kernel, padding=rate, dilation=rate), of_kernel, None


def _overlaps(length: int, rate: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one side: each tap, the outputs at which it lies inside the map, and the inputs that it reads there."""
    for tap, shift in enumerate((-rate, 0, rate)):
        if abs(shift) < length:
            before, after = max(0, -shift), max(0, shift)
            yield tap, slice(before, length - after), slice(after, length - before)
