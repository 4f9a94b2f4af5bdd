"""Device, precision and processes. No other module asks what hardware it runs on."""

import atexit
import ctypes
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from incseg.errors import UserError

Item = TypeVar("Item")

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, NEVER = -1, -3, -1  # see mallopt(3)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    rank: int = 0
    processes: int = 1

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def writes_files(self) -> bool:
        return self.rank == 0

    @property
    def batch_pixels(self) -> int:
        """How many pixels to run through a network at once when nothing is trained. CPUs want to stay in cache."""
        return 2**19 if self.device.type == "cpu" else 2**23

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.precision != "fp32")

    def put(self, tensor: Tensor) -> Tensor:
        """Copy to the device without waiting for the work that is queued there."""
        if self.device.type == "cuda" and tensor.device.type == "cpu":
            tensor = tensor.pin_memory()
        return tensor.to(self.device, non_blocking=True)

    def place(self, module: nn.Module) -> None:
        module.to(self.device).to(memory_format=torch.channels_last)

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This process's part of the work."""
        return items[self.rank :: self.processes]

    def gather(self, value: Any) -> list[Any]:
        """Every process's `value`, in order of rank."""
        values = [value] * self.processes
        if self.processes > 1:
            distributed.all_gather_object(values, value)
        return values


def choose_runtime(device: str = "auto", precision: str = "auto") -> Runtime:
    """The fastest device and precision at hand, joined to the other processes if `torchrun` started this one."""
    chosen = _choose_device(device)
    if precision == "auto":
        precision = _fastest_precision(chosen)
    if precision not in PRECISIONS:
        raise UserError(f"--precision {precision}: choose from auto, {', '.join(PRECISIONS)}.")
    if precision == "fp16" and chosen.type != "cuda":
        raise UserError("--precision fp16 needs a CUDA device. Use bf16 or fp32.")
    if chosen.type == "cpu":
        _reuse_freed_memory()
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return Runtime(chosen, precision)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Runtime(chosen, precision, distributed.get_rank(), distributed.get_world_size())


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (index and not index.isdecimal()):
        raise UserError(f"--device {name}: choose from auto, cpu, cuda, cuda:N.")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise UserError(f"--device {name}: torch sees {torch.cuda.device_count()} CUDA devices. Try --device cpu.")
    torch.cuda.set_device(number)
    return torch.device("cuda", number)


def _fastest_precision(device: torch.device) -> str:
    """Half precision only where the hardware has it: emulated, it is slower than fp32."""
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _reuse_freed_memory() -> None:
    """By default glibc hands large tensors back to the system, and each iteration faults their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((M_MMAP_THRESHOLD, 2**25), (M_TRIM_THRESHOLD, NEVER)):
            ctypes.CDLL(None).mallopt(option, size)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """A loss's mean over the whole batch, 0 if nothing counts.

    Each process divides by the average count, so that averaging their gradients gives that of one large batch.
    """
    count = weights.sum(dtype=torch.float32)
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(count)
        count /= distributed.get_world_size()
    return (values * weights).sum() / count.clamp(min=1e-6)
