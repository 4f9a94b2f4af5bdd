"""One iCaRL step from the same base and exemplars. Avalanche has its images in memory; incseg reads and saves files."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

import incseg
from incseg.checkpoint import load_checkpoint
from incseg.data.reading import read_image
from incseg.methods.icarl import Icarl
from incseg.models.network import Network
from incseg.runtime import choose_runtime
from incseg.settings import resolve
from incseg.training.loop import learning_rate

EPOCHS = 2
SETTINGS = {"epochs": EPOCHS, "batch_size": 128, "batchnorm": "train", "exemplar_share": "natural"}


def ours(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    command = incseg.increment
    with clock:
        trained = command(work / "resnet32.pt", out=work / "icarl.pt", force=True, no_eval=True, **SETTINGS)
    return lambda: incseg.evaluate(trained.checkpoint)["accuracy"]


class _Features(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor) -> Tensor:
        standardised = (255 * images - self.network.pixel_mean) / self.network.pixel_spread
        return self.network.encoder(standardised)["encoder"].mean((2, 3))


class _Arrays(torch.utils.data.Dataset):
    """As torchvision holds CIFAR-100."""

    def __init__(self, images: Sequence[np.ndarray], targets: list[int]) -> None:
        self.images, self.targets = images, targets

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Image.Image, int]:
        return Image.fromarray(self.images[index]), self.targets[index]


def avalanche(work: Path, clock: AbstractContextManager) -> Callable[[], float]:
    from avalanche.benchmarks import nc_benchmark
    from avalanche.evaluation.metrics import accuracy_metrics
    from avalanche.training import ICaRL
    from avalanche.training.plugins import EvaluationPlugin, LRSchedulerPlugin

    base = load_checkpoint(work / "resnet32.pt")
    history, network = base.history.with_step(0), base.network
    data, outputs, new = history.lesson.data, len(history.outputs), len(history.steps[-1].classes)
    schedule = resolve(*Icarl(None, {}).defaults(network, history.lesson), SETTINGS)

    def read(names: Sequence[str]) -> tuple[list[np.ndarray], list[int]]:
        return [read_image(data, name) for name in names], [history.lesson.labels(name).item() for name in names]

    images, targets = read(history.lesson.names)
    images += list(base.state["exemplar_images"].permute(0, 2, 3, 1).numpy())
    targets += base.state["exemplar_classes"].tolist()
    test = _Arrays(*read([name for name in data.val if data.classes_in(name) <= set(history.outputs)]))
    augment = transforms.Compose(
        [transforms.RandomCrop(32, 4, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
    )
    steps = nc_benchmark(
        _Arrays(images, targets),
        test,
        n_experiences=2,
        task_labels=False,
        shuffle=False,
        per_exp_classes={0: outputs - new},
        train_transform=transforms.Compose([augment, transforms.ToTensor()]),
        eval_transform=transforms.ToTensor(),
    )

    network.grow(new)
    features, head = _Features(network), nn.Linear(network.classifier.width, outputs)
    head.load_state_dict({"weight": network.classifier.rows, "bias": network.classifier.bias})
    # Its loss is a mean over the outputs, where incseg's is a sum.
    parameters = [*network.encoder.parameters(), *head.parameters()]
    optimizer = torch.optim.SGD(parameters, outputs, 0.9, weight_decay=schedule.weight_decay / outputs, nesterov=True)
    count = schedule.length(len(targets), new)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: learning_rate(schedule, min(done, count), count))
    strategy = ICaRL(
        feature_extractor=features,
        classifier=head,
        optimizer=optimizer,
        memory_size=20,
        buffer_transform=augment,
        fixed_memory=False,
        train_mb_size=schedule.batch_size,
        train_epochs=0,  # the first experience only hands over the base's exemplars
        eval_mb_size=schedule.batch_size,
        device=choose_runtime().device,
        plugins=[LRSchedulerPlugin(rates, reset_scheduler=False, reset_lr=False, step_granularity="iteration")],
        evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
    )
    strategy.plugins[1].embedding_size = head.in_features
    strategy.train(steps.train_stream[0])
    strategy.train_epochs = EPOCHS
    with clock:
        strategy.train(steps.train_stream[1])
    return lambda: 100 * next(value for key, value in strategy.eval(steps.test_stream).items() if "Stream" in key)
