"""A classifier's features in two dimensions, with its exemplars or its graph among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from incseg.checkpoint import Checkpoint
from incseg.data.dataset import Dataset
from incseg.predictor import Embedded, Predictor
from incseg.runtime import Runtime

CLASSES = 10
IMAGES_PER_CLASS = 50
EXEMPLARS_PER_CLASS = 20
PERPLEXITY = 20
ITERATIONS = 300


@dataclass(frozen=True)
class FeatureMap:
    points: np.ndarray  # (images + exemplars, 2)
    classes: np.ndarray  # each point's class name
    is_exemplar: np.ndarray
    edges: np.ndarray  # (edges, 2): pairs of points
    learned_at: dict[str, int]  # the classes shown, and their steps


class MappingPredictor(Predictor):
    """Keeps the features of a few images of a few classes, from the first to the newest, as they pass."""

    def __init__(self, saved: Checkpoint, runtime: Runtime) -> None:
        super().__init__(saved.network, runtime)
        self.saved = saved
        outputs = saved.history.outputs
        self.shown = [outputs[at] for at in np.unique(np.linspace(0, len(outputs) - 1, CLASSES).round().astype(int))]
        self.kept: list[tuple[str, Tensor]] = []
        self.room = dict.fromkeys(self.shown, IMAGES_PER_CLASS)

    def embed_all(self, data: Dataset, batches: Sequence[list[str]], title: str) -> Iterator[Embedded]:
        for embedded in super().embed_all(data, batches, title):
            for name, feature in zip(embedded.names, self._vectors(embedded.embedding), strict=True):
                (label,) = data.classes_in(name)
                if self.room.get(label):
                    self.room[label] -= 1
                    self.kept.append((label, feature.clone()))
            yield embedded

    def _vectors(self, embedding: Tensor) -> Tensor:
        return self.features(embedding).flatten(1).cpu()

    def feature_map(self) -> FeatureMap | None:
        """Of the images that have passed, and of the stored exemplars."""
        if len(self.kept) < 3:
            return None
        history, state = self.saved.history, self.saved.state
        owners = [history.outputs[output] for output in state.get("exemplar_classes", torch.empty(0)).tolist()]
        chosen = [at for name in self.shown for at in np.flatnonzero([o == name for o in owners])[:EXEMPLARS_PER_CLASS]]
        features = [torch.stack([feature for _, feature in self.kept])]
        if "graph_vertices" in state:
            features.append(state["graph_vertices"][chosen].float())
        elif chosen:
            features.append(self._vectors(self.embed(self.runtime.put(state["exemplar_images"][chosen]).float())))
        point_of = {int(exemplar): len(self.kept) + position for position, exemplar in enumerate(chosen)}
        pairs = state.get("graph_edges", torch.empty(0, 2)).tolist()
        edges = [(point_of[a], point_of[b]) for a, b in pairs if a in point_of and b in point_of]
        classes = np.array([*(label for label, _ in self.kept), *(owners[at] for at in chosen)])
        steps = {name: number for number, step in enumerate(history.steps) for name in step.classes}
        return FeatureMap(
            t_sne(functional.normalize(torch.cat(features), dim=1)).numpy(),
            classes,
            np.arange(len(classes)) >= len(self.kept),
            np.array(edges, int).reshape(-1, 2),
            {name: steps[name] for name in self.shown},
        )


def t_sne(features: Tensor) -> Tensor:
    """Van der Maaten and Hinton, 2008, exact. It starts from the principal components, so nothing is random."""
    count = len(features)
    attraction = _affinities(torch.cdist(features, features).square(), min(PERPLEXITY, count / 3))
    points = torch.linalg.svd(features - features.mean(0), full_matrices=False).U[:, :2] * 1e-3
    velocity = torch.zeros_like(points)
    for iteration in range(ITERATIONS):
        exaggeration = 4 if iteration < ITERATIONS // 3 else 1  # lets clusters form before they spread
        kernel = torch.cdist(points, points).square_().add_(1).reciprocal_().fill_diagonal_(0)
        pull = (exaggeration * attraction - kernel / kernel.sum()) * kernel
        velocity = 0.8 * velocity - count / exaggeration * (pull.sum(1, keepdim=True) * points - pull @ points)
        points += velocity
    return points


def _affinities(distances: Tensor, perplexity: float) -> Tensor:
    """Each point's Gaussian is bisected to the width at which it has `perplexity` neighbours."""
    distances.fill_diagonal_(torch.inf)
    low, high = torch.full((len(distances), 1), -5.0), torch.full((len(distances), 1), 15.0)  # log precisions
    for _ in range(15):
        middle = (low + high) / 2
        neighbours = (-middle.exp() * distances).softmax(1)
        too_wide = torch.special.entr(neighbours).sum(1, keepdim=True).exp() > perplexity
        low, high = torch.where(too_wide, middle, low), torch.where(too_wide, high, middle)
    return (neighbours + neighbours.T) / (2 * len(distances))
