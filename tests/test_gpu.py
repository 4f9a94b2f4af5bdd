"""These run wherever there is a CUDA device."""

import warnings

import pytest
import torch

import incseg
from incseg.methods import METHODS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
@pytest.mark.parametrize(
    ("method", "task"), [(name, task) for name, kind in METHODS.items() for task in kind.needs.tasks]
)
def test_a_model_trained_on_cuda_scores_alike_on_the_cpu(shared_base, tmp_path, method, task, precision):
    result = incseg.increment(
        shared_base(task, method), out=tmp_path / "m1.pt", device="cuda", precision=precision, iterations=30
    )
    assert result.metrics["settings"]["device"] == "cuda"
    on_cpu = incseg.evaluate(result.checkpoint, device="cpu", precision="fp32")
    assert on_cpu["accuracy"] == pytest.approx(result.metrics["accuracy"], abs=5)


def test_waiting_for_the_device_does_not_grow_with_the_iterations(shared_base, tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr("incseg.training.loop.SECONDS_BETWEEN_LOOKS", float("inf"))
    start, waits = shared_base(), []
    warnings.simplefilter("always")
    torch.cuda.set_sync_debug_mode("warn")
    try:
        for iterations in (20, 120):
            recwarn.clear()
            incseg.increment(
                start, out=tmp_path / f"{iterations}.pt", device="cuda", iterations=iterations, no_eval=True
            )
            waits.append(sum("synchroniz" in str(warning.message) for warning in recwarn))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < waits[1] < waits[0] + 50
