"""`evaluate` and `predict`, from loading the checkpoint to the figures or the PNG files."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import incseg
from benchmarks.plain import PlainDeepLab
from incseg import metrics
from incseg.checkpoint import load_checkpoint
from incseg.runtime import choose_runtime

MODEL = "deeplabv2-resnet50"
OUTPUTS = 20


def _photos(work: Path) -> list[Path]:
    return sorted((work / "few/JPEGImages").glob("val*.jpg"))


def _miou(work: Path, predictions: Iterable[tuple[Path, np.ndarray]]) -> float:
    matrix = np.zeros(OUTPUTS**2, np.int64)
    for photo, predicted in predictions:
        truth = np.asarray(Image.open(work / f"few/SegmentationClass/{photo.stem}.png")).astype(np.int64)
        known = truth < OUTPUTS
        matrix += np.bincount(truth[known] * OUTPUTS + predicted[known], minlength=OUTPUTS**2)
    return metrics.mean_over_present(metrics.iou(metrics.Counts.of(matrix.reshape(OUTPUTS, -1))))


def _miou_of_files(work: Path) -> float:
    files = sorted((work / "predictions").glob("*.png"))
    return _miou(work, ((file, np.asarray(Image.open(file))) for file in files))


@torch.no_grad()
def _plain_labels(work: Path) -> Iterator[tuple[Path, np.ndarray]]:
    device = choose_runtime().device
    model = PlainDeepLab(load_checkpoint(work / f"{MODEL}.pt").network, device)
    for photo in _photos(work):
        image = torch.from_numpy(np.array(Image.open(photo).convert("RGB"))).permute(2, 0, 1)
        yield photo, model(image[None].float().to(device)).max(1).indices[0].cpu().numpy()


def plain_evaluate(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    with clock:
        miou = _miou(work, _plain_labels(work))
    return lambda: miou


def evaluate(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    command = incseg.evaluate
    with clock:
        report = command(work / f"{MODEL}.pt", data=work / "few", out=work / "scores.json")
    return lambda: report["miou"]


def plain_predict(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    shutil.rmtree(work / "predictions", ignore_errors=True)
    (work / "predictions").mkdir()
    with clock:
        for photo, labels in _plain_labels(work):
            Image.fromarray(labels.astype(np.uint8)).save(work / f"predictions/{photo.stem}.png")
    return lambda: _miou_of_files(work)


def predict(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    shutil.rmtree(work / "predictions", ignore_errors=True)
    command = incseg.predict
    with clock:
        command(work / f"{MODEL}.pt", _photos(work), out=work / "predictions")
    return lambda: _miou_of_files(work)
