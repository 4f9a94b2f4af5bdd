"""Each loss against a value worked out by hand, or against its formula written out plainly."""

from math import e, log
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from incseg.data.classes import IGNORE
from incseg.methods import base, bilevel, icarl, ilt, lucir, lwf, mib, mnemonics, plop, selection, ssre, tpcil
from incseg.methods.losses import cross_entropy
from incseg.methods.regions import regions
from incseg.models.heads import Classifier
from incseg.models.network import Output
from incseg.training.augment import Batch


def row_of(*pixels):
    """(1, classes, 1, pixels) logits with those probabilities."""
    return torch.tensor(pixels).log().T[None, :, None]


def labels_of(*labels):
    return torch.tensor([[labels]])


STUDENT = row_of((0.5, 0.25, 0.25), (0.1, 0.2, 0.7), (0.6, 0.3, 0.1))  # background, one old class, one new
TEACHER = row_of((0.8, 0.2), (0.5, 0.5), (0.9, 0.1))


def test_cross_entropy_is_the_mean_over_labelled_pixels():
    assert cross_entropy(STUDENT, labels_of(0, 2, IGNORE)) == pytest.approx(-(log(0.5) + log(0.7)) / 2)
    assert cross_entropy(STUDENT, labels_of(IGNORE, IGNORE, IGNORE)) == 0


def test_output_distillation_does_not_renormalise_the_student():
    counted = labels_of(True, False, True)
    expected = -(0.8 * log(0.5) + 0.2 * log(0.25) + 0.9 * log(0.6) + 0.1 * log(0.3)) / 2
    assert ilt.output_distillation(STUDENT, TEACHER, counted) == pytest.approx(expected)
    assert ilt.output_distillation(STUDENT, TEACHER, counted & False) == 0


def test_feature_distillation_is_the_mean_over_all_elements():
    student, teacher = torch.tensor([1.0, 2, 3, 4]).view(1, 2, 1, 2), torch.tensor([1.0, 0, 3, 8]).view(1, 2, 1, 2)
    assert ilt.feature_distillation(student, teacher) == (4 + 16) / 4


def test_mib_accepts_any_old_class_on_the_background():
    expected = -(log(0.5 + 0.25) + log(0.7)) / 3
    assert mib.unbiased_cross_entropy(STUDENT, labels_of(0, 2, IGNORE), old=2) == pytest.approx(expected)
    assert mib.unbiased_cross_entropy(STUDENT, labels_of(1, 2, IGNORE), old=2) == pytest.approx(expected)


def test_mib_distillation_merges_new_classes_into_the_background_and_divides_by_the_old_outputs():
    pixels = [0.8 * log(0.75) + 0.2 * log(0.25), 0.5 * log(0.8) + 0.5 * log(0.2), 0.9 * log(0.7) + 0.1 * log(0.3)]
    assert mib.unbiased_distillation(STUDENT, TEACHER) == pytest.approx(-sum(pixels) / 3 / 2)


def test_plop_weighs_an_image_by_its_accepted_background():
    loss = plop.pseudo_label_loss(STUDENT, labels_of(0, 2, 0), labels_of(1, 0, 0), labels_of(True, False, False))
    assert loss == pytest.approx(-0.5 * (log(0.25) + log(0.7)) / 3)


def test_plop_learns_from_an_image_without_background():
    loss = plop.pseudo_label_loss(STUDENT, labels_of(2, 2, 2), labels_of(0, 0, 0), labels_of(False, False, False))
    assert loss == pytest.approx(-log(0.25 * 0.7 * 0.1) / 3)


def test_plop_uncertainty_and_thresholds():
    assert plop.uncertainty(TEACHER, 3, "median")[0, 0, 1] == pytest.approx(1)
    assert plop.uncertainty(TEACHER, 3, "published")[0, 0, 1] == pytest.approx(1 / (2 * log(3)))
    histograms = torch.zeros(3, 100)
    histograms[0, :2] = torch.tensor([80.0, 20])
    histograms[1, [10, 40]] = torch.tensor([10.0, 30])
    assert plop.median_thresholds(histograms).tolist() == pytest.approx([0.01 * 50 / 80, 0.4 + 0.01 / 3, 0.001])


