"""CUDA's placement rules on a CPU, with real values: which tensors are "there", and when the host must wait."""

import traceback
import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import incseg

CUDA = torch.device("cuda", 0)
MAY_MIX = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "backward", "_fused_", "_foreach_")
INDEXING = ("__getitem__", "__setitem__")
WAITING = ("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique", "bincount")


class PretendCuda(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.storages = weakref.WeakSet()
        self.waits = []  # the line of each call that would wait for the device

    def run(self, work, item):
        with self:
            return work(item)

    def is_there(self, tensor):
        return tensor.untyped_storage() in self.storages

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = any(map(self.is_there, tensors))
        if function == Tensor.device.__get__ and there:
            return CUDA
        if name == "pin_memory":
            assert not there, "only a CPU tensor can be pinned"
            return args[0]
        if name in ("to", "cpu"):
            return self._move(args[0], ["cpu"] if name == "cpu" else args[1:], kwargs)
        assert not (there and name in ("numpy", "__array__")), "a CUDA tensor cannot become an array"
        if there and not name.startswith(MAY_MIX):
            self._check_mixing(name, args, tensors)
        masked = name in INDEXING and any(getattr(leaf, "dtype", None) == torch.bool for leaf in tree_leaves(args[1]))
        if there and (name in WAITING or masked):
            self._wait()
        if kwargs.get("device") is not None and (there := torch.device(kwargs["device"]).type == "cuda"):
            kwargs["device"] = "cpu"
        result = function(*args, **kwargs)
        return self._mark(result) if there and name != "copy_" else result

    def _check_mixing(self, name, args, tensors):
        if name in INDEXING:  # a CUDA tensor takes CPU indices, but not the other way round
            assert self.is_there(args[0]), "a CPU tensor is indexed or filled from the device"
            tensors = [value for value in args[2:] if isinstance(value, Tensor)]
        assert all(self.is_there(tensor) or tensor.ndim == 0 for tensor in tensors), f"{name} mixes devices"

    def _move(self, tensor, args, kwargs):
        was = goes = self.is_there(tensor)
        rest = []
        for value in [*args, kwargs.pop("device", None)]:
            if isinstance(value, Tensor):
                goes, kwargs["dtype"] = self.is_there(value), value.dtype
            elif isinstance(value, str | torch.device):
                goes = torch.device(value).type == "cuda"
            elif isinstance(value, torch.dtype):
                kwargs["dtype"] = value
            elif value is not None:
                rest.append(value)
        if goes != was and not (kwargs.pop("non_blocking", False) or any(rest)):
            self._wait()
        moved = tensor.to(**kwargs | {"copy": goes != was or kwargs.get("copy", False)})
        return self._mark(moved) if goes else moved

    def _mark(self, result):
        self.storages.update(leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, Tensor))
        return result

    def _wait(self):
        """Optimisers group tensors by their true device, so only incseg's own calls are counted."""
        caller = next(frame for frame in reversed(traceback.extract_stack(limit=4)) if frame.filename != __file__)
        if caller.filename.startswith(incseg.__path__[0]):
            self.waits.append(caller.line)
