"""Loss terms that several methods share. Maps are (batch, channels, rows, columns); labels (batch, rows, columns)."""

from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.runtime import weighted_mean


def at_labels(maps: Tensor, labels: Tensor) -> Tensor:
    if maps.shape[2:] == labels.shape[1:]:
        return maps
    return functional.interpolate(maps.contiguous(), labels.shape[1:], mode="bilinear")


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean over labelled positions; 0 if there are none."""
    each = functional.cross_entropy(at_labels(logits, labels), labels, ignore_index=IGNORE, reduction="none")
    return weighted_mean(each, labels != IGNORE)