def test_local_pod_against_a_loop_over_cells():
    student, teacher = torch.randn(2, 2, 3, 9, 9, generator=torch.Generator().manual_seed(0))

    def pooled(maps):
        parts = []
        for cells in (1, 2, 4):
            side = 9 // cells
            for top in range(0, cells * side, side):
                for left in range(0, cells * side, side):
                    cell = maps[..., top : top + side, left : left + side].square()
                    parts += [cell.mean(2).flatten(1), cell.mean(3).flatten(1)]
        return torch.cat(parts, dim=1)

    assert plop.local_pod(student, teacher) == pytest.approx((pooled(student) - pooled(teacher)).norm(dim=1).mean())


def test_lwf_distils_among_the_old_outputs():
    logits, teacher = row_of((0.16, 0.04, 0.8)), row_of((0.9, 0.1))
    assert lwf.softened_distillation(logits, teacher, 2) == pytest.approx(-(0.75 * log(2 / 3) + 0.25 * log(1 / 3)))


def test_lwf_learns_among_the_new_outputs_which_must_also_lead_the_teachers():
    logits, teacher = row_of((9, 2, 1)), row_of((1.0,))
    expected = -log(2 / 3) - 0.8 * log(3 / 4) - 0.2 * log(1 / 4)
    assert lwf.new_class_loss(logits, teacher, labels_of(1)) == pytest.approx(expected)


def test_icarl_targets():
    logits, teacher = torch.tensor([log(3), 0]).view(1, 2, 1, 1), torch.zeros(1, 1, 1, 1)
    assert icarl.sigmoid_loss(logits, teacher, labels_of(1)) == pytest.approx(-(log(0.75) + log(0.25)) / 2 + log(2))
    assert icarl.sigmoid_loss(logits, teacher, labels_of(1), exclusive=True) == pytest.approx(-log(0.25) + log(2))


def test_lucir_margin_counts_old_samples_against_their_two_nearest_new_classes():
    cosines = torch.tensor([[0.7, 0.4, -0.9, 0.1], [0.0, 0.9, 0.9, 0.9]])
    assert lucir.margin_loss(cosines, torch.tensor([0, 1]), old=1, margin=0.5) == pytest.approx((0.2 + 0) / 2)
    assert lucir.margin_loss(cosines, torch.tensor([1, 1]), old=1, margin=0.5) == 0


def test_topology_loss_of_a_worked_example_and_of_a_rotation():
    old = torch.tensor([[1, 0], [0.8, 0.6], [0, 1], [-0.6, 0.8]])
    new = torch.tensor([[1, 0], [0.6, 0.8], [0, 1], [-0.8, 0.6]])
    assert tpcil.topology_loss(new, old) == pytest.approx(0.0406431, abs=1e-6)
    assert tpcil.topology_loss(e * old @ torch.tensor([[0.6, 0.8], [-0.8, 0.6]]), old) == pytest.approx(0, abs=1e-6)
    assert tpcil.topology_loss(new[:2], old[:2]) == 0


def test_herding_against_its_definition():
    vectors = functional.normalize(torch.randn(30, 5, generator=torch.Generator().manual_seed(1)))
    picks = []
    for count in range(1, 9):
        gaps = (vectors.mean(0) - (vectors + vectors[picks].sum(0)) / count).norm(dim=1)
        gaps[picks] = torch.inf
        picks.append(int(gaps.argmin()))
    assert selection.herding(vectors, 8).tolist() == picks
    assert sorted(selection.herding(vectors[:3], 20).tolist()) == [0, 1, 2]


