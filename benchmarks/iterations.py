"""Distillation iterations. Both sides start from the same weights, and get the same crops from incseg's loader."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.plain import PlainDeepLab
from incseg import evaluation
from incseg.checkpoint import load_checkpoint
from incseg.data.classes import IGNORE
from incseg.data.scan import open_dataset
from incseg.history import History
from incseg.methods import METHODS, ilt, mib
from incseg.methods.method import Method
from incseg.predictor import Predictor
from incseg.runtime import choose_runtime
from incseg.settings import resolve
from incseg.training.journal import Journal
from incseg.training.loop import learning_rate, train
from incseg.training.step import Step


def _begin(work: Path, model: str, given: dict, precision: str) -> tuple[Method, Step, History]:
    base = load_checkpoint(work / f"{model}.pt")
    kind, history, runtime = METHODS[given["method"]], base.history.with_step(0), choose_runtime("auto", precision)
    method = kind(resolve(kind.options_kind, given), {})
    schedule = resolve(*method.defaults(base.network, history.lesson), given, {"batch_size": 4, "crop": 320})
    runtime.place(base.network)
    return method, Step(base.network, history, schedule, schedule, runtime, seed=0), history


def _score(work: Path, step: Step, history: History) -> float:
    data = open_dataset(work / "few")
    predictor = Predictor(step.network, choose_runtime())
    matrix = evaluation.confusion(predictor, history, evaluation.ValidationSet(data, data.val))
    return evaluation.figures(history, [(data, matrix)])["miou"]


def ours(
    model: str, count: int, given: dict, work: Path, clock: AbstractContextManager, precision: str
) -> Callable[[], float]:
    method, step, history = _begin(work, model, given | {"iterations": count}, precision)
    with clock:
        train(method.learn(step), step.network, step.runtime, 0, Journal(work / "none.pt", {}, True, writes=False))
    return partial(_score, work, step, history)


def _mib_loss(logits: Tensor, before: Tensor, labels: Tensor) -> Tensor:
    log_probabilities = logits.log_softmax(1)
    distilled = mib.unbiased_distillation(log_probabilities, before)
    return mib.unbiased_cross_entropy(log_probabilities, labels, before.shape[1]) + 100 * distilled


def _ilt_loss(logits: Tensor, before: Tensor, labels: Tensor) -> Tensor:
    distilled = ilt.output_distillation(logits, before, (labels != IGNORE) & (labels < before.shape[1]))
    return functional.cross_entropy(logits, labels, ignore_index=IGNORE) + 10 * distilled


def plain(model: str, count: int, given: dict, work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    """In fp32 on a CPU, and in mixed precision on a GPU."""
    _, step, history = _begin(work, model, given | {"iterations": count, "loss_stride": 1}, "auto")
    network, schedule, runtime, is_mib = step.network, step.augmentation, step.runtime, given["method"] == "mib"
    teacher = PlainDeepLab(copy.deepcopy(network), runtime.device)
    network.grow(step.new, from_background=is_mib)
    student = PlainDeepLab(network, runtime.device)
    network.encoder.requires_grad_(not given.get("freeze_encoder"))
    groups = [{"params": part.parameters(), "factor": schedule.factor(name)} for name, part in network.named_children()]
    optimizer = torch.optim.SGD(groups, momentum=schedule.momentum, weight_decay=schedule.weight_decay)
    scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
    with clock:
        for iteration, (images, labels, _) in zip(range(count), step.batches()(0), strict=False):
            for group in optimizer.param_groups:
                group["lr"] = group["factor"] * learning_rate(schedule, iteration, count)
            with runtime.autocast() if runtime.device.type == "cuda" else nullcontext():
                with torch.no_grad():
                    before = teacher(images)
                loss = (_mib_loss if is_mib else _ilt_loss)(student(images), before, labels)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(network.parameters(), schedule.clip)
            scaler.step(optimizer)
            scaler.update()
            loss.item()
    return partial(_score, work, step, history)
