"""What several test files need."""

import subprocess
import sys

import torch

from incseg.checkpoint import load_checkpoint


def command(*arguments, check=True, **options):
    """Runs incseg in a new process."""
    done = subprocess.run(
        [sys.executable, "-m", "incseg", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def tensors_of(path):
    saved = load_checkpoint(path)
    return saved.network.state_dict() | saved.state


def assert_same_tensors(first, second):
    torch.testing.assert_close(tensors_of(first), tensors_of(second), rtol=0, atol=0)
