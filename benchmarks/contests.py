"""What is timed against what. A contender does its work in `with clock:` and returns a way to score the result."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import classification, counting, inference, iterations, preparing, scanning


def peak_gigabytes() -> float:
    """Linux's own figure, since getrusage would pass on the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6


class Clock:
    def __enter__(self) -> None:
        self.started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.started
        self.gigabytes = peak_gigabytes()


class Contest(NamedTuple):
    work: str
    figure: str
    prepare: Callable[[Path], object]
    contenders: dict[str, Callable[[Path, Clock], Callable[[], float]]]  # the peer first


def _training(model: str, count: int, **method: object) -> Contest:
    plain, ours = (partial(side, model, count, method) for side in (iterations.plain, iterations.ours))
    contenders = {"plain loop": plain, "incseg": partial(ours, precision="auto")}
    if not method.get("freeze_encoder"):
        contenders["incseg in fp32"] = partial(ours, precision="fp32")
    work = f"{count} iterations of {method['method']} on {model}, batch 4, crop 320"
    return Contest(work, "mIoU", partial(preparing.deeplab, model=model), contenders)


def _inference(verb: str, plain: Callable, ours: Callable) -> Contest:
    work = f"{verb} on {preparing.PHOTOS} photos with {inference.MODEL}, from files to results"
    prepare = partial(preparing.deeplab, model=inference.MODEL)
    return Contest(work, "mIoU", prepare, {"plain loop": plain, "incseg": ours})


CONTESTS = {
    "mib": _training("deeplabv3-resnet50", 12, method="mib"),
    "frozen": _training("deeplabv2-resnet50", 20, method="ilt", loss="out-kd", freeze_encoder=True),
    "icarl": Contest(
        f"a step of 10 CIFAR-100 classes: {classification.EPOCHS} epochs of resnet32, and herding",
        "Accuracy",
        preparing.resnet32,
        {"Avalanche": classification.avalanche, "incseg": classification.ours},
    ),
    "split": Contest(
        f"overlapped 15-1 from {preparing.MASKS:,} masks",
        "Base images",
        preparing.many_masks,
        {"continuum": scanning.continuum, "incseg": scanning.ours},
    ),
    "metrics": Contest(
        "the confusion matrix of the validation masks",
        "mIoU",
        preparing.voc_split,
        {"torchmetrics": counting.torchmetrics, "incseg": counting.ours},
    ),
    "evaluate": _inference("evaluate", inference.plain_evaluate, inference.evaluate),
    "predict": _inference("predict", inference.plain_predict, inference.predict),
}


def report(contest: str, contender: str, work: str, scored: bool) -> None:
    clock = Clock()
    score = CONTESTS[contest].contenders[contender](Path(work), clock)
    figure = f"{round(score(), 2):g}" if scored else None
    print("\n" + json.dumps({"seconds": clock.seconds, "gigabytes": clock.gigabytes, "figure": figure}))
