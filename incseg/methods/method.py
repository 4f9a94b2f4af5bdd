"""What a method is: options, stages, and the state that it leaves in the checkpoint."""

from dataclasses import dataclass
from typing import Any, ClassVar

from incseg.checkpoint import State
from incseg.data.dataset import Task
from incseg.history import Lesson
from incseg.methods.schedules import Defaults, increment_defaults
from incseg.models.network import Network
from incseg.settings import Options
from incseg.training.stage import Stages
from incseg.training.step import Step


@dataclass(frozen=True)
class Needs:
    tasks: tuple[Task, ...] = ("segmentation", "classification")
    head: str | None = None  # "linear" or "cosine", if only one will do
    convolutions: bool = False  # 3×3 ones, in the encoder
    state: tuple[str, ...] = ()  # the keys that it reads at the start of a step, and writes at the end


class Method:
    needs: ClassVar[Needs] = Needs()
    options_kind: ClassVar[type[Options]] = Options
    prefers_cosine: ClassVar[bool] = False  # for a base that is trained for this method

    def __init__(self, options: Any, state: State) -> None:
        self.options = options
        self.state = state

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        """The kind of schedule that `learn` follows, and its values unless the user gives others."""
        return increment_defaults(network, lesson)

    def learn(self, step: Step) -> Stages:
        """Grow the network by the step's classes and train it."""
        raise NotImplementedError

    def remember(self, step: Step) -> Stages:
        """Update `state` after a base was trained, or after `learn`."""
        return iter(())
