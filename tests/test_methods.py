"""The contract of every line in `METHODS`, on each task that it declares."""

import json
import subprocess
import sys
from functools import cache

import pytest
import torch
from support import tensors_of

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint
from incseg.data.classes import IGNORE
from incseg.methods import METHODS
from incseg.training import loop
from incseg.training.step import Step

PAIRINGS = [(name, task) for name, method in METHODS.items() for task in method.needs.tasks]
# The published weights are for thousands of iterations.
GENTLER = {"mib": {"distillation_weight": 10}, "ssre": {"distillation_weight": 2, "prototype_weight": 2}}


@pytest.fixture(scope="module")
def taught(shared_base, tmp_path_factory):
    root = tmp_path_factory.mktemp("taught")

    @cache
    def teach(method, task, classes, **options):
        out = root / f"{method}-{task}-{classes}-{len(options)}.pt"
        return incseg.increment(
            shared_base(task, method), classes=classes, out=out, **GENTLER.get(method, {}), **options
        )

    return teach


def old_and_new(result):
    return result.metrics["phases"][-1]["scores"]


@pytest.mark.parametrize("classes", ["pond", "pond,flower"])
@pytest.mark.parametrize(("method", "task"), PAIRINGS)
def test_learns_the_new_classes_and_forgets_less_than_fine_tuning(taught, method, task, classes):
    old, new = old_and_new(taught(method, task, classes))
    assert new > (25 if task == "segmentation" else 40)  # an IoU starts from 0, and guessing is right 25% of the time
    assert old > old_and_new(taught("ilt", task, classes, loss="none"))[0] + 10


def test_every_checkpoint_scores_the_same_in_a_new_process(taught):
    results = [taught(*pairing, "pond") for pairing in PAIRINGS]
    script = "import incseg, sys\nfor path in sys.argv[1:]: incseg.evaluate(path, out=path + '.again.json')"
    subprocess.run([sys.executable, "-c", script, *(result.checkpoint for result in results)], check=True)
    for path, reported in results:
        again = json.loads(path.with_name(f"{path.name}.again.json").read_text())
        assert {**again, "settings": None} == {**reported, "settings": None}


