"""Every model builds and grows, and each fast path gives what the plain formula gives."""

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional

from incseg import UserError
from incseg.models import geometry, refine
from incseg.models.atrous import Atrous
from incseg.models.catalogue import MODELS, Architecture
from incseg.models.heads import Classifier
from incseg.models.network import Network
from incseg.models.transformer import Transformer
from incseg.predictor import Predictor
from incseg.runtime import choose_runtime
from incseg.settings import CropSchedule, ImageSchedule
from incseg.training.augment import Picture, random_crops, random_shifts
from incseg.training.patches import class_shares


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("model", "task"), [(name, task) for name, model in MODELS.items() for task in model.tasks])
def test_every_model_runs_and_grows_without_a_device(model, task):
    """On the meta device, a tensor that is made on the CPU by mistake raises as it would beside CUDA ones."""
    with torch.device("meta"):
        network = Network(Architecture(model, task, outputs=3, size=56))
    network.grow(2, from_background=True)
    output = network(torch.empty(2, 3, 56, 56, device="meta"))
    assert output.logits.shape[:2] == (2, 5)
    assert (output.logits.shape[2:] == (1, 1)) == (task == "classification")
    assert network.classifier(output.features[:, :, 0, 0]).shape == (2, 5)


@pytest.mark.parametrize("size", [(5, 7), (20, 20)])
def test_atrous_classifier_is_a_sum_of_dilated_convolutions(size):
    classifier, features = Classifier(8, 3, rates=(1, 6)), torch.randn(2, 8, *size)
    kernels = classifier.weight.view(3, 2, 3, 3, 8).permute(1, 0, 4, 2, 3)
    plain = sum(functional.conv2d(features, k, padding=r, dilation=r) for k, r in zip(kernels, (1, 6), strict=True))
    torch.testing.assert_close(classifier(features), plain + classifier.bias[:, None, None])


@pytest.mark.parametrize("rate", [1, 3, 5, 7])
@pytest.mark.parametrize("encoder_trains", [False, True])
def test_skipping_the_padding_changes_no_gradient_of_first_or_second_order(rate, encoder_trains):
    layer, maps = Atrous(3, 2, rate).double(), torch.randn(2, 3, 5, 7).double().requires_grad_(encoder_trains)
    inputs = [layer.weight, maps][: 1 + encoder_trains]

    def gradients(output):
        first = torch.autograd.grad(output.sin().sum(), inputs, create_graph=True)
        return output, first, torch.autograd.grad(first[0].square().sum(), inputs)

    plain = functional.conv2d(maps, layer.weight, padding=rate, dilation=rate)
    torch.testing.assert_close(gradients(layer(maps)), gradients(plain))


@pytest.mark.parametrize("cosine", [False, True])
def test_a_bare_vector_is_classified_as_a_constant_map(cosine):
    classifier, vector = Classifier(8, 3, cosine, rates=(1, 2)), torch.randn(1, 8)
    torch.testing.assert_close(classifier(vector), classifier(vector[:, :, None, None].expand(1, 8, 5, 5))[:, :, 2, 2])


@pytest.mark.parametrize("rates", [(), (1, 2)])
def test_growing_from_the_background_leaves_old_classes_as_they_were(rates):
    classifier, features = Classifier(8, 3, rates=rates), 9 * torch.randn(2, 8, 4, 4)
    nn.init.normal_(classifier.bias)
    before = classifier(features).softmax(1)
    classifier.grow_from_background(2)
    after = classifier(features).softmax(1)
    torch.testing.assert_close(after[:, 1:3], before[:, 1:])
    torch.testing.assert_close(after[:, [0, 3, 4]], before[:, :1].expand(-1, 3, -1, -1) / 3)


