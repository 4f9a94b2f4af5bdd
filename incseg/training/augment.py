"""Random scaling, shifting and mirroring, on the device. `dice` are uniform numbers, (batch, 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.settings import CropSchedule, ImageSchedule

GREY = 115.0  # about the mean pixel, which the network turns into zero
SHIFT = 1 / 8  # of a whole picture's side: 4 pixels for CIFAR


class Picture(NamedTuple):
    image: Tensor  # (3, height, width), from 0 to 255
    labels: Tensor  # (height, width) outputs or IGNORE; 1×1 for classification


class Batch(NamedTuple):
    images: Tensor  # (batch, 3, height, width) float
    labels: Tensor  # (batch, rows, columns) long, covering the images at any resolution
    indices: Sequence[int] = ()  # which pictures were drawn


def nearest(labels: Tensor, height: int, width: int) -> Tensor:
    """Resize label maps of any integer type, taking the label at each new pixel's centre."""
    rows, columns = (
        (2 * torch.arange(new, device=labels.device) + 1) * old // (2 * new)
        for new, old in zip((height, width), labels.shape[-2:], strict=True)
    )
    return labels.index_select(-2, rows).index_select(-1, columns)


def padded_to(picture: Picture, side: int) -> Picture:
    padding = (0, side - picture.image.shape[2], 0, side - picture.image.shape[1])
    return Picture(
        functional.pad(picture.image, padding, value=GREY), functional.pad(picture.labels, padding, value=IGNORE)
    )


def random_crops(pictures: Sequence[Picture], dice: Tensor, schedule: CropSchedule, side: int) -> Batch:
    """Rescale, mirror, pad and crop, as in DeepLab; but only the window that ends in the crop is ever resized."""
    crops = []
    for (image, labels), (zoom, down, right, coin) in zip(pictures, dice.tolist(), strict=True):
        scale = schedule.scale_min + zoom * (schedule.scale_max - schedule.scale_min)
        height, width = (max(1, min(length, round(side / scale))) for length in labels.shape)
        top, left = int(down * (labels.shape[0] - height + 1)), int(right * (labels.shape[1] - width + 1))
        image, labels = (part[..., top : top + height, left : left + width] for part in (image, labels))
        size = [max(1, min(side, round(length * scale))) for length in (height, width)]
        image = functional.interpolate(image[None].float(), size, mode="bilinear")[0]
        labels = nearest(labels, *size)
        if schedule.mirror and coin < 0.5:
            image, labels = image.flip(-1), labels.flip(-1)
        crops.append(padded_to(Picture(image, labels), side))
    images, labels = (torch.stack(part) for part in zip(*crops, strict=True))
    return Batch(images, nearest(labels, side // schedule.loss_stride, side // schedule.loss_stride).long())


def random_shifts(pictures: Sequence[Picture], dice: Tensor, schedule: ImageSchedule) -> Batch:
    """For square pictures of one size, in one pass. Shifts are whole pixels, so without scaling nothing blurs."""
    images, labels = (torch.stack(part) for part in zip(*pictures, strict=True))
    side = images.shape[-1]
    reach = round(side * SHIFT)
    zoom, down, right, coin = dice.T[:, :, None]
    scale = schedule.scale_min + zoom * (schedule.scale_max - schedule.scale_min)
    centres = (2 * torch.arange(side, device=images.device) + 1 - side) / scale  # (batch, side), in half pixels
    rows, columns = ((centres + 2 * ((die * (2 * reach + 1)).floor() - reach)) / side for die in (down, right))
    if schedule.mirror:
        columns = torch.where(coin < 0.5, -columns, columns)
    grid = torch.stack(torch.broadcast_tensors(columns[:, None, :], rows[:, :, None]), dim=-1)
    shifted = functional.grid_sample(images.float(), grid, padding_mode="reflection", align_corners=False)
    return Batch(shifted, labels.long())
