"""One pass of a checkpoint over its validation images, which gathers all that the report shows of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from incseg import evaluation
from incseg.checkpoint import Checkpoint
from incseg.data.dataset import Dataset
from incseg.data.reading import read_image, read_labels
from incseg.evaluation import ValidationSet
from incseg.history import OTHER, History
from incseg.predictor import Predictor, as_tensor
from incseg.report.feature_map import FeatureMap, MappingPredictor
from incseg.report.notebook import THUMBNAIL, Notebook, thumbnail
from incseg.report.palette import Palette
from incseg.report.runs import Snapshot, is_unscored
from incseg.runtime import Runtime

EXAMPLES = 6
EXEMPLARS = 10


@dataclass(frozen=True)
class Example:
    """A validation image."""

    data: Dataset
    name: str

    @property
    def digest(self) -> str:
        return self.data.samples[self.name].image_digest

    def truth(self, palette: Palette) -> np.ndarray:
        table = self.data.table
        return thumbnail(palette.lookup(table.names, table.background)[read_labels(self.data, self.name)])

    def picture(self) -> np.ndarray:
        """At the size of its label maps' thumbnails."""
        image = read_image(self.data, self.name)
        height, width = thumbnail(image[..., 0]).shape
        return image if max(image.shape) <= THUMBNAIL else np.asarray(Image.fromarray(image).resize((width, height)))


class Confusion(NamedTuple):
    names: list[str]
    shares: np.ndarray  # percent of each row, the truth; NaN in a row without any


class Exemplars(NamedTuple):
    names: list[str]
    originals: np.ndarray  # (exemplars, height, width, 3), from 0 to 255
    learned: np.ndarray


@dataclass
class Findings:
    confusion: Confusion | None = None
    feature_map: FeatureMap | None = None
    exemplars: Exemplars | None = None


def choose_examples(sets: Sequence[ValidationSet], classes: Sequence[str]) -> list[Example]:
    """For classes from the newest back to the first, the image that shows most other classes too."""
    known = set(classes)
    candidates = [Example(on.data, name) for on in sets for name in on.names]
    chosen: dict[str, Example] = {}
    for position in np.linspace(len(classes) - 1, 0, EXAMPLES).round().astype(int):
        showing = [c for c in candidates if classes[position] in c.data.classes_in(c.name) and c.digest not in chosen]
        if showing:
            best = max(showing, key=lambda one: min(3, len(one.data.classes_in(one.name) & known)))
            chosen[best.digest] = best
    return list(chosen.values())


@dataclass(frozen=True)
class Survey:
    runtime: Runtime
    palette: Palette
    notebook: Notebook
    examples: Sequence[Example]  # that every checkpoint labels
    datasets: list[Dataset] = field(default_factory=list)  # that have been scored on

    def example(self, digest: str) -> Example:
        examples = (Example(data, name) for data in self.datasets for name in data.val)
        return next(example for example in examples if example.digest == digest)

    def look_at(self, saved: Checkpoint, snapshot: Snapshot, sets: Sequence[ValidationSet], ends_run: bool) -> Findings:
        """Scores `sets`, which may be none, and labels the examples."""
        maps_features = ends_run and not saved.network.segments
        predictor = MappingPredictor(saved, self.runtime) if maps_features else Predictor(saved.network, self.runtime)
        history, findings = saved.history, Findings(exemplars=_learned_exemplars(saved))
        numbers = self.palette.lookup(history.outputs)
        if matrices := [(on.data, self._score(predictor, saved, snapshot, on)) for on in sets]:
            if is_unscored(snapshot.phases[-1]):
                scored = [(data, evaluation.excused(matrix, history, data)) for data, matrix in matrices]
                snapshot.phases = evaluation.metric_file(history, scored, saved.phases, {})["phases"]
            findings.confusion = _confusion(history, matrices)
        if isinstance(predictor, MappingPredictor):
            findings.feature_map = predictor.feature_map()
        for example in self.examples:
            if not self.notebook.has_labels(snapshot, example.digest):
                image = self.runtime.put(as_tensor([read_image(example.data, example.name)]))
                self.notebook.add_labels(snapshot, example.digest, numbers[predictor.labels(image)[0].cpu().numpy()])
        return findings

    def _score(self, predictor: Predictor, saved: Checkpoint, snapshot: Snapshot, on: ValidationSet) -> np.ndarray:
        if on.data not in self.datasets:
            self.datasets.append(on.data)
        outputs = saved.history.outputs
        numbers = self.palette.lookup(outputs)
        total = torch.zeros(len(outputs), len(outputs), dtype=torch.int64, device=self.runtime.device)
        for names, truths, predictions in evaluation.predictions(predictor, saved.history, on):
            total += evaluation.count(truths, predictions, len(outputs))
            batch = zip(names, numbers[truths.cpu().numpy()], numbers[predictions.cpu().numpy()], strict=True)
            for name, truth, labels in batch:
                image = on.data.samples[name].image_digest
                self.notebook.add_labels(snapshot, image, labels)
                self.notebook.add_hits(snapshot, image, truth, labels, first_class=self.palette.segments)
        return total.cpu().numpy()


def _confusion(history: History, matrices: Sequence[tuple[Dataset, np.ndarray]]) -> Confusion:
    """Only a set's background may truly show the classes that the set does not label."""
    shown = [(data, evaluation.excused(matrix, history, data, rows=1)) for data, matrix in matrices]
    counts = np.array(evaluation.figures(history, shown)["confusion"])
    shares = 100 * counts / np.where(counts.any(1), counts.sum(1), np.nan)[:, None]
    return Confusion([*history.classes, OTHER][: len(counts)], shares)


def _learned_exemplars(saved: Checkpoint) -> Exemplars | None:
    """One for each of a few classes, if the method has changed their pixels."""
    state = saved.state
    if "exemplar_originals" not in state:
        return None
    outputs, firsts = np.unique(state["exemplar_classes"].numpy(), return_index=True)
    shown = np.unique(np.linspace(0, len(outputs) - 1, EXEMPLARS).round().astype(int))
    originals, learned = (
        state[key][firsts[shown]].permute(0, 2, 3, 1).float().numpy()
        for key in ("exemplar_originals", "exemplar_images")
    )
    return Exemplars([saved.history.outputs[output] for output in outputs[shown]], originals, learned)
