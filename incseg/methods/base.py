"""Step 0. The model decides how it is trained: a frozen encoder's head alone, any other network whole."""

from incseg.methods.losses import cross_entropy
from incseg.methods.perceptron import fit_head, set_standardisation
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step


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
