"""The default method: freeze the embedding, keep a mixture of each class's features, and refit a small head."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.history import Lesson
from incseg.methods.method import Method, Needs
from incseg.methods.mixture import compress, nearest_centres, sums_by
from incseg.methods.perceptron import BANK, Replay, fit_head, set_standardisation, standardised
from incseg.methods.schedules import Defaults, perceptron_defaults
from incseg.models.heads import Classifier
from incseg.models.network import Network
from incseg.settings import Options
from incseg.training.patches import Points, joined
from incseg.training.stage import Stages
from incseg.training.step import Step

STATE = tuple(f"mixture_{name}" for name in Points._fields)
BACKGROUND_FACTOR = 8  # the background is many things, so it gets this many classes' room
NARROWEST = 384  # k-means takes patches × centres, so a narrower embedding gets no more centres than this width
PROBE_ITERATIONS = 100
PROBE_CERTAINTY = 0.9  # below this are mostly lookalikes, which are the very background that the head must see


class FeatureReplayOptions(Options):
    class_kilobytes: int = Field(500, ge=8)  # what one class may store
    spread: float = Field(0.8, ge=0)  # of replayed features, as a share of the spread of the patches they stand for
    replay_distillation: float = Field(0.7, ge=0, le=1)  # the old head's part in the targets of replayed features
    correct_memory: bool = True  # find the new classes in what earlier steps stored under other labels
    pseudo_labels: bool = True  # let the old model label the old classes in the step's images


class FeatureReplay(Method):
    needs = Needs(state=STATE)
    options_kind = FeatureReplayOptions
    options: FeatureReplayOptions
    learned_from: Points | None = None

    def defaults(self, network: Network, lesson: Lesson) -> Defaults:
        return perceptron_defaults(int(lesson.lookup.max()) + 1)

    def learn(self, step: Step) -> Stages:
        network = step.network
        memory = Points(*(self.state[key] for key in STATE))
        memory = memory._replace(shares=functional.pad(memory.shares.float(), (0, step.new)))
        patches, seen_before = step.patches
        if step.lesson.old_is_background and self.options.pseudo_labels:
            patches = patches._replace(shares=_pseudo_labelled(step, patches))
        if network.neck is None:
            network.absorb_classifier(step.old)
            set_standardisation(network, memory)
            # A whole-trained base cannot judge a replayed feature, but each centre carries its logits.
            believed = functional.pad(memory.features[:, -step.old :].float().softmax(1), (0, step.new))
            memory = memory._replace(shares=memory.shares.lerp(believed, self.options.replay_distillation))
        network.grow(step.new)

        centres = standardised(network, memory.features, step.runtime.dtype)
        noise = self.options.spread * _deviations(step, patches, centres)
        replay = Replay(noise, step.teacher.network, self.options.replay_distillation, step.lesson.nothing_is_other)
        if self.options.correct_memory and seen_before.any():
            memory = _relabelled(memory, centres, patches.where(seen_before), step)
        if self.options.correct_memory and step.lesson.hidden_elsewhere:
            _start_afresh(network)
            foreground = memory.where(memory.shares[:, 0] < 0.5)
            yield fit_head("probe", step, joined(patches, foreground), replay, PROBE_ITERATIONS)
            memory = _probed(memory, step)
        points = joined(patches, memory)
        if step.lesson.nothing_is_other:
            points = _without_other(points)
        _start_afresh(network)
        yield fit_head("refit", step, points, replay)
        self.learned_from = points

    def remember(self, step: Step) -> Stages:
        points = self.learned_from or step.patches[0]
        network = step.network.under_perceptron()
        if network is not step.network:
            set_standardisation(network, points)
        centre_bytes = 2 * (max(NARROWEST, points.features.shape[1]) + step.outputs) + 8
        limits = torch.full((step.outputs,), max(1, 1000 * self.options.class_kilobytes // centre_bytes))
        limits[0] *= BACKGROUND_FACTOR if network.segments else 1
        memory = compress(points, standardised(network, points.features, step.runtime.dtype), limits)
        self.state = dict(zip(STATE, memory._replace(shares=memory.shares.half()), strict=True))
        return iter(())


def _start_afresh(network: Network) -> None:
    """The memory holds all that the old head knew; starting from its weights only carries its leanings along."""
    assert network.neck
    old = network.classifier
    network.neck.layer.reset_parameters()
    network.classifier = Classifier(old.width, len(old.weight), old.cosine).to(old.weight.device)


def _pseudo_labelled(step: Step, patches: Points) -> Tensor:
    """Shares in which the old model has dealt out each patch's background."""
    if step.teacher.network.neck:
        chunks = patches.features[:, :, None, None].split(2**13)
        scores = torch.cat([step.teacher.scores(chunk).flatten(1) for chunk in chunks])
    else:
        scores = patches.features[:, -step.old :].float()  # a whole-trained base's logits end its embedding
    believed = functional.pad(scores.softmax(1), (0, step.new))
    # What the labels already account for is not dealt out again. To the old model, a new class is background.
    labelled = patches.shares.clone()
    labelled[:, 0] = labelled[:, step.old :].sum(1)
    rest = (believed - labelled).clamp(min=0) + 1e-4 * believed + 1e-12 * (believed > 0)
    shares = rest * (patches.shares[:, :1] / rest.sum(1, keepdim=True))
    shares[:, 1:] += patches.shares[:, 1:]
    return shares


def _relabelled(memory: Points, centres: Tensor, seen_before: Points, step: Step) -> Points:
    """These patches went into the memory before their classes had names. Each centre gives those back its share."""
    groups = nearest_centres(standardised(step.network, seen_before.features, step.runtime.dtype), centres)
    found = sums_by(groups, len(centres), seen_before.shares, seen_before.counts)
    new = found[:, step.old :] / torch.maximum(found.sum(1), memory.counts)[:, None]
    old = memory.shares[:, : step.old] * (1 - new.sum(1, keepdim=True)).clamp(min=0)
    return memory._replace(shares=torch.cat([old, new], dim=1))


@torch.no_grad()
def _probed(memory: Points, step: Step) -> Points:
    """The head was just fitted without the stored background. What it is sure is a new class there becomes one."""
    probabilities = step.network.classifier(step.network.features(memory.features.float())).softmax(1)
    new = probabilities[:, step.old :]
    moved = memory.shares[:, :1] * new * (new.sum(1, keepdim=True) > PROBE_CERTAINTY)
    shares = memory.shares + functional.pad(moved, (step.old, 0))
    shares[:, 0] -= moved.sum(1)
    return memory._replace(shares=shares)


def _without_other(points: Points) -> Points:
    """Data without a background has now shown all its classes, so whatever is still "other" is a mistake."""
    left = points.shares[:, 1:].sum(1)
    shares = functional.pad(points.shares[:, 1:], (1, 0)) / left[:, None].clamp(min=1e-6)
    return points._replace(shares=shares, counts=points.counts * left).where(left > 0.05)


def _deviations(step: Step, patches: Points, centres: Tensor) -> Tensor:
    """How real patches differ from their nearest centres, at unit variance: noise with the embedding's own shape."""
    drawn = patches.features[torch.randint(len(patches.features), (BANK,))]
    features = standardised(step.network, drawn, step.runtime.dtype)
    deviations = (features - centres[nearest_centres(features, centres)]).float()
    signs = (2 * torch.randint(2, (BANK, 1)) - 1).to(deviations)
    return (signs * functional.normalize(deviations, dim=1) * deviations.shape[1] ** 0.5).to(features)
