"""Every command on a pretended CUDA device, so that a tensor in the wrong place fails without one."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pretend_cuda import CUDA, PretendCuda

import incseg
from incseg.methods import METHODS

PAIRINGS = [(name, task) for name, method in METHODS.items() for task in method.needs.tasks]


@pytest.fixture
def pretend(monkeypatch):
    def enter():
        device = PretendCuda()

        class Pool(ThreadPoolExecutor):  # the pretence holds only in threads that enter it
            def submit(self, work, item):
                return super().submit(device.run, work, item)

        monkeypatch.setattr("incseg.parallel.ThreadPoolExecutor", Pool)
        monkeypatch.setattr("incseg.runtime._choose_device", lambda name: CUDA)
        monkeypatch.setattr("incseg.runtime._fastest_precision", lambda device: "fp32")
        monkeypatch.setattr("incseg.training.loop.SECONDS_BETWEEN_LOOKS", float("inf"))
        return device

    return enter


@pytest.mark.parametrize(
    "mistake", [lambda x: x + torch.ones(2), lambda x: x.numpy(), lambda x: torch.ones(2)[x.long()]]
)
def test_the_pretence_catches_what_cuda_would(mistake):
    with PretendCuda() as device:
        there = torch.ones(2, device=CUDA) * 1
        assert (there.device, there.cpu().device.type) == (CUDA, "cpu")
        with pytest.raises(AssertionError):
            mistake(there)
        assert device.is_there(there[torch.tensor([0])])


@pytest.mark.parametrize(("method", "task"), PAIRINGS)
def test_a_step_keeps_its_tensors_together_and_its_iterations_do_not_wait(shared_base, pretend, tmp_path, method, task):
    start, waits = shared_base(task, method), []
    for iterations in (1, 3):
        with pretend() as device:
            result = incseg.increment(start, iterations=iterations, out=tmp_path / f"{iterations}.pt")
        waits.append(Counter(device.waits))
    assert result.metrics["settings"]["device"] == "cuda"
    # How many regions a batch of crops has is known only on the device.
    assert [line for line in waits[1] - waits[0] if "areas.nonzero()" not in line] == []


@pytest.mark.parametrize("task", ["segmentation", "classification"])
@pytest.mark.parametrize("model", ["tiny", "dinov2-small"])
def test_the_other_commands_keep_their_tensors_together(
    shape_data, shallow_transformer, pretend, tmp_path, monkeypatch, task, model
):
    monkeypatch.chdir(tmp_path)
    incseg.split(shape_data[task], scenario="4-1", protocol="overlapped")
    with pretend():
        incseg.train_base(split="split.json", model=model, weights="none", size=28, iterations=2)
        trained = incseg.increment("m0.pt", iterations=2)
        assert incseg.evaluate("m1.pt")["confusion"] == trained.metrics["confusion"]
        assert incseg.predict("m1.pt", sorted(shape_data[task].rglob("*.png"))[0])
        assert incseg.visualize(["m0.pt", "m1.pt"]).is_file()
