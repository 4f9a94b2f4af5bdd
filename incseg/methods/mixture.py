"""Summarising patches as mixtures: for each class, k-means centres with a count and a spread."""

import torch
from torch import Tensor

from incseg.training.patches import Points, joined

DISTANCES_AT_ONCE = 2**22
KMEANS_ROUNDS = 2
PATCHES_PER_CENTRE = 4  # at least, on average


def nearest_centres(features: Tensor, centres: Tensor) -> Tensor:
    """In the features' own precision, which may be bf16: a near tie matters little."""
    bias, centres = (-0.5 * centres.float().square().sum(1)).to(features.dtype), centres.to(features.dtype)
    chunks = features.split(max(1, DISTANCES_AT_ONCE // len(centres)))
    return torch.cat([torch.addmm(bias, chunk, centres.T).max(1).indices for chunk in chunks])


def sums_by(groups: Tensor, count: int, values: Tensor, weights: Tensor) -> Tensor:
    """(count, width): the weighted sum of each group's values, in float32 without a float32 copy of them all."""
    sums = torch.zeros(count, values.shape[1], device=values.device)
    for group, value, weight in zip(*(part.split(2**12) for part in (groups, values, weights)), strict=True):
        sums.index_add_(0, group, value * weight[:, None])
    return sums


def compress(points: Points, standardised: Tensor, limits: Tensor) -> Points:
    """At most `limits[c]` centres for each class c. None stands for a single patch."""
    # A thin class may fill no patch, so a point goes to the class in which it counts for most.
    owners = (points.shares / (points.class_counts() + 1).pow(0.25)).max(1).indices
    mixtures = []
    for owner in owners.unique().tolist():
        members = (owners == owner).nonzero()[:, 0]
        if len(members) == 1 and not points.variances[members] and len(owners) > 1:
            distances = (standardised - standardised[members]).float().square().sum(1).index_fill(0, members, torch.inf)
            members = torch.cat([members.repeat(3), distances.argmin()[None]])  # blend it with its neighbour
        mixtures.append(_k_means(points.where(members), standardised[members], int(limits[owner])))
    return joined(*mixtures)


def _k_means(points: Points, standardised: Tensor, limit: int) -> Points:
    is_centre = points.variances > 0
    wanted = max(1, min(limit, int(is_centre.sum()) + int((~is_centre).sum()) // PATCHES_PER_CENTRE))
    centres = standardised[torch.multinomial(points.counts, wanted)]
    ones = torch.ones_like(points.counts)
    for _ in range(KMEANS_ROUNDS):
        groups = nearest_centres(standardised, centres)
        lone = sums_by(groups, len(centres), (ones + is_centre)[:, None], ones)[groups, 0] < 2
        if lone.any() and not lone.all():
            company = groups[~lone].unique()
            groups[lone] = company[nearest_centres(standardised[lone], centres[company])]
        used, groups = groups.unique(return_inverse=True)
        counts = sums_by(groups, len(used), ones[:, None], points.counts)
        centres = sums_by(groups, len(used), standardised, points.counts) / counts

    def mean(values: Tensor) -> Tensor:
        return sums_by(groups, len(centres), values, points.counts) / counts

    squares = torch.cat([chunk.float().square().mean(1) for chunk in standardised.split(2**12)]) + points.variances
    variances = (mean(squares[:, None])[:, 0] - centres.square().mean(1)).clamp(min=1e-4)
    return Points(mean(points.features).half(), mean(points.shares), counts[:, 0], variances)