@pytest.mark.parametrize(("method", "task"), PAIRINGS)
def test_a_second_step_continues_with_the_method_and_keeps_the_teacher_as_it_is(
    taught, method, task, tmp_path, monkeypatch
):
    teachers, make_step = [], Step.__init__

    def watched(step, *arguments):
        make_step(step, *arguments)
        teachers.append((step.teacher.network, {k: v.clone() for k, v in step.teacher.network.state_dict().items()}))

    first = taught(method, task, "pond").checkpoint
    monkeypatch.setattr(Step, "__init__", watched)
    second = incseg.increment(first, out=tmp_path / "m2.pt", iterations=3)
    assert (second.metrics["settings"]["method"], second.metrics["classes"][-1]) == (method, "flower")
    ((teacher, before),) = teachers
    torch.testing.assert_close(teacher.state_dict(), before, rtol=0, atol=0)
    sizes = [
        sum(p.numel() for p in load_checkpoint(path).network.encoder.parameters())
        for path in (first, second.checkpoint)
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("method", [name for name in METHODS if name != "feature-replay"])
def test_terms_are_finite_on_crops_that_are_all_new_all_background_or_all_void(
    shared_base, method, tmp_path, monkeypatch
):
    start, augmented, seen = shared_base("segmentation", method), Step._augmented, []

    def uniform(step, *arguments):
        batch = augmented(step, *arguments)
        return batch._replace(labels=torch.full_like(batch.labels, label))

    def record(watch, terms, add=loop._Watch.add):
        seen.extend(terms.values())
        return add(watch, terms)

    monkeypatch.setattr(Step, "_augmented", uniform)
    monkeypatch.setattr(loop._Watch, "add", record)
    for label in (4, 0, IGNORE):
        incseg.increment(start, out=tmp_path / f"{label}.pt", iterations=2, precision="fp32", no_eval=True)
    assert len(seen) >= 12
    assert torch.stack(seen).isfinite().all()


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_a_frozen_encoder_stays_bit_identical(shared_base, task, tmp_path):
    result = incseg.increment(
        shared_base(task), freeze_encoder=True, batchnorm="train", iterations=5, out=tmp_path / "m1.pt"
    )
    before, after = tensors_of(shared_base(task)), tensors_of(result.checkpoint)
    encoder = [name for name in before if name.startswith("encoder.")]
    assert any("running_var" in name for name in encoder)
    assert all(torch.equal(before[name], after[name]) for name in encoder)
    assert not torch.equal(before["classifier.weight"], after["classifier.weight"][:-1])


@pytest.mark.parametrize("selection", ["random", "herding", "hebbian", "learned"])
def test_any_selection_serves_any_exemplar_method(shape_data, selection, tmp_path, caplog):
    # Hardly trained, since a model that makes no mistakes gives the pixels no gradient.
    incseg.split(shape_data["classification"], scenario="3-1", out=tmp_path / "split.json")
    incseg.train_base(split=tmp_path / "split.json", model="tiny", method="icarl", iterations=2, out=tmp_path / "m0.pt")
    result = incseg.increment(tmp_path / "m0.pt", selection=selection, exemplars=30, iterations=2)
    state = load_checkpoint(result.checkpoint).state
    assert state["exemplar_classes"].bincount().tolist() == [20, 20, 20, 24]
    assert len(state["exemplar_images"].flatten(1).unique(dim=0)) == 84
    assert "contains 84 training images" in caplog.text
    if selection == "learned":
        changes = (state["exemplar_images"].float() - state["exemplar_originals"]).abs().flatten(1).amax(1)
        assert all(1 < part.median() < 30 for part in (changes[:60:2], changes[1:60:2], changes[60:]))


def test_a_stored_crop_keeps_the_mask_it_had(shared_base, taught):
    base = load_checkpoint(shared_base("segmentation", "icarl")).state
    later = load_checkpoint(taught("icarl", "segmentation", "pond").checkpoint).state
    assert torch.equal(later["exemplar_labels"][:15], base["exemplar_labels"])
    assert all(
        output in labels for output, labels in zip(later["exemplar_classes"], later["exemplar_labels"], strict=True)
    )


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("segmentation", {"loss": "feat-kd", "freeze_encoder": True}, "no effect"),
        ("segmentation", {"loss": "both", "freeze_encoder": True}, "no effect"),
        ("segmentation", {"loss": "kd"}, "'out-kd'"),
        ("segmentation", {"loss": "none", "method": "mib"}, "switches of the method ilt"),
        ("segmentation", {"method": "icarl"}, "train-base --from"),
        ("segmentation", {"method": "lucir"}, "cosine head"),
        ("segmentation", {"method": "plob"}, "Did you mean 'plop'"),
        ("segmentation", {"exemplars": 5}, "'exemplars' has no effect"),
        ("segmentation", {"iteration": 5}, "Did you mean 'iterations'"),
        ("segmentation", {"lr": -1}, "'lr' cannot be -1"),
        ("segmentation", {"classes": "sun"}, "already has sun"),
        ("segmentation", {"classes": "pnod"}, "Did you mean 'pond'"),
        ("classification", {"method": "mib"}, "needs a background"),
        ("classification", {"crop": 32}, "'crop' has no effect"),
    ],
)
def test_pairings_that_cannot_work_are_refused(shared_base, task, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        incseg.increment(shared_base(task), out=tmp_path / "m1.pt", **options)
    assert not list(tmp_path.iterdir())


def test_fine_tuning_is_never_a_default(taught, tmp_path):
    fine_tuned = taught("ilt", "segmentation", "pond", loss="none").checkpoint
    with pytest.raises(UserError, match="Name a --method"):
        incseg.increment(fine_tuned, out=tmp_path / "m2.pt")
    assert (
        incseg.increment(fine_tuned, method="ilt", iterations=1, out=tmp_path / "m2.pt").metrics["settings"]["loss"]
        == "out-kd"
    )


@pytest.mark.parametrize("batch_size", [1, 4, 64])
def test_deeplab_v3_trains_at_any_batch_size(project, batch_size):
    options = {"model": "deeplabv3-resnet18", "weights": "none", "method": "ilt", "no_eval": True}
    incseg.train_base(split="split.json", batch_size=batch_size, iterations=1, **options)
    assert tensors_of(project / "m0.pt")["decoder.fuse.1.num_batches_tracked"] == 1


@pytest.mark.parametrize(("method", "task"), PAIRINGS)
def test_runs_on_a_transformer_or_says_why_not(shape_data, shallow_transformer, method, task, tmp_path):
    incseg.split(shape_data[task], scenario="4-1", protocol="overlapped", out=tmp_path / "split.json")
    options = {"iterations": 2, "no_eval": True} | (
        {"exemplars": 2} if "exemplars" in METHODS[method].options_kind.model_fields else {}
    )
    base = {
        "split": tmp_path / "split.json",
        "method": method,
        "weights": "none",
        "size": 28,
        "out": tmp_path / "m0.pt",
    }
    if METHODS[method].needs.convolutions:
        with pytest.raises(UserError, match="3×3 convolutions"):
            incseg.train_base(**base, **options)
        return
    result = incseg.increment(incseg.train_base(**base, **options).checkpoint, **options)
    assert len(tensors_of(result.checkpoint)["classifier.weight"]) == 5 + (task == "segmentation")


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_tpcil_can_compare_with_its_stored_vertices(taught, task):
    old, new = old_and_new(taught("tpcil", task, "pond", reference="vertices"))
    assert min(old, new) > 40


@pytest.mark.parametrize(("share", "exemplars"), [(0.25, 30), ("natural", 85), ("auto", 85)])
def test_exemplars_have_their_share_of_the_batches(shared_base, tmp_path, monkeypatch, share, exemplars):
    start, augmented, labels = shared_base("classification", "lucir"), Step._augmented, []

    def watched(step, *arguments):
        labels.append((batch := augmented(step, *arguments)).labels)
        return batch

    monkeypatch.setattr(Step, "_augmented", watched)
    incseg.increment(start, exemplar_share=share, iterations=10, batch_size=12, out=tmp_path / "m1.pt", no_eval=True)
    assert (torch.cat(labels) < 3).sum() == exemplars  # of 120; there are 60 exemplars and 24 new images
