"""Default schedules. They follow the model and the amount of data, never the data set."""

from statistics import median
from typing import Any, NamedTuple

from incseg.history import Lesson
from incseg.models import geometry
from incseg.models.network import Network
from incseg.settings import BaseCropSchedule, CropSchedule, ImageSchedule, Schedule, layered

LARGEST_CROP = 320


class Defaults(NamedTuple):
    kind: type[Schedule]
    values: dict[str, Any]

    def but(self, **changes: Any) -> "Defaults":
        return Defaults(self.kind, layered(self.values, changes))


def perceptron_defaults(outputs: int) -> Defaults:
    """For a head on frozen features, where a sample is a patch."""
    values = {"batch_size": 1024, "optimizer": "adamw", "lr": 1e-2, "weight_decay": 0.05, "warmup": 0.1}
    return Defaults(Schedule, values | {"iterations": 400 + 10 * outputs})


def base_defaults(network: Network, lesson: Lesson) -> Defaults:
    if network.model.frozen:
        return perceptron_defaults(network.architecture.outputs)
    if not network.segments:
        return _whole_images(network, lesson, epochs=30, least=300).but(lr=0.12, warmup=0.15)
    if network.architecture.pretrained:
        crops = _crops(network, lesson, epochs=12, least=300).but(lr=1e-3, batchnorm="decoder", rare_class_boost=0.45)
    else:
        crops = _crops(network, lesson, epochs=30, least=400).but(lr=0.05)
    return Defaults(CropSchedule if network.architecture.cosine else BaseCropSchedule, crops.values).but(warmup=0.05)


def increment_defaults(network: Network, lesson: Lesson) -> Defaults:
    if not network.segments:
        # Batches of the new classes alone would ruin BatchNorm's statistics for the old ones.
        lr = 2e-4 if network.architecture.pretrained else 0.003
        return _whole_images(network, lesson, epochs=4, least=100).but(lr=lr, warmup=0.05, clip=5, batchnorm="frozen")
    if network.architecture.pretrained:
        crops = _crops(network, lesson, epochs=10, least=40).but(lr=4e-4, batchnorm="frozen")
        if network.classifier.rates or network.architecture.cosine:
            return crops
        return crops.but(lr=1e-4, classifier_lr_factor=50)  # or a new row of DeepLab-v3 never overtakes the background
    return _crops(network, lesson, epochs=15, least=150).but(lr=0.01, batchnorm="frozen")


def _length(lesson: Lesson, batch_size: int, epochs: int, least: int) -> dict[str, int]:
    enough = epochs * len(lesson.names) >= least * batch_size
    return {"batch_size": batch_size} | ({"epochs": epochs} if enough else {"iterations": least})


def _whole_images(network: Network, lesson: Lesson, epochs: int, least: int) -> Defaults:
    batch_size = 64 if len(lesson.names) >= 1024 else 32
    values = {"nesterov": True, "weight_decay": 5e-4, "scale_max": 1 if network.architecture.small_images else 1.6}
    return Defaults(ImageSchedule, values | _length(lesson, batch_size, epochs, least))


def _crops(network: Network, lesson: Lesson, epochs: int, least: int) -> Defaults:
    sizes = (geometry.tiling(network.architecture, *lesson.data.samples[name].size).size for name in lesson.names)
    crop = max(32, min(LARGEST_CROP, int(median(map(max, sizes))) // 16 * 16))
    values = {"crop": crop, "scale_min": 0.5, "scale_max": 1.5, "weight_decay": 1e-4, "clip": 10.0}
    if network.architecture.pretrained:
        # DeepLab-v2's logits sum 36 taps of the whole encoder, so one update moves them far more than v3's.
        head = {"head_lr_factor": 2 if network.classifier.rates else 40}
        return Defaults(CropSchedule, values | head | _length(lesson, 4, epochs, least))
    return Defaults(CropSchedule, values | {"loss_stride": 2} | _length(lesson, 8, epochs, least))
