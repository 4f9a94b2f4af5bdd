"""What a method hands to the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from incseg.settings import Schedule

Terms = dict[str, Tensor]  # named losses, already weighted; the loop minimises their sum


@dataclass(frozen=True)
class Stage:
    name: str
    groups: Sequence[tuple[Sequence[nn.Parameter], float]]  # parameters, and their multiple of the schedule's rate
    schedule: Schedule
    iterations: int
    batches: Callable[[int], Iterator[Any]]  # from that iteration on; the same ones every time
    losses: Callable[[Any], Terms]
    after_update: Callable[[], object] = lambda: None

    @property
    def parameters(self) -> list[nn.Parameter]:
        return [parameter for parameters, _ in self.groups for parameter in parameters]


Stages = Iterator[Stage]  # a generator resumes once the stage it yielded has been trained
