"""Settings belong to the part that uses them. Later layers win, and a key that no part uses is an error."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from incseg.errors import UserError, suggestion
from incseg.files import read_yaml

Setting = bool | int | float | str | tuple[float, ...] | None
Given = dict[str, Any]
LENGTHS = {"iterations", "epochs", "iterations_per_class"}  # three ways to say one thing


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RunOptions(Options):
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "auto"
    precision: str = "auto"


class SizeOptions(Options):
    size: int | None = Field(None, ge=16, le=20_000)


class DeepLabOptions(SizeOptions):
    output_stride: int = Field(16, ge=8, le=16, multiple_of=8)


class Schedule(Options):
    """How long and how fast a stage trains. One of the three lengths is set."""

    iterations: int | None = Field(None, ge=1)
    epochs: float | None = Field(None, gt=0)
    iterations_per_class: int | None = Field(None, ge=1)
    batch_size: int = Field(ge=1)
    lr: float = Field(gt=0)
    final_lr: float = Field(0, ge=0)
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    momentum: float = Field(0.9, ge=0, lt=1)
    nesterov: bool = False
    weight_decay: float = Field(0, ge=0)
    decay: Literal["poly", "steps"] = "poly"
    milestones: tuple[float, ...] = (0.5, 0.75)  # shares of the stage at which "steps" divides the rate by ten
    warmup: float = Field(0, ge=0, le=1)  # share of the stage over which the rate rises from zero
    clip: float = Field(0, ge=0)  # largest gradient norm; 0 for no limit

    def length(self, samples: int, classes: int) -> int:
        if self.epochs is not None:
            return max(1, round(self.epochs * samples / self.batch_size))
        return self.iterations or (self.iterations_per_class or 1) * classes


class ImageSchedule(Schedule):
    """For stages that run images through the network."""

    head_lr_factor: float = Field(1, gt=0)  # the rate of all but the encoder, as a multiple of `lr`
    classifier_lr_factor: float = Field(1, gt=0)  # the last layer's rate, as a multiple of the head's
    batchnorm: Literal["train", "decoder", "frozen"] = "train"  # whose statistics follow the batches
    scale_min: float = Field(1, gt=0)
    scale_max: float = Field(1, gt=0)
    mirror: bool = True

    def factor(self, part: str) -> float:
        """The rate of that child of a network, as a multiple of `lr`."""
        factors = {"encoder": 1.0, "classifier": self.head_lr_factor * self.classifier_lr_factor}
        return factors.get(part, self.head_lr_factor)


class CropSchedule(ImageSchedule):
    """For segmentation."""

    crop: int = Field(ge=16, le=4096)
    loss_stride: int = Field(4, ge=1, le=16)  # losses are taken at every so-many pixels in each direction


class BaseCropSchedule(CropSchedule):
    """For a segmentation base with a linear head."""

    rare_class_boost: float = Field(0, ge=0, le=1)  # see `methods.base.boost_rare_classes`


Kind = TypeVar("Kind", bound=Options)


def setting_key(typed: str) -> str:
    return re.sub(r"[\s-]+", "_", _folded(typed))


def _folded(value: Any) -> Any:
    """No setting's key or value depends on its letter case."""
    return unicodedata.normalize("NFKC", value).strip().lower() if isinstance(value, str) else value


def given_settings(config: Path | None, **flags: Any) -> Given:
    """What the user asked for: the config file's values under the flags'."""
    typed = read_yaml(config) if config else {}
    written = {setting_key(key): value for key, value in typed.items()}
    if len(written) < len(typed):
        raise UserError(f"{config} gives a setting twice, in different spellings.")
    if len(LENGTHS & written.keys()) > 1:
        raise UserError(f"{config} sets {' and '.join(sorted(LENGTHS & written.keys()))}. Keep one of them.")
    return layered(written, {key: value for key, value in flags.items() if value is not None})


def layered(*layers: Mapping[str, Any]) -> Given:
    merged: Given = {}
    for layer in layers:
        replaced = LENGTHS if LENGTHS & layer.keys() else set()
        merged = {key: value for key, value in merged.items() if key not in replaced} | dict(layer)
    return merged


def resolve(kind: type[Kind], *layers: Mapping[str, Any]) -> Kind:
    """`kind`'s own keys from the layers, checked."""
    try:
        return kind(**{key: _folded(value) for key, value in layered(*layers).items() if key in kind.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"The setting '{first['loc'][0]}' cannot be {first['input']!r}. {first['msg']}.") from error


def refuse_unused(given: Given, used: Iterable[type[Options]], known: Iterable[type[Options]], doing: str) -> None:
    used_keys = [key for kind in used for key in kind.model_fields]
    for key in given:
        if key in used_keys:
            continue
        if any(key in kind.model_fields for kind in known):
            raise UserError(f"The setting '{key}' has no effect when {doing}. Remove it.")
        raise UserError(f"There is no setting '{key}'. {suggestion(key, used_keys)}")