def test_hebbian_graph_follows_an_arc():
    torch.manual_seed(0)
    angles = torch.linspace(0, 2, 200)
    arc = torch.stack([angles.cos(), angles.sin()], dim=1)
    vertices, few = selection.hebbian_vertices([arc, arc[:2]], 5)
    vertices = vertices[vertices[:, 0].argsort(descending=True)]
    assert len(few) == 2
    assert vertices[:, 0].acos().tolist() == pytest.approx([0.2, 0.6, 1.0, 1.4, 1.8], abs=0.1)
    assert selection.hebbian_edges(vertices, arc).tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert sorted(selection.tie_to_vectors(arc[[0, 1]], arc[[0, 199]]).tolist()) == [0, 1]


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (2, 4)])
def test_side_branches_fuse_exactly(stride, dilation):
    block = nn.Sequential(nn.Conv2d(3, 4, 3, stride, dilation, dilation), nn.BatchNorm2d(4)).double().eval()
    images, shapes = torch.randn(2, 3, 11, 12).double(), {name: p.shape for name, p in block.named_parameters()}
    before = block(images)
    with ssre.side_branches(block):
        assert torch.equal(block(images), before)
        nn.init.normal_(block[0].side)
        branched = block(images)
    assert not torch.allclose(branched, before)
    torch.testing.assert_close(block(images), branched, rtol=0, atol=1e-12)
    assert {name: parameter.shape for name, parameter in block.named_parameters()} == shapes


def test_prototype_selection_sends_lookalikes_to_distillation():
    similarity, classes = torch.tensor([0.2, 0.5, 0.7, 0.9, 0.95, 0.99, 0.95]), torch.tensor([1, 1, 1, 1, 2, 2, 0])
    learned, distilled = ssre.selection_weights(similarity, classes, 1, ssre.SsreOptions())
    assert (learned.tolist(), distilled.tolist()) == ([1, 1, 1, 0, 1, 0, 1], [0, 0, 0, 1, 0, 1, 1])


def test_weight_transfer_folds_into_plain_convolutions():
    block, images = nn.Sequential(nn.Conv2d(3, 4, 3)), torch.randn(1, 3, 5, 5)
    with mnemonics.weight_transfer(block, mnemonics.MnemonicsOptions(scale_lr_factor=4)) as (kernel,):
        (scales,) = (parameter for name, parameter in block.named_parameters() if name.endswith("change"))
        assert scales.shape == (4, 3, 1, 1)
        nn.init.constant_(scales, 0.5)
        expected, scaled = 2 * kernel.detach(), block(images)
    assert sorted(block.state_dict()) == ["0.bias", "0.weight"]
    assert torch.equal(block[0].weight, expected)
    assert torch.equal(block(images), scaled)


def test_pixel_gradient_against_finite_differences():
    class Smooth(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 2, 2)).double()

        def forward(self, images):
            return Output({}, images, self.layers(images))

    torch.manual_seed(0)
    network, labels = Smooth(), torch.tensor([0, 1]).view(2, 1, 1)
    pixels, real = torch.randn(2, 3, 4, 4).double().requires_grad_(), Batch(torch.randn(2, 3, 4, 4).double(), labels)

    def outer(images):
        return bilevel.unrolled_loss(network, Batch(images, labels), real, steps=3, lr=0.3)

    assert torch.autograd.grad(outer(pixels), pixels)[0].abs().max() > 1e-3
    assert torch.autograd.gradcheck(outer, pixels)


def test_a_region_is_the_mean_feature_of_a_class_in_an_image():
    features = torch.tensor([1.0, 3, 10, 100]).view(1, 1, 1, 4)
    found = regions(features, labels_of(0, 0, 0, 2, 2, 2, IGNORE, IGNORE), outputs=3)
    assert found.classes.tolist() == [0, 2]
    assert found.vectors.flatten().tolist() == pytest.approx([(1 + 1.5) / 1.5, (1.5 + 10) / 1.5])


def test_rare_classes_are_boosted_less_the_more_images_show_them():
    labels = np.array([0] * 7 + [1, IGNORE], np.int16).repeat(4)[None]
    rises = []
    for images in (20, 80):
        classifier = Classifier(4, outputs=3)
        base.boost_rare_classes(classifier, SimpleNamespace(names=range(images), labels=lambda _: labels), 0.5)
        rises.append(classifier.bias.tolist())
    assert rises[0] == pytest.approx([0, 0.5 * log(141 / 21), 0])
    assert rises[1] == pytest.approx([0, 0.25 * log(561 / 81), 0])
