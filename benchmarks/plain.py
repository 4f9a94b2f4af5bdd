"""DeepLab as published code runs it: channels first, BatchNorm as layers, and logits at full size."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from incseg.models.atrous import Atrous
from incseg.models.network import Network


class PlainDeepLab(nn.Module):
    """It shares the network's parameters, so incseg can score what it learned."""

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        self.network = network.to(device).to(memory_format=torch.contiguous_format).eval()
        for layer in network.modules():
            if isinstance(layer, Atrous):
                layer.forward = partial(nn.Conv2d.forward, layer)

    def forward(self, images: Tensor) -> Tensor:
        network, classifier = self.network, self.network.classifier
        standardised = (images.contiguous() - network.pixel_mean) / network.pixel_spread
        features = network.decoder(network.encoder(standardised)["encoder"])
        if classifier.rates:
            kernels = classifier.weight.unflatten(1, (-1, 3, 3)).permute(1, 0, 4, 2, 3).contiguous()
            pairs = zip(kernels, classifier.rates, strict=True)
            logits = sum(functional.conv2d(features, kernel, padding=rate, dilation=rate) for kernel, rate in pairs)
        else:
            logits = functional.conv2d(features, classifier.weight[:, 0, :, None, None])
        return functional.interpolate(logits + classifier.bias[:, None, None], images.shape[2:], mode="bilinear")
