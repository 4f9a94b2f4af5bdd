"""Choosing a class's exemplars among its unit feature vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

PRESENTATIONS = 3000  # to each class's vertices
STEP_SIZE = (0.3, 0.01)  # at the first and the last presentation
NEIGHBOURHOOD = (5.0, 0.1)  # in ranks; it must end narrow, or the vertices huddle at the class mean


def herding(vectors: Tensor, count: int) -> Tensor:
    """iCaRL's: each pick brings the mean of the picks closest to the class mean."""
    mean = vectors.mean(0)
    wanted, taken, picks = mean.clone(), torch.zeros_like(vectors[:, 0]), []
    for _ in range(min(count, len(vectors))):
        picks.append((vectors @ wanted + taken).argmax(0, keepdim=True))
        taken.index_fill_(0, picks[-1], -torch.inf)
        wanted += mean - vectors[picks[-1]][0]
    return torch.cat(picks)


def hebbian_vertices(classes: Sequence[Tensor], count: int) -> list[Tensor]:
    """Competitive Hebbian learning on the sphere, for all classes side by side: `count` vertices each, at most.

    Each presented vector pulls every vertex of its class, the more the higher that vertex ranks in similarity.
    """
    starts = [vectors[torch.randperm(len(vectors))[:count]] for vectors in classes]
    vertices = pad_sequence(starts, batch_first=True)  # (classes, count, width)
    padding = ~vertices.any(2)
    sizes = torch.tensor([len(vectors) for vectors in classes])
    pool = torch.cat(list(classes))
    order = ((torch.rand(PRESENTATIONS, len(classes)) * sizes).long() + sizes.cumsum(0) - sizes).to(pool.device)
    for number, presented in enumerate(order):
        size, width = (first * (last / first) ** (number / PRESENTATIONS) for first, last in (STEP_SIZE, NEIGHBOURHOOD))
        vectors = pool[presented][:, None]
        similarity = (vertices * vectors).sum(2).masked_fill(padding, -torch.inf)
        ranks = similarity.argsort(1, descending=True).argsort(1)
        vertices = functional.normalize(vertices.lerp(vectors, size * (-ranks / width).exp()[:, :, None]), dim=2)
    return [fitted[: len(start)] for fitted, start in zip(vertices, starts, strict=True)]


def tie_to_vectors(vertices: Tensor, vectors: Tensor) -> Tensor:
    """A vector for each vertex, without repeats: the closest pair first."""
    similarity = (vertices @ vectors.T).cpu()
    picks = torch.empty(len(vertices), dtype=torch.long)
    for _ in vertices:
        vertex, vector = divmod(int(similarity.argmax()), len(vectors))
        picks[vertex] = vector
        similarity[vertex] = similarity[:, vector] = -torch.inf
    return picks.to(vectors.device)


def hebbian_edges(vertices: Tensor, vectors: Tensor) -> Tensor:
    """(edges, 2): two vertices are joined if they are some vector's nearest and second nearest."""
    if len(vertices) < 2:
        return torch.empty(0, 2, dtype=torch.long)
    pairs = torch.cat([(chunk @ vertices.T).topk(2).indices for chunk in vectors.split(4096)])
    return pairs.sort(1).values.unique(dim=0)
