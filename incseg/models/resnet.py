"""Residual encoders, made of timm's blocks, that expose each stage's map."""

from collections.abc import Sequence
from typing import Any

from timm.models.resnet import BasicBlock, Bottleneck, downsample_conv
from torch import Tensor, nn


class Stages(nn.Module):
    """A stem and residual stages. Returns `stage1`, ... before their last ReLU, which is where PLOP reads them."""

    def __init__(self, stem: nn.Module, stages: Sequence[nn.Sequential], last_relu: bool = True) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        self.last_relu = last_relu
        for stage in stages:
            setattr(stage[-1], "act3" if isinstance(stage[-1], Bottleneck) else "act2", nn.Identity())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = {}
        current = self.stem(images)
        for number, stage in enumerate(self.stages, 1):
            current = maps[f"stage{number}"] = stage(current)
            if self.last_relu or number < len(self.stages):
                current = current.relu()
        return maps | {"encoder": current}


def conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return with_norm_relu(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False))


def with_norm_relu(conv: nn.Conv2d) -> nn.Sequential:
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True))


def from_timm(resnet: Any, small_images: bool = False, last_relu: bool = True) -> Stages:
    imagenet_stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
    stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    return Stages(conv_norm_relu(3, 64) if small_images else imagenet_stem, stages, last_relu)


def narrow_resnet(blocks: int, strides: Sequence[int], last_relu: bool = True) -> Stages:
    """He et al.'s CIFAR network: 16, 32 and 64 channels. `strides` has the stem's, then each stage's."""
    stages = []
    for inputs, width, stride in zip((16, 16, 32), (16, 32, 64), strides[1:], strict=True):
        shortcut = downsample_conv(inputs, width, 1, stride) if (inputs, stride) != (width, 1) else None
        rest = (BasicBlock(width, width) for _ in range(blocks - 1))
        stages.append(nn.Sequential(BasicBlock(inputs, width, stride, shortcut), *rest))
    return Stages(conv_norm_relu(3, 16, stride=strides[0]), stages, last_relu)
