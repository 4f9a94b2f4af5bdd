"""From a coarse grid of class scores to a label for each pixel."""

import torch
from torch import Tensor
from torch.nn import functional

CELLS_PER_PATCH = 4  # in each direction
REACH = (1, 2)  # of a cell's neighbours, in cells
ROUNDS = 6
CONTRAST = 0.2  # neighbours this much more unlike than the average one count for 1/e
FAINT = 0.1  # a class that nowhere reaches this share of the image's top probability is never predicted
ELEMENTS_AT_ONCE = 2**25


def distinct(probabilities: Tensor) -> Tensor:
    """(batch, classes): those worth refining. The most probable one always is."""
    peaks = probabilities.amax((2, 3))
    return peaks >= FAINT * peaks.amax(1, keepdim=True)


def along_edges(probabilities: Tensor, images: Tensor) -> Tensor:
    """Sharpen patch probabilities: on a finer grid, each cell repeatedly averages its neighbours of like colour.

    The idea is Araslanov and Roth's pixel-adaptive mask refinement (CVPR 2020). Nothing is learned, so nothing can
    be forgotten.
    """
    height, width = (side * CELLS_PER_PATCH for side in probabilities.shape[2:])
    colours = functional.interpolate(images.float() / 255, (height, width), mode="bilinear", antialias=True)
    unlikeness = torch.stack([(other - colours).square().sum(1, keepdim=True) for other in _neighbours(colours)]).sqrt()
    weights = (-unlikeness / (CONTRAST * (unlikeness.mean(0) + 0.005))).softmax(0).unbind()
    current = functional.interpolate(probabilities.contiguous(), (height, width), mode="bilinear")
    for _ in range(ROUNDS):
        first, *others = _neighbours(current)
        current = first * weights[0]
        for neighbour, weight in zip(others, weights[1:], strict=True):
            current.addcmul_(neighbour, weight)
    return current


def _neighbours(cells: Tensor) -> list[Tensor]:
    margin = max(REACH) + 1  # so that no slice ends at -0
    padded = functional.pad(cells, [margin] * 4, mode="replicate")
    directions = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    return [
        padded[..., down * reach + margin : down * reach - margin, right * reach + margin : right * reach - margin]
        for reach in REACH
        for down, right in directions
    ]


def possible_winners(scores: Tensor) -> Tensor:
    """(classes,) false for a class that cannot have the top score anywhere after bilinear enlargement."""
    highest, lowest = (sign * functional.max_pool2d(sign * scores, 2, 1, padding=1) for sign in (1, -1))
    return (highest >= lowest.amax(1, keepdim=True)).any(0).flatten(1).any(1)


def enlarged_argmax(scores: Tensor, height: int, width: int) -> Tensor:
    """(batch, height, width). A few classes at a time, so that memory does not grow with classes × pixels."""
    at_once = max(1, ELEMENTS_AT_ONCE // (len(scores) * height * width))
    best, labels = _enlarged_max(scores[:, :at_once], height, width)
    for start in range(at_once, scores.shape[1], at_once):
        challenger, index = _enlarged_max(scores[:, start : start + at_once], height, width)
        labels = torch.where(challenger > best, index.add_(start), labels)
        best = torch.maximum(best, challenger)
    return labels


def _enlarged_max(scores: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    return functional.interpolate(scores.contiguous(), (height, width), mode="bilinear").max(1)
