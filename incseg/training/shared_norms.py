"""BatchNorm over the batches of all processes. Unlike torch's SyncBatchNorm it also runs, and is tested, on CPUs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributed, nn


@contextmanager
def shared_norms(network: nn.Module, processes: int) -> Iterator[None]:
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d) and layer.training]
    for norm in norms * (processes > 1):
        vars(norm)["forward"] = partial(_normalise, norm, processes)
    try:
        yield
    finally:
        for norm in norms:
            vars(norm).pop("forward", None)


class _Summed(torch.autograd.Function):
    """Over the processes. Each one's loss depends on the sum, so the gradients are summed too."""

    @staticmethod
    def forward(_context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(_context: Any, *gradients: Tensor) -> Tensor:
        return _Summed.forward(None, *gradients)


def _normalise(norm: Any, processes: int, maps: Tensor) -> Tensor:
    """Every process has a batch of the same size, so their moments are averaged."""
    variance, mean = torch.var_mean(maps.float(), (0, 2, 3), correction=0)
    mean, square = _Summed.apply(torch.stack([mean, variance + mean.square()])) / processes
    variance = (square - mean.square()).clamp(min=0)
    with torch.no_grad():
        count = processes * maps[:, 0].numel()
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
    scale = norm.weight * (variance + norm.eps).rsqrt()
    return torch.addcmul((norm.bias - mean * scale)[:, None, None], maps, scale[:, None, None]).to(maps.dtype)
