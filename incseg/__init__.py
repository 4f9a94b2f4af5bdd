"""Teach a trained image model new classes without its old training images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from incseg.errors import UserError

if TYPE_CHECKING:
    from incseg.workflow.evaluating import evaluate
    from incseg.workflow.exporting import export
    from incseg.workflow.predicting import predict
    from incseg.workflow.running import run
    from incseg.workflow.splitting import split
    from incseg.workflow.training import increment, train_base
    from incseg.workflow.visualizing import visualize

__version__ = "0.1.0"
__all__ = ["UserError", "evaluate", "export", "increment", "predict", "run", "split", "train_base", "visualize"]

_MODULES = {
    "split": "splitting",
    "train_base": "training",
    "increment": "training",
    "evaluate": "evaluating",
    "visualize": "visualizing",
    "predict": "predicting",
    "export": "exporting",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    """Loads a command when it is first used, so that `--help` and `split` never wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'incseg' has no attribute '{name}'")
    return getattr(import_module(f"incseg.workflow.{_MODULES[name]}"), name)
