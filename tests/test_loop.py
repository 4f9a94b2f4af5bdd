"""Interruptions, bad numbers and several processes."""

import itertools
import json
import os
import signal
import subprocess
import sys

import pytest
import torch
from support import assert_same_tensors, tensors_of
from torch import nn

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint
from incseg.runtime import choose_runtime
from incseg.settings import Schedule
from incseg.training import loop
from incseg.training.journal import Journal
from incseg.training.stage import Stage


def interrupt_at(monkeypatch, iteration, number=signal.SIGINT):
    """Signals this process in the middle of that iteration, counted over all stages."""
    counter, add = itertools.count(1), loop._Watch.add

    def signalling(watch, terms):
        if next(counter) == iteration:
            signal.raise_signal(number)
        return add(watch, terms)

    monkeypatch.setattr(loop._Watch, "add", signalling)
    return counter


@pytest.mark.parametrize(
    ("method", "task", "iteration", "number"),
    [
        ("feature-replay", "segmentation", 3, signal.SIGINT),
        ("plop", "segmentation", 3, signal.SIGTERM),
        ("ssre", "segmentation", 6, signal.SIGINT),
        ("tpcil", "classification", 2, signal.SIGTERM),
        *(("mnemonics", "classification", iteration, signal.SIGINT) for iteration in (4, 8, 13, 20)),
    ],
)
def test_an_interrupted_run_continues_to_the_same_bits(
    shared_base, tmp_path, monkeypatch, method, task, iteration, number
):
    start, options = shared_base(task, method), {"iterations": 6, "no_eval": True}
    options |= {"pixel_epochs": 3, "balancing_epochs": 3} if method == "mnemonics" else {}
    with monkeypatch.context() as patch:
        counter = interrupt_at(patch, 0)
        unbroken = incseg.increment(start, out=tmp_path / "unbroken.pt", **options).checkpoint
        total = next(counter)
    counter = interrupt_at(monkeypatch, iteration, number)
    with pytest.raises(KeyboardInterrupt):
        incseg.increment(start, out=tmp_path / "m1.pt", **options)
    with pytest.raises(UserError, match="differs in: lr"):
        incseg.increment(start, out=tmp_path / "m1.pt", lr=0.123, **options)
    assert_same_tensors(unbroken, incseg.increment(start, out=tmp_path / "m1.pt", **options).checkpoint)
    assert next(counter) == total
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m1.pt", "unbroken.pt"]


def test_the_classifiers_rate_moves_nothing_else(shared_base, tmp_path):
    def weights(factor):
        options = {"loss": "none", "iterations": 1, "no_eval": True, "classifier_lr_factor": factor}
        trained = incseg.increment(shared_base(), out=tmp_path / f"{factor}.pt", **options)
        return load_checkpoint(trained.checkpoint).network.state_dict()

    once, twice, thrice = map(weights, (1, 2, 3))
    assert {name for name in once if not once[name].equal(twice[name])} == {"classifier.weight", "classifier.bias"}
    torch.testing.assert_close(once["classifier.weight"] + thrice["classifier.weight"], 2 * twice["classifier.weight"])


def test_another_seed_gives_another_model(shared_base, tmp_path):
    paths = [
        incseg.increment(shared_base(), seed=seed, iterations=2, out=tmp_path / f"{seed}.pt").checkpoint
        for seed in (0, 1)
    ]
    assert not torch.equal(*(tensors_of(path)["classifier.weight"] for path in paths))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(
    ("broken", "name"), [(lambda w: w.sum() / 0, "second"), (lambda w: (w - w.detach()).sum().sqrt(), "gradient")]
)
def test_a_non_finite_term_is_named_and_no_weight_moves_after_it(tmp_path, device, optimizer, broken, name):
    weight, seen = nn.Parameter(torch.ones(2, 2, device=device)), []

    def losses(iteration):
        seen.append(weight.detach().clone())
        return {"first": weight.sum(), "second": broken(weight) if iteration == 3 else weight.sum()}

    stage = Stage(
        "test", [([weight], 1.0)], Schedule(batch_size=1, lr=0.1, optimizer=optimizer), 8, itertools.count, losses
    )
    with pytest.raises(UserError, match=f"'{name}' is not finite"):
        loop.train(
            iter([stage]), nn.Identity(), choose_runtime(device, "fp32"), 0, Journal(tmp_path / "m.pt", {}, False, True)
        )
    assert not torch.equal(seen[2], seen[3])
    assert torch.equal(weight, seen[3])


def test_two_processes_make_the_update_of_one_and_count_each_image_once(shared_base, tmp_path):
    options = {"iterations": 3, "precision": "fp32", "device": "cpu"}
    starts = {method: str(shared_base("segmentation", method)) for method in ("ilt", "mib", "feature-replay")}
    starts["icarl"] = str(shared_base("classification", "icarl"))
    own = {method: options | ({"batchnorm": "train"} if method == "icarl" else {}) for method in starts}
    (tmp_path / "script.py").write_text(
        "import incseg, incseg.runtime\n"
        "incseg.runtime.Runtime.batch_pixels = 4096\n"
        f"for method, start in {starts}.items():\n"
        f"    incseg.increment(start, out=method + '.pt', **{own}[method])\n"
        "incseg.evaluate('ilt.pt', out='again.json', precision='fp32', device='cpu')\n"
    )
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(
        [sys.executable, *launcher, "--local-addr=127.0.0.1", "script.py"], cwd=tmp_path, env=environment, check=True
    )

    alone = incseg.evaluate(tmp_path / "ilt.pt", out=tmp_path / "alone.json", precision="fp32", device="cpu")
    assert json.loads((tmp_path / "again.json").read_text())["confusion"] == alone["confusion"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("incseg.runtime.Runtime.batch_pixels", 4096)
        for method, start in starts.items():
            one = incseg.increment(start, out=tmp_path / f"one-{method}.pt", **own[method]).checkpoint
            weights = [load_checkpoint(path).network.state_dict() for path in (one, tmp_path / f"{method}.pt")]
            torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
