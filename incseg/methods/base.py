"""Step 0. The model decides how it is trained: a frozen encoder's head alone, any other network whole."""

import numpy as np
import torch

from incseg.data.classes import IGNORE
from incseg.history import Lesson
from incseg.methods.losses import cross_entropy
from incseg.methods.perceptron import fit_head, set_standardisation
from incseg.models.heads import Classifier
from incseg.settings import BaseCropSchedule
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step

FEW_IMAGES = 20
COUNTED_IMAGES = 1000


def learn_base(step: Step) -> Stages:
    network = step.network
    if network.neck:
        patches, _ = step.patches
        set_standardisation(network, patches)
        yield fit_head("base", step, patches)
        return

    def losses(batch: Batch) -> Terms:
        return {"cross_entropy": cross_entropy(network(batch.images).logits, batch.labels)}

    if network.architecture.pretrained and not network.architecture.cosine:
        network.classifier.weight.data.zero_()  # so that the first gradients do not shake the pretrained encoder
    yield step.stage("base", losses)
    if isinstance(step.schedule, BaseCropSchedule) and step.schedule.rare_class_boost:
        boost_rare_classes(network.classifier, step.lesson, step.schedule.rare_class_boost)


def boost_rare_classes(classifier: Classifier, lesson: Lesson, strength: float) -> None:
    """A network that saw a class in few images takes unseen ones for the commonest class, so raise its bias.

    The rise is `strength` times the log of how much rarer its pixels are, and fades past `FEW_IMAGES`.
    """
    outputs = len(classifier.bias)
    sample = lesson.names[:: len(lesson.names) // COUNTED_IMAGES + 1]
    counts = np.stack(
        [np.bincount(lesson.labels(name)[::4, ::4].ravel() - IGNORE, minlength=outputs + 1)[1:] for name in sample]
    )
    pixels, images = counts.sum(0), (counts > 0).mean(0) * len(lesson.names)
    fade = np.sqrt(FEW_IMAGES / np.maximum(images, FEW_IMAGES))
    rise = strength * fade * np.log((pixels.max() + 1) / (pixels + 1)) * (pixels > 0)
    classifier.bias.data += torch.from_numpy(rise).to(classifier.bias)