def test_folding_batchnorm_changes_no_output():
    network, images = Network(Architecture("deeplabv3-resnet18", "segmentation", 3)), 255 * torch.rand(2, 3, 64, 48)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
    network(images)  # moves the running statistics
    frozen = network.frozen_copy()
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in frozen.modules())
    torch.testing.assert_close(frozen(images).logits, network.eval()(images).logits, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
def test_transformer_computes_what_timm_does(bf16, monkeypatch):
    monkeypatch.setattr("incseg.models.transformer.SCORES_IN_CACHE", 700)
    vit = timm.create_model("vit_small_patch14_dinov2", depth=2, init_values=1.0, dynamic_img_size=True).eval()
    for block in vit.blocks:
        nn.init.normal_(block.attn.qkv.weight, std=0.1)  # attention that is far from uniform
    images = torch.randn(2, 3, 42, 56)
    with torch.autocast("cpu", enabled=bf16):
        ours = Transformer(vit, pooled=False)(images)["encoder"].flatten(2).mT
    torch.testing.assert_close(ours.float(), vit.forward_features(images)[:, 1:], rtol=0, atol=0.15 if bf16 else 1e-4)


def test_pruned_and_chunked_enlargement_gives_the_plain_argmax(monkeypatch):
    monkeypatch.setattr(refine, "ELEMENTS_AT_ONCE", 3 * 37 * 53)
    scores = torch.randn(1, 12, 5, 6) - torch.arange(12.0).view(1, 12, 1, 1)
    classes = refine.possible_winners(scores).nonzero()[:, 0]
    assert 3 < len(classes) < 12
    plain = functional.interpolate(scores, (37, 53), mode="bilinear").argmax(1)
    assert torch.equal(classes[refine.enlarged_argmax(scores[:, classes], 37, 53)], plain)


def test_refinement_moves_an_outline_to_the_edge_in_the_image():
    truth = (torch.arange(64) >= 28).expand(1, 64, 64)  # the edge is a quarter into the second cell of four
    shares = torch.tensor([0, 0.55, 1, 1]).expand(4, 4)
    probabilities = torch.stack([1 - shares, shares])[None]
    refined = refine.along_edges(probabilities, 200 * truth[:, None].expand(1, 3, 64, 64))
    assert (refine.enlarged_argmax(probabilities, 64, 64) != truth).sum() >= 4 * 64
    assert (refine.enlarged_argmax(refined, 64, 64) != truth).sum() <= 64


@pytest.mark.parametrize(
    ("model", "size", "image", "expected"),
    [
        ("dinov2-small", None, (375, 500), (1, 1, 378, 504)),
        ("dinov2-small", None, (8, 8), (1, 1, 448, 448)),
        ("dinov2-small", None, (3648, 5472), (3, 4, 462, 518)),
        ("dinov2-small", 5472, (3648, 5472), (7, 10, 518, 546)),
        ("dinov2-small", None, (1, 9000), (1, 4, 14, 518)),
        ("deeplabv2-resnet50", None, (1024, 2048), (1, 1, 1024, 2048)),
        ("tiny", 100, (50, 200), (1, 1, 25, 100)),
    ],
)
def test_tiling(model, size, image, expected):
    assert geometry.tiling(Architecture(model, "segmentation", 2, size), *image) == expected


def test_tiles_go_back_where_they_came_from():
    images, tiles = torch.randn(2, 3, 6, 12), geometry.Tiling(2, 3, 3, 4)
    assert torch.equal(geometry.cut(images, tiles)[4], images[0, :, 3:, 4:8])
    assert torch.equal(geometry.stitch(geometry.cut(images, tiles), tiles), images)


@pytest.mark.parametrize("size", [(37, 53), (8, 8), (1, 300), (2100, 40)])
def test_predictions_have_the_images_size(size):
    predictor = Predictor(Network(Architecture("tiny", "segmentation", 3)), choose_runtime("cpu"))
    assert predictor.labels(torch.zeros(1, 3, *size, dtype=torch.uint8)).shape == (1, *size)


def test_crops_keep_image_and_labels_together_and_pad_with_ignore():
    labels = (torch.arange(53) // 18 + 1).expand(37, 53).short()
    picture = Picture(50 * labels.expand(3, -1, -1).byte(), labels)
    schedule = CropSchedule(batch_size=1, lr=1, crop=64, scale_min=0.5, scale_max=2, loss_stride=1)
    images, cropped, _ = random_crops([picture] * 20, torch.rand(20, 4), schedule, 64)
    assert cropped.unique().tolist() == [-1, 1, 2, 3]
    assert ((images[:, 0] / 50).round() == cropped)[cropped > 0].all()


def test_shifts_move_whole_pixels():
    picture = Picture(torch.randint(256, (3, 32, 32), dtype=torch.uint8), torch.ones(1, 1))
    dice = torch.tensor([[0, 0.99, 0.5, 0.9], [0, 0.5, 0.5, 0.1]])
    lowered, mirrored = random_shifts([picture] * 2, dice, ImageSchedule(batch_size=1, lr=1)).images
    torch.testing.assert_close(lowered[:, :28], picture.image[:, 4:].float())
    torch.testing.assert_close(mirrored, picture.image.flip(-1).float())


def test_class_shares_are_the_mean_of_one_hot_labels():
    labels = torch.randint(-1, 4, (2, 12, 20))
    one_hot = functional.one_hot(labels + 1, 5)[..., 1:].movedim(-1, 1).float()
    torch.testing.assert_close(class_shares(labels.short(), 4, 3, 4), functional.avg_pool2d(one_hot, (4, 5)))


def test_weights_come_from_a_file_and_never_silently_from_nowhere(tmp_path, monkeypatch):
    architecture, resnet = Architecture("deeplabv2-resnet18", "segmentation", 2), timm.create_model("resnet18")
    torch.save(resnet.state_dict(), tmp_path / "resnet18.pth")
    assert torch.equal(Network(architecture, tmp_path / "resnet18.pth").encoder.stem[0].weight, resnet.conv1.weight)
    with pytest.raises(UserError, match="cannot be loaded as timm's resnet50"):
        Network(Architecture("deeplabv2-resnet50", "segmentation", 2), tmp_path / "resnet18.pth")

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("timm.models._hub.hf_hub_download", unreachable)
    with pytest.raises(UserError, match="--weights FILE"):
        Network(architecture, weights=True)
