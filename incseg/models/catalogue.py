"""The models by name. A new one is a builder and a line in `MODELS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import timm
from torch import nn

from incseg.data.dataset import Task
from incseg.errors import UserError, suggestion
from incseg.models.heads import Pyramid
from incseg.models.resnet import from_timm, narrow_resnet
from incseg.models.transformer import Transformer

Weights = Path | bool  # a file, the published weights (True) or random ones (False)


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a network and its preprocessing."""

    model: str
    task: Task
    outputs: int
    size: int | None = None  # classification: the square's side; segmentation: the long side, None for native
    pretrained: bool = False
    cosine: bool = False
    output_stride: int = 16  # of DeepLab
    small_images: bool = False  # a classifier trained from scratch then keeps full resolution in its stem
    absorbed: int = 0  # outputs of a base classifier that has become part of the frozen embedding


class Body(NamedTuple):
    encoder: nn.Module  # images → named maps, the last one as "encoder"
    decoder: nn.Module
    width: int  # channels out of the decoder
    rates: tuple[int, ...] = ()  # of the classifier's dilated convolutions


@dataclass(frozen=True)
class Model:
    build: Callable[[Architecture, Weights], Body]
    tasks: tuple[Task, ...]
    pretrained: bool
    frozen: bool = False  # a base trains only a perceptron on the encoder's features
    patch: int = 1  # input sides are multiples of this
    tile: int = 2048  # larger images are encoded in tiles
    smallest: int = 1  # images with a shorter long side are enlarged to this


def _timm_model(name: str, weights: Weights, **options: Any) -> Any:
    if isinstance(weights, Path):
        options["pretrained_cfg_overlay"] = {"file": str(weights)}
    try:
        return timm.create_model(name, pretrained=bool(weights), num_classes=0, **options)
    except Exception as error:  # timm passes on whatever the hub client, safetensors or torch raise
        if isinstance(weights, Path):
            reason = str(error).strip().partition("\n")[0][:200]
            raise UserError(f"--weights {weights} cannot be loaded as timm's {name}: {reason}") from error
        raise UserError(
            f"Cannot download the weights of {name} ({type(error).__name__}). "
            f"Fetch model.safetensors from https://huggingface.co/timm/{name} and pass it with --weights FILE."
        ) from error


def _dinov2(variant: str, architecture: Architecture, weights: Weights) -> Body:
    vit = _timm_model(f"vit_{variant}_patch14_dinov2.lvd142m", weights)
    pooled = architecture.task == "classification"
    return Body(Transformer(vit, pooled), nn.Identity(), vit.embed_dim * (2 if pooled else 1))


def _deeplab(version: int, depth: int, architecture: Architecture, weights: Weights) -> Body:
    resnet = _timm_model(f"resnet{depth}.tv_in1k", weights, output_stride=architecture.output_stride)
    reach = (48, 96, 144, 192) if version == 2 else (96, 192, 288)  # in pixels, as in the papers
    rates = tuple(pixels // architecture.output_stride for pixels in reach)
    if version == 2:
        return Body(from_timm(resnet), nn.Identity(), resnet.num_features, rates)
    return Body(from_timm(resnet), Pyramid(resnet.num_features, 256, rates), 256)


def _resnet18(architecture: Architecture, weights: Weights) -> Body:
    encoder = from_timm(_timm_model("resnet18", False), architecture.small_images, not architecture.cosine)
    return Body(encoder, nn.AdaptiveAvgPool2d(1), 512)


def _resnet32(architecture: Architecture, weights: Weights) -> Body:
    strides = (1, 1, 2, 2) if architecture.small_images else (2, 2, 2, 2)
    return Body(narrow_resnet(5, strides, not architecture.cosine), nn.AdaptiveAvgPool2d(1), 64)


def _tiny(architecture: Architecture, weights: Weights) -> Body:
    decoder = nn.AdaptiveAvgPool2d(1) if architecture.task == "classification" else nn.Identity()
    return Body(narrow_resnet(1, (2, 1, 2, 1), not architecture.cosine), decoder, 64)


BOTH: tuple[Task, ...] = ("segmentation", "classification")
_frozen_transformer = partial(Model, tasks=BOTH, pretrained=True, frozen=True, patch=14, tile=560, smallest=448)

MODELS = {
    "dinov2-small": _frozen_transformer(partial(_dinov2, "small")),
    "dinov2-base": _frozen_transformer(partial(_dinov2, "base")),
    **{
        f"deeplabv{version}-resnet{depth}": Model(partial(_deeplab, version, depth), ("segmentation",), pretrained=True)
        for version in (2, 3)
        for depth in (18, 50, 101)
    },
    "resnet18": Model(_resnet18, ("classification",), pretrained=False),
    "resnet32": Model(_resnet32, ("classification",), pretrained=False),
    "tiny": Model(_tiny, BOTH, pretrained=False),
}
DEFAULT_MODEL = "dinov2-small"


def find_model(name: str, task: Task) -> Model:
    if name not in MODELS:
        raise UserError(f"There is no model '{name}'. {suggestion(name, MODELS)}")
    if task not in MODELS[name].tasks:
        fitting = ", ".join(other for other, model in MODELS.items() if task in model.tasks)
        raise UserError(f"--model {name} cannot do {task}, which this data needs. Choose from: {fitting}.")
    return MODELS[name]
