"""A network at rest: whole images in, embeddings and labels out, batched by size and in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

import incseg
from incseg.cache import EmbeddingCache
from incseg.data.dataset import Dataset
from incseg.data.reading import read_image
from incseg.models import geometry, refine
from incseg.models.network import Network
from incseg.parallel import read_ahead
from incseg.progress import progress_bar
from incseg.runtime import Runtime


class Embedded(NamedTuple):
    names: list[str]  # of images of one size
    images: Tensor
    embedding: Tensor


def as_tensor(images: Sequence[np.ndarray]) -> Tensor:
    """(batch, 3, height, width) bytes, channels-last."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


class Predictor:
    """Works on a frozen copy, so the network it came from may go on training."""

    def __init__(self, network: Network, runtime: Runtime) -> None:
        self.runtime = runtime
        self.network = network.frozen_copy(runtime.dtype)
        runtime.place(self.network)
        # Only an embedding under a perceptron stays the same from step to step, and so is worth keeping.
        key = network.neck and f"{incseg.__version__}-{network.embedding_digest()}-{runtime.precision}"
        self.cache = EmbeddingCache(key) if key else None

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        """Of whole images of one size. Rounded to float16, as in the cache, so that a warm run equals a cold one."""
        tiles = geometry.tiling(self.network.architecture, *images.shape[2:])
        pieces = geometry.cut(geometry.resized(images, tiles.size, smooth=not self.network.segments), tiles)
        at_once = max(1, self.runtime.batch_pixels // (tiles.height * tiles.width))
        with self.runtime.autocast():
            maps = [self.network.embed(piece).clamp(-6e4, 6e4).half() for piece in pieces.split(at_once)]
        return geometry.stitch(torch.cat(maps), tiles)

    @torch.no_grad()
    def features(self, embedding: Tensor) -> Tensor:
        with self.runtime.autocast():
            return self.network.features(embedding.float()).float()

    @torch.no_grad()
    def scores(self, embedding: Tensor) -> Tensor:
        with self.runtime.autocast():
            return self.network.scores(embedding.float())

    @torch.no_grad()
    def labels(self, images: Tensor, embedding: Tensor | None = None) -> Tensor:
        """(batch, height, width) at the images' own size; 1×1 for classification."""
        scores = self.scores(self.embed(images) if embedding is None else embedding)
        if not self.network.segments:
            return scores.argmax(1)
        return torch.cat([self._label_pixels(*pair) for pair in zip(scores.split(1), images.split(1), strict=True)])

    def _label_pixels(self, scores: Tensor, image: Tensor) -> Tensor:
        """Most classes are absent from any one image, so only the others are enlarged."""
        if self.network.neck:
            probabilities = scores.softmax(1)
            classes = refine.distinct(probabilities)[0].nonzero()[:, 0]
            scores = refine.along_edges(probabilities[:, classes], image)
        else:
            classes = refine.possible_winners(scores).nonzero()[:, 0]
            scores = scores[:, classes]
        return classes[refine.enlarged_argmax(scores, *image.shape[2:])]

    def batch_size(self, height: int, width: int) -> int:
        seen_at = geometry.tiling(self.network.architecture, height, width).size
        return max(1, self.runtime.batch_pixels // max(height * width, seen_at[0] * seen_at[1]))

    def batches(self, data: Dataset, names: Sequence[str]) -> list[list[str]]:
        """Images of one size together, so that none is padded and the batch cannot change a prediction."""
        batches: list[list[str]] = []
        size_of = {name: data.samples[name].size for name in names}.__getitem__
        for size, group in groupby(sorted(names, key=size_of), size_of):
            alike, at_once = list(group), self.batch_size(*size)
            batches += [alike[start : start + at_once] for start in range(0, len(alike), at_once)]
        return batches

    def embed_all(self, data: Dataset, batches: Sequence[list[str]], title: str) -> Iterator[Embedded]:
        cache = self.cache

        def read(names: list[str]) -> tuple[list[str], Tensor, list[Tensor | None]]:
            images = as_tensor([read_image(data, name) for name in names])
            return names, images, [cache.get(data.samples[name].image_digest) if cache else None for name in names]

        done = 0
        with progress_bar(title, sum(map(len, batches))) as show:
            for names, images, cached in read_ahead(read, batches):
                images = self.runtime.put(images)
                embedding = self._complete(cached, images, [data.samples[name].image_digest for name in names])
                yield Embedded(names, images, embedding)
                show(done := done + len(names), "")
        if self.cache:
            self.cache.trim()

    def _complete(self, cached: list[Tensor | None], images: Tensor, digests: list[str]) -> Tensor:
        """The batch's embedding, encoding only the images that the cache lacks."""
        if self.cache is None:
            return self.embed(images)
        entries = {index: entry for index, entry in enumerate(cached) if entry is not None}
        if missing := [index for index in range(len(cached)) if index not in entries]:
            for index, entry in zip(missing, self.embed(images[missing]).permute(0, 2, 3, 1).cpu(), strict=True):
                self.cache.put(digests[index], entry)
                entries[index] = entry
        return self.runtime.put(torch.stack([entries[index] for index in range(len(cached))])).permute(0, 3, 1, 2)
