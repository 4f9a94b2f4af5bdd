"""TPCIL: Tao et al., "Topology-Preserving Class-Incremental Learning", ECCV 2020."""

from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from incseg.methods.exemplars import EXEMPLAR_STATE, ExemplarMethod, ExemplarOptions, Selection
from incseg.methods.losses import cross_entropy
from incseg.methods.lucir import grow_by_imprinting
from incseg.methods.method import Needs
from incseg.methods.regions import regions, stored_regions
from incseg.methods.selection import hebbian_edges
from incseg.predictor import Predictor
from incseg.training.augment import Batch
from incseg.training.stage import Stages, Terms
from incseg.training.step import Step

FEWEST_ANCHORS = 3


class TpcilOptions(ExemplarOptions):
    selection: Selection = "hebbian"
    topology_weight: float = Field(60, ge=0)  # the authors' is 15
    anchors: int = Field(100, ge=FEWEST_ANCHORS)  # vertices observed in an iteration; never more than a batch
    reference: Literal["vertices", "teacher"] = "teacher"  # what the observed similarities are compared with


def topology_loss(observed: Tensor, reference: Tensor) -> Tensor:
    """1 less the Pearson correlation of each vertex's similarities to the others, then and now; averaged."""
    if len(observed) < FEWEST_ANCHORS:
        return observed.sum() * 0
    with torch.autocast(observed.device.type, enabled=False):
        units = (functional.normalize(vectors.float()) for vectors in (observed, reference))
        now, then = (rows - rows.mean(1, keepdim=True) for rows in (unit @ unit.T for unit in units))
        return 1 - ((now * then).sum(1) / (now.square().sum(1) * then.square().sum(1) + 1e-8).sqrt()).mean()


class Tpcil(ExemplarMethod):
    needs = Needs(head="cosine", state=(*EXEMPLAR_STATE, "graph_vertices", "graph_edges"))
    options_kind = TpcilOptions
    options: TpcilOptions
    prefers_cosine = True
    scratch_lr = 0.01

    def learn(self, step: Step) -> Stages:
        options, network, stored = self.options, step.network, self.stored()
        grow_by_imprinting(step)
        count = min(options.anchors, len(stored), max(FEWEST_ANCHORS, step.schedule.batch_size))
        # The correlation is over all anchors together, so every process observes them all.
        lessons, anchors = step.batches(), step.batches(stored, share=1, size=count, shared_out=False)

        def batches(start: int) -> Iterator[tuple[Batch, Batch]]:
            return zip(lessons(start), anchors(start), strict=False)

        def losses(pair: tuple[Batch, Batch]) -> Terms:
            batch, anchor = pair
            output = network(torch.cat([batch.images, anchor.images]))
            observed = regions(output.features[len(batch.images) :], anchor.labels, step.outputs)
            if options.reference == "teacher":
                reference = regions(step.teacher.network(anchor.images).features, anchor.labels, step.outputs).vectors
            else:
                vertex = step.runtime.put(torch.tensor(anchor.indices))[observed.images]
                is_vertex = observed.classes == self.state["exemplar_classes"][vertex]
                observed, reference = observed.where(is_vertex), self.state["graph_vertices"][vertex[is_vertex]]
            return {
                "cross_entropy": cross_entropy(output.logits, torch.cat([batch.labels, anchor.labels])),
                "topology": options.topology_weight * topology_loss(observed.vectors, reference),
            }

        yield step.stage("tpcil", losses, batches=batches)

    def remember(self, step: Step) -> Stages:
        """The space has drifted, so old vertices move to their images' new features. Then the graph grows."""
        yield from super().remember(step)
        images, labels, classes = (self.state[key] for key in EXEMPLAR_STATE)
        found = stored_regions(Predictor(step.network, step.runtime), images, labels)
        found = found.where(found.classes == classes[found.images])
        observed = found.vectors.new_zeros(len(images), found.vectors.shape[1])
        observed[found.images] = functional.normalize(found.vectors)
        vertices = torch.cat([observed[: -len(self.new_vertices)], self.new_vertices])
        edges = hebbian_edges(vertices, torch.cat([observed, self.new_regions.vectors]))
        self.state |= {"graph_vertices": vertices, "graph_edges": edges}
