"""One network class for both tasks: classification is segmentation on a 1×1 grid."""

import copy
import hashlib
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from incseg.models.catalogue import MODELS, Architecture, Weights
from incseg.models.heads import Classifier, Perceptron, WithLogits
from incseg.settings import SizeOptions, resolve

HIDDEN_WIDTH = 256
MUTED = -1e4  # a score that never wins, yet is safe to interpolate


class Output(NamedTuple):
    maps: dict[str, Tensor]  # the encoder's inner maps, and its last as "encoder"
    features: Tensor  # (batch, width, rows, columns): what the classifier reads
    logits: Tensor  # (batch, outputs, rows, columns), float32


class Network(nn.Module):
    """Images are (batch, 3, height, width) with values from 0 to 255.

    The encoder and decoder give the *embedding*; a neck, if there is one, turns it into the classifier's features.
    """

    pixel_mean: Tensor
    pixel_spread: Tensor
    class_means: Tensor | None  # if set, the prediction is the nearest of these instead of the top logit

    def __init__(self, architecture: Architecture, weights: Weights = False) -> None:
        super().__init__()
        self.architecture = replace(architecture, absorbed=0)
        self.model = MODELS[architecture.model]
        self.encoder, self.decoder, width, rates = self.model.build(architecture, weights)
        self.neck = Perceptron(width, HIDDEN_WIDTH) if self.model.frozen else None
        outputs = architecture.absorbed or architecture.outputs
        self.classifier = Classifier(HIDDEN_WIDTH if self.neck else width, outputs, architecture.cosine, rates)
        if architecture.absorbed:
            self.absorb_classifier(architecture.outputs)
        self.mutes_first_output = False
        # ImageNet's statistics, which every pretrained encoder here expects.
        for name, values in (("pixel_mean", (0.485, 0.456, 0.406)), ("pixel_spread", (0.229, 0.224, 0.225))):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        self.register_buffer("class_means", None)

    @property
    def segments(self) -> bool:
        return self.architecture.task == "segmentation"

    @property
    def classifies_from_scratch(self) -> bool:
        return not self.segments and not self.architecture.pretrained

    def encode(self, images: Tensor) -> dict[str, Tensor]:
        standardised = (images - self.pixel_mean) / self.pixel_spread
        return self.encoder(standardised.contiguous(memory_format=torch.channels_last))

    def decode(self, maps: dict[str, Tensor]) -> Output:
        features = self.features(self.decoder(maps["encoder"]))
        return Output(maps, features, self.classifier(features))

    def forward(self, images: Tensor) -> Output:
        return self.decode(self.encode(images))

    def embed(self, images: Tensor) -> Tensor:
        return self.decoder(self.encode(images)["encoder"])

    def features(self, embedding: Tensor) -> Tensor:
        return self.neck(embedding) if self.neck else embedding

    def scores(self, embedding: Tensor) -> Tensor:
        """Logits under the model's prediction rule."""
        features = self.features(embedding)
        if self.class_means is None:
            scores = self.classifier(features)
        else:
            with torch.autocast(features.device.type, enabled=False):  # the cosines are too close for bf16
                unit = functional.normalize(features.float(), dim=1)
                scores = 20 * functional.conv2d(unit, self.class_means[:, :, None, None])
        if self.mutes_first_output:
            scores = torch.cat([torch.full_like(scores[:, :1], MUTED), scores[:, 1:]], dim=1)
        return scores

    def grow(self, count: int, from_background: bool = False) -> None:
        """New classes start as the average old one, which wins nowhere, like an output that was never the label."""
        if from_background:
            self.classifier.grow_from_background(count)
        else:
            self.classifier.grow(count, like=slice(int(self.segments), None))
        self.architecture = replace(self.architecture, outputs=self.architecture.outputs + count)
        self.class_means = None

    def absorb_classifier(self, outputs: int) -> None:
        """Make a network that was trained whole into an embedding, under a new perceptron and classifier."""
        absorbed, device = len(self.classifier.weight), self.classifier.weight.device
        self.decoder = WithLogits(self.decoder, self.classifier)
        self.neck = Perceptron(self.classifier.width + absorbed, HIDDEN_WIDTH).to(device)
        self.classifier = Classifier(HIDDEN_WIDTH, outputs, self.architecture.cosine).to(device)
        self.architecture = replace(self.architecture, outputs=outputs, absorbed=absorbed)

    def under_perceptron(self) -> "Network":
        """This network if it has a neck; otherwise a copy that has absorbed its classifier."""
        if self.neck:
            return self
        converted = copy.deepcopy(self)
        converted.absorb_classifier(self.architecture.outputs)
        return converted

    def resize(self, size: int | None) -> None:
        """Look at images at another size from now on; None changes nothing."""
        self.architecture = replace(
            self.architecture, size=resolve(SizeOptions, {"size": size}).size or self.architecture.size
        )

    def digest(self) -> str:
        return _digest(self.architecture, self)

    def embedding_digest(self) -> str:
        """Names the weights and preprocessing that an embedding, and anything computed from it, belongs to."""
        shape = (self.architecture.task, self.architecture.size, self.architecture.output_stride)
        return _digest(shape, self.encoder, self.decoder)

    def frozen_copy(self, dtype: torch.dtype = torch.float32) -> "Network":
        """For inference only: BatchNorm folded into the convolutions, and the embedding's weights already cast."""
        frozen = copy.deepcopy(self).eval().requires_grad_(False)
        for parent in list(frozen.modules()):
            for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, norm_name, nn.Identity())
        for layer in (*frozen.encoder.modules(), *frozen.decoder.modules()):
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(dtype)
        return frozen


def _digest(description: object, *modules: nn.Module) -> str:
    digest = hashlib.sha256(repr(description).encode())
    for module in modules:
        for tensor in module.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]
