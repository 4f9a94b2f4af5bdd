"""Exemplar memory: a few stored images for each class. For segmentation, crops with the masks they had then."""

import logging
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.checkpoint import State
from incseg.errors import listing
from incseg.history import Lesson
from incseg.methods import selection
from incseg.methods.bilevel import BilevelOptions, learn_pixels
from incseg.methods.method import Method
from incseg.methods.regions import Regions, step_regions
from incseg.methods.schedules import Defaults
from incseg.models.network import Network
from incseg.predictor import Predictor
from incseg.training.augment import Picture, padded_to
from incseg.training.patches import joined
from incseg.training.stage import Stages
from incseg.training.step import Step

log = logging.getLogger(__name__)

EXEMPLAR_STATE = ("exemplar_images", "exemplar_labels", "exemplar_classes")
USUAL_SHARE = 0.45
Selection = Literal["random", "herding", "hebbian", "learned"]


class ExemplarOptions(BilevelOptions):
    exemplars: int | None = Field(None, ge=1)  # for each class; by default 20 images, or 5 crops
    selection: Selection = "herding"


class RehearsalOptions(ExemplarOptions):
    # Of each batch. "natural" is their share of all the images, as in the papers, whose schedules are long.
    exemplar_share: Annotated[float, Field(gt=0, lt=1)] | Literal["natural", "auto"] = "auto"


class ExemplarMethod(Method):
    options: ExemplarOptions
    scratch_lr = 0.04  # for a classifier that was trained from scratch
    new_regions: Regions  # the step's, as unit vectors; set by `remember`
    new_vertices: Tensor  # for each new exemplar, its Hebbian vertex or else its own unit vector

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        defaults = super().defaults(network, lesson)
        return defaults.but(lr=self.scratch_lr, batchnorm="train") if network.classifies_from_scratch else defaults

    def stored(self) -> list[Picture]:
        return [
            Picture(*pair) for pair in zip(self.state["exemplar_images"], self.state["exemplar_labels"], strict=True)
        ]

    def remember(self, step: Step) -> Stages:
        found = step_regions(step, Predictor(step.network, step.runtime))
        self.new_regions = found._replace(vectors=functional.normalize(found.vectors, dim=1))
        chosen = self._select(step)
        earlier = len(self.state.get("exemplar_classes", ()))
        self._append(self._cut_out(step, chosen))
        if self.options.selection == "learned":
            yield from self._learn(step, earlier)

    def _select(self, step: Step) -> Regions:
        count = self.options.exemplars or (5 if step.network.segments else 20)
        groups = [self.new_regions.where(self.new_regions.classes == output) for output in step.new_classes]
        if few := [step.names[int(group.classes[0])] for group in groups if 0 < len(group.classes) < count]:
            log.info("Keeping every image of %s: there are fewer than %d.", listing(few), count)
        groups = [group for group in groups if len(group.classes)]
        vectors = [group.vectors for group in groups]
        vertices = None
        if self.options.selection == "hebbian":
            vertices = selection.hebbian_vertices(vectors, count)
            picks = [selection.tie_to_vectors(*pair) for pair in zip(vertices, vectors, strict=True)]
        elif self.options.selection == "random":
            picks = [torch.randperm(len(candidates))[:count] for candidates in vectors]
        else:  # learned exemplars start as herded ones
            picks = [selection.herding(candidates, count) for candidates in vectors]
        picked = (group.where(indices) for group, indices in zip(groups, picks, strict=True))
        chosen = joined(*picked)
        self.new_vertices = torch.cat(vertices) if vertices else chosen.vectors
        return chosen

    def _cut_out(self, step: Step, chosen: Regions) -> State:
        pictures = [step.picture(index) for index in chosen.images.tolist()]
        if step.network.segments:
            side = self.state["exemplar_images"].shape[-1] if self.state else step.crop
            pictures = [_crop_around(*pair, side) for pair in zip(pictures, chosen.classes.tolist(), strict=True)]
        images, labels = (torch.stack(part) for part in zip(*pictures, strict=True))
        return dict(zip(EXEMPLAR_STATE, (images, labels, chosen.classes), strict=True))

    def _append(self, new: State) -> None:
        if self.options.selection == "learned" or "exemplar_originals" in self.state:
            if self.state:
                self.state.setdefault("exemplar_originals", self.state["exemplar_images"])
            # Learned changes can be smaller than one grey level.
            new |= {"exemplar_originals": new["exemplar_images"], "exemplar_images": new["exemplar_images"].half()}
        self.state |= {
            key: torch.cat([self.state[key], part]) if key in self.state else part for key, part in new.items()
        }

    def _learn(self, step: Step, earlier: int) -> Stages:
        """New exemplars are validated on the step's images. Old ones have none left, so each half serves the other."""
        images, labels = self.state["exemplar_images"], self.state["exemplar_labels"]
        everything = torch.arange(len(images))
        yield from learn_pixels(
            "learn exemplars", step, self.options, images, labels, everything[earlier:], step.batches()
        )
        halves = everything[:earlier:2], everything[1:earlier:2]  # they are stored class by class
        if earlier > 1:
            for name, adjusted, validating in zip("AB", halves, reversed(halves), strict=True):
                real = step.batches([Picture(images[index], labels[index]) for index in validating], share=1)
                yield from learn_pixels(f"adjust exemplars {name}", step, self.options, images, labels, adjusted, real)


class RehearsalMethod(ExemplarMethod):
    """Mixes its exemplars into the step's batches."""

    options: RehearsalOptions

    def rehearsal(self, step: Step) -> tuple[list[Picture], float]:
        """The exemplars, and their share of a batch."""
        stored, share = self.stored(), self.options.exemplar_share
        natural = len(stored) / (len(stored) + len(step.lesson.names))
        # Whole images of few new classes must not crowd out many old ones. Crops are mostly background anyway.
        automatic = USUAL_SHARE if step.network.segments else max(USUAL_SHARE, natural)
        return stored, share if isinstance(share, float) else natural if share == "natural" else automatic


def _crop_around(picture: Picture, output: int, side: int) -> Picture:
    """A square about the region's middle pixel."""
    pixels = (picture.labels == output).nonzero()
    centre = pixels[(pixels - pixels.float().mean(0)).square().sum(1).argmin()].tolist() if len(pixels) else (0, 0)
    top, left = (
        max(0, min(at - side // 2, length - side)) for at, length in zip(centre, picture.labels.shape, strict=True)
    )
    return padded_to(Picture(*(part[..., top : top + side, left : left + side] for part in picture)), side)
