"""SSRE: Zhu et al., "Self-Sustaining Representation Expansion", CVPR 2022. It stores no images."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.history import Lesson
from incseg.methods.losses import at_labels
from incseg.methods.method import Method, Needs
from incseg.methods.regions import class_means, regions, step_regions
from incseg.methods.schedules import Defaults
from incseg.models.network import Network
from incseg.predictor import Predictor
from incseg.runtime import weighted_mean
from incseg.settings import Options
from incseg.training.augment import Batch, nearest
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step


class SsreOptions(Options):
    side_branches: bool = True  # without them the whole encoder trains
    prototype_selection: Literal["masks", "soft", "off"] = "masks"  # the paper's, the authors' code's, or none
    similarity_threshold: float = Field(0.8, ge=-1, le=1)
    distillation_weight: float = Field(10, ge=0)
    prototype_weight: float = Field(10, ge=0)


class WithSideBranch(nn.Module):
    """A 3×3 convolution plus a 1×1 one that starts at zero."""

    def __init__(self, main: nn.Conv2d) -> None:
        super().__init__()
        self.main = main
        self.side = nn.Parameter(main.weight.new_zeros(*main.weight.shape[:2], 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.main(inputs) + functional.conv2d(inputs, self.side, stride=self.main.stride)

    @torch.no_grad()
    def fused(self) -> nn.Conv2d:
        """The side branch is the main one's centre tap, whatever the stride and dilation."""
        self.main.weight[:, :, 1:2, 1:2] += self.side
        return self.main


@contextmanager
def side_branches(blocks: nn.Module) -> Iterator[None]:
    branched = [
        (parent, name, WithSideBranch(layer))
        for parent in blocks.modules()
        for name, layer in parent.named_children()
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3)
    ]
    for parent, name, branch in branched:
        setattr(parent, name, branch)
    yield
    for parent, name, branch in branched:
        setattr(parent, name, branch.fused())


def selection_weights(similarity: Tensor, classes: Tensor, old: int, options: SsreOptions) -> tuple[Tensor, Tensor]:
    """How far each sample counts for cross-entropy and for distillation, from its likeness to the old classes.

    Only the more alike half of a class can be masked, or one that resembles an old class would never be learned.
    """
    ones = torch.ones_like(similarity)
    if options.prototype_selection == "off":
        return ones, ones
    if options.prototype_selection == "masks":
        classmates = classes[:, None] == classes
        upper_half = 2 * (classmates & (similarity[:, None] > similarity)).sum(1) >= classmates.sum(1)
        similarity = (upper_half & (similarity > options.similarity_threshold)).float()
    is_new = classes >= old
    return torch.where(is_new, 1 - similarity, ones), torch.where(is_new, similarity, ones)


class Ssre(Method):
    needs = Needs(head="linear", convolutions=True, state=("prototypes",))
    options_kind = SsreOptions
    options: SsreOptions

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        defaults = super().defaults(network, lesson)
        return defaults if network.segments else defaults.but(optimizer="adam", lr=1e-3, head_lr_factor=20)

    def learn(self, step: Step) -> Stages:
        network, options, prototypes = step.network, self.options, self.state["prototypes"]
        network.grow(step.new)
        known = prototypes.any(1).nonzero()[:, 0]
        rivals = functional.normalize(prototypes[int(network.segments) :])
        lessons = step.batches()
        # Over-sampling: as many prototypes as images, however few classes there are, and no noise.
        draws = step.draws(len(known), max(step.schedule.batch_size, 32 * step.runtime.processes))

        def batches(start: int) -> Iterator[tuple[Batch, list[int]]]:
            return zip(lessons(start), draws(start), strict=False)

        def losses(pair: tuple[Batch, list[int]]) -> Terms:
            (images, labels, _), drawn = pair
            output, before = network(images), step.teacher.network(images).features.float()
            found = regions(output.features.detach(), labels, step.outputs)
            similarity = (functional.normalize(found.vectors) @ rivals.T).float().amax(1)
            tables = similarity.new_zeros(2, len(images), step.outputs + 1)  # the last column is IGNORE's
            tables[:, found.images, found.classes] = torch.stack(
                selection_weights(similarity, found.classes, step.old, options)
            )
            cells, image = (
                nearest(labels, *before.shape[2:]),
                torch.arange(len(images), device=images.device)[:, None, None],
            )
            errors = functional.cross_entropy(
                at_labels(output.logits, labels), labels, ignore_index=IGNORE, reduction="none"
            )
            # Relative to the features' length, so that one weight serves every network.
            drift = (output.features - before).norm(dim=1) / before.norm(dim=1).mean().clamp(min=1e-6)
            classes = known[step.runtime.put(torch.tensor(drawn))]
            return {
                "cross_entropy": weighted_mean(tables[0, image, labels] * errors, labels != IGNORE),
                "distillation": options.distillation_weight
                * weighted_mean(tables[1, image, cells] * drift, cells != IGNORE),
                "prototypes": options.prototype_weight
                * functional.cross_entropy(network.classifier(prototypes[classes]), classes),
            }

        if not options.side_branches:
            yield step.stage("ssre", losses, batches=batches)
            return
        main_branch = [*network.encoder.parameters(), *network.decoder.parameters()]
        with side_branches(network.encoder.get_submodule("stages")):
            yield step.stage("ssre", losses, frozen=main_branch, batches=batches)

    def remember(self, step: Step) -> Stages:
        """A class's prototype is its mean feature at the end of its own step, and is never updated."""
        vectors, classes, _ = step_regions(step, Predictor(step.network, step.runtime))
        means = class_means(vectors, classes, step.outputs)
        self.state = {"prototypes": torch.cat([self.state["prototypes"], means[step.old :]]) if step.old else means}
        return iter(())
