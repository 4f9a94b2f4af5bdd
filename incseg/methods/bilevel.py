"""Learning exemplars' pixels, as in Mnemonics: training on the exemplars should lower the loss on real images."""

from collections.abc import Callable, Iterator

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.func import functional_call

from incseg.methods.losses import cross_entropy
from incseg.models.network import Network
from incseg.settings import Options, Schedule, resolve
from incseg.training.augment import Batch
from incseg.training.stage import Stage, Stages, Terms
from incseg.training.step import Step


class BilevelOptions(Options):
    pixel_epochs: float = Field(1, gt=0)  # passes over the exemplars that are being learned
    pixel_lr: float = Field(0.005, gt=0)  # Adam's, with pixels from 0 to 1
    inner_steps: int = Field(1, ge=1)  # memory and time grow with these
    inner_lr: float = Field(0.01, gt=0)


def unrolled_loss(network: Network, exemplars: Batch, real: Batch, steps: int, lr: float) -> Tensor:
    """The loss on `real` of a copy of the network that took `steps` gradient steps on the exemplars.

    The exemplars reach it only through those steps, so its gradient with respect to them is of second order.
    """
    weights = {name: parameter.detach().requires_grad_() for name, parameter in network.named_parameters()}
    for _ in range(steps):
        inner = cross_entropy(functional_call(network, weights, exemplars.images).logits, exemplars.labels)
        slopes = torch.autograd.grad(inner, list(weights.values()), create_graph=True, materialize_grads=True)
        weights = {name: weight - lr * slope for (name, weight), slope in zip(weights.items(), slopes, strict=True)}
    return cross_entropy(functional_call(network, weights, real.images).logits, real.labels)


def learn_pixels(
    name: str,
    step: Step,
    options: BilevelOptions,
    images: Tensor,
    labels: Tensor,
    chosen: Tensor,
    real: Callable[[int], Iterator[Batch]],
) -> Stages:
    """Changes `images[chosen]` in place."""
    pixels = nn.Parameter(images[chosen].float() / 255)
    targets = labels[chosen].long()
    size = max(step.runtime.processes, min(step.augmentation.batch_size, len(chosen)))
    schedule = resolve(
        Schedule, {"epochs": options.pixel_epochs, "batch_size": size, "lr": options.pixel_lr, "optimizer": "adam"}
    )
    draws = step.draws(len(chosen), size)
    step.network.eval()

    def batches(start: int) -> Iterator[tuple[list[int], Batch]]:
        return zip(draws(start), real(start), strict=False)

    def losses(batch: tuple[list[int], Batch]) -> Terms:
        indices, validation = batch
        exemplars = Batch(255 * pixels[indices], targets[indices], indices)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # the fused ones have no second order
            return {"outer": unrolled_loss(step.network, exemplars, validation, options.inner_steps, options.inner_lr)}

    iterations = schedule.length(len(chosen), step.new)
    yield Stage(name, [([pixels], 1.0)], schedule, iterations, batches, losses, lambda: pixels.data.clamp_(0, 1))
    images[chosen] = (255 * pixels.detach()).to(images.dtype)
