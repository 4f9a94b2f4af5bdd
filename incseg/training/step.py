"""All that a method may use during one step: the student, the teacher and the step's own images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice

import torch
from torch import Tensor

from incseg.data.reading import read_image
from incseg.errors import UserError
from incseg.history import History
from incseg.models import geometry
from incseg.models.network import Network
from incseg.parallel import read_ahead
from incseg.predictor import Predictor, as_tensor
from incseg.runtime import Runtime
from incseg.settings import CropSchedule, ImageSchedule, Schedule
from incseg.training.augment import Batch, Picture, nearest, random_crops, random_shifts
from incseg.training.patches import Points, collect_patches
from incseg.training.stage import Stage, Terms

KEPT_BYTES = 2**30  # of decoded pictures; the rest are decoded again whenever they are drawn


class Step:
    def __init__(
        self,
        network: Network,
        history: History,
        schedule: Schedule,
        augmentation: ImageSchedule,
        runtime: Runtime,
        seed: int,
    ) -> None:
        if schedule.batch_size % runtime.processes:
            raise UserError(f"--batch-size {schedule.batch_size} must divide among {runtime.processes} processes.")
        self.network, self.schedule, self.runtime, self.seed = network, schedule, runtime, seed
        self.augmentation = augmentation  # the schedule itself, unless that is for a head on features
        self.lesson, self.names = history.lesson, history.outputs
        self.outputs, self.new = len(self.names), len(history.steps[-1].classes)
        self.old = self.outputs - self.new  # 0 for a base
        self.teacher = Predictor(network, runtime)  # the model as it is before the step
        self.fills_in = self.lesson.fills_in
        self._kept: dict[int, Picture] = {}
        self._kept_bytes = 0
        self._seeds = count(seed << 16)

    @property
    def new_classes(self) -> range:
        """Outputs added by this step, without the background."""
        return range(max(self.old, self.network.segments), self.outputs)

    @cached_property
    def patches(self) -> tuple[Points, Tensor]:
        """See `collect_patches`. The embedding is the one that a perceptron reads, or would read."""
        embedder = (
            self.teacher if self.teacher.network.neck else Predictor(self.network.under_perceptron(), self.runtime)
        )
        points, again = collect_patches(self.lesson, self.outputs, embedder, self.next_seed())
        if not len(again):
            raise UserError(f"Nearly every pixel of this step's images in {self.lesson.data.root} is void or ignored.")
        return points, again

    def next_seed(self) -> int:
        return next(self._seeds) * 2654435761 % 2**32  # a CPU generator reads only the low 32 bits

    def picture(self, index: int) -> Picture:
        """A training image on the device, at the size the network sees it, with the labels this step may use."""
        if index in self._kept:
            return self._kept[index]
        name = self.lesson.names[index]
        image = self.runtime.put(as_tensor([read_image(self.lesson.data, name)])[0])
        labels = self.runtime.put(torch.from_numpy(self.lesson.labels(name)))
        if self.fills_in:
            labels = torch.where(labels == 0, self.teacher.labels(image[None])[0].to(labels), labels)
        size = geometry.tiling(self.network.architecture, *image.shape[1:]).size
        if size != image.shape[1:]:
            image = geometry.resized(image[None], size, not self.network.segments)[0].round().clamp(0, 255).byte()
            labels = nearest(labels, *size) if self.network.segments else labels
        picture = Picture(image, labels)
        if self._kept_bytes < KEPT_BYTES:
            self._kept[index] = picture
            self._kept_bytes += image.nbytes + labels.nbytes
        return picture

    def batches(
        self, stored: Sequence[Picture] = (), share: float = 0, size: int | None = None, shared_out: bool = True
    ) -> Callable[[int], Iterator[Batch]]:
        """Endless augmented batches: that `share` of `stored` pictures, and the rest of the step's own."""
        seed, size = self.next_seed(), size or self.augmentation.batch_size

        def fetch(draw: tuple[list[int], Tensor]) -> tuple[list[Picture], list[int], Tensor]:
            return [stored[i] if i < len(stored) else self.picture(i - len(stored)) for i in draw[0]], *draw

        def from_iteration(start: int) -> Iterator[Batch]:
            generator = torch.Generator().manual_seed(seed)
            old, own = (_shuffled(total, generator) for total in (len(stored), len(self.lesson.names)))
            order = (next(old) if (slot + 1) * share % 1 < share else len(stored) + next(own) for slot in count())
            draws = islice(self._dealt(order, size, generator, shared_out), start, None)
            for pictures, indices, dice in read_ahead(fetch, draws):
                yield self._augmented(pictures, dice)._replace(indices=indices)

        return from_iteration

    def draws(self, total: int, size: int) -> Callable[[int], Iterator[list[int]]]:
        """Endless batches of indices below `total`."""
        seed = self.next_seed()

        def from_iteration(start: int) -> Iterator[list[int]]:
            generator = torch.Generator().manual_seed(seed)
            dealt = self._dealt(_shuffled(total, generator), size, generator, shared_out=True)
            return (indices for indices, _ in islice(dealt, start, None))

        return from_iteration

    def _dealt(
        self, order: Iterator[int], size: int, generator: torch.Generator, shared_out: bool
    ) -> Iterator[tuple[list[int], Tensor]]:
        """This process's indices and dice for each batch. Batches run on into the next epoch, so each is full."""
        mine = slice(self.runtime.rank, None, self.runtime.processes) if shared_out else slice(None)
        while True:
            yield list(islice(order, size))[mine], torch.rand(size, 4, generator=generator)[mine]

    @property
    def crop(self) -> int:
        assert isinstance(self.augmentation, CropSchedule)
        return geometry.whole_patches(self.augmentation.crop, self.network.model.patch)

    def _augmented(self, pictures: list[Picture], dice: Tensor) -> Batch:
        if isinstance(self.augmentation, CropSchedule):
            return random_crops(pictures, dice, self.augmentation, self.crop)
        return random_shifts(pictures, self.runtime.put(dice), self.augmentation)

    def stage(
        self,
        name: str,
        losses: Callable[..., Terms],
        stored: Sequence[Picture] = (),
        share: float = 0,
        frozen: Iterable[Tensor] = (),
        batches: Callable[[int], Iterator[object]] | None = None,
        schedule: ImageSchedule | None = None,
    ) -> Stage:
        """The usual stage: the network, but for what is `frozen`, learns from `batches(stored, share)`.

        An epoch is one pass over the step's own images, or over the stored ones if there are no others.
        """
        schedule = schedule or self.augmentation
        self.network.requires_grad_(True).train(schedule.batchnorm == "train")
        self.network.decoder.train(schedule.batchnorm != "frozen")
        for parameter in frozen:
            parameter.requires_grad_(False)
        groups = [
            ([weight for weight in part.parameters() if weight.requires_grad], schedule.factor(name))
            for name, part in self.network.named_children()
        ]
        epoch = len(stored) if share == 1 else round(len(self.lesson.names) / (1 - share))
        return Stage(
            name, groups, schedule, schedule.length(epoch, self.new), batches or self.batches(stored, share), losses
        )


def _shuffled(total: int, generator: torch.Generator) -> Iterator[int]:
    return (index for _ in count() for index in torch.randperm(total, generator=generator).tolist())
