"""A run's progress on disk, so that the same command continues after Ctrl-C, SIGTERM or a crash."""

import copy
import json
import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from incseg.checkpoint import load_tensors, save_tensors
from incseg.errors import UserError, listing
from incseg.files import remove

log = logging.getLogger(__name__)

FORMAT = 1
SECONDS_BETWEEN_SAVES = 120.0


class Journal:
    """Holds the tensors that each finished stage left, and the optimiser of the stage that is under way."""

    def __init__(self, checkpoint: Path, identity: dict[str, Any], restart: bool, writes: bool) -> None:
        self.path = checkpoint.with_name(checkpoint.name + ".progress")
        self.identity = json.loads(json.dumps(identity))
        self.writes = writes
        self.stages: dict[int, dict[str, Any]] = {}
        self.saved_at = time.monotonic()
        self.signalled = False
        if not self.path.exists():
            return
        saved = load_tensors(self.path, "progress", FORMAT)
        earlier = saved["identity"]
        changed = [key for key in sorted(earlier | self.identity) if earlier.get(key) != self.identity.get(key)]
        if not changed:
            self.stages = saved["stages"]
            log.info("Continuing the interrupted run in %s.", self.path)
        elif not restart:
            raise UserError(
                f"{self.path} holds an interrupted run that differs in: {listing(changed)}. "
                "Repeat that command to continue it, or pass --force to start again."
            )

    @torch.no_grad()
    def restore(self, stage: int, tensors: Sequence[Tensor], optimizer: Any, scaler: Any) -> int:
        """Returns the iteration to go on from."""
        if (saved := self.stages.get(stage)) is None:
            return 0
        for tensor, value in zip(tensors, saved["tensors"], strict=True):
            tensor.copy_(value)
        if saved["optimizer"]:
            optimizer.load_state_dict(copy.deepcopy(saved["optimizer"]))
            scaler.load_state_dict(saved["scaler"])
        return saved["iteration"]

    def is_due(self) -> bool:
        return self.signalled or time.monotonic() > self.saved_at + SECONDS_BETWEEN_SAVES

    def record(self, stage: int, iteration: int, tensors: Sequence[Tensor], optimizer: Any, scaler: Any) -> None:
        self.stages[stage] = {
            "iteration": iteration,
            "tensors": [tensor.detach().to("cpu", copy=True) for tensor in tensors],
            "optimizer": optimizer and copy.deepcopy(optimizer.state_dict()),
            "scaler": scaler.state_dict(),
        }
        if self.signalled:
            raise KeyboardInterrupt
        if self.is_due():
            self.save()

    def save(self) -> None:
        if self.writes and self.stages:
            save_tensors({"identity": self.identity, "stages": self.stages}, self.path, "progress", FORMAT)
        self.saved_at = time.monotonic()

    @contextmanager
    def kept_until_done(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.save()
            if self.stages:
                log.warning("Progress is saved in %s. Run the same command to continue.", self.path)
            raise
        if self.writes:
            remove(self.path)

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Lets the iteration under way finish, so that what is saved is consistent."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        numbers = (signal.SIGINT, signal.SIGTERM)
        before = [signal.signal(number, lambda *_: setattr(self, "signalled", True)) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, before, strict=True):
                signal.signal(number, handler)
        if self.signalled:
            raise KeyboardInterrupt
