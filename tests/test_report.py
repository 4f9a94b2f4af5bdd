"""`visualize`: its files, the page's tables, and how checkpoints become runs."""

import shutil
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import incseg
from incseg import UserError
from incseg.checkpoint import load_checkpoint
from incseg.data.scenes import write_scenes
from incseg.predictor import Predictor
from incseg.report import page, plots
from incseg.report.feature_map import t_sne
from incseg.report.notebook import Decline, Notebook
from incseg.report.palette import Palette
from incseg.report.runs import Run, Snapshot, group_into_runs
from incseg.report.survey import Confusion

AWKWARD = ["$a^$", "_hidden", "<img src=x>&amp;", "100% {ok}", "\x1b[31mred"]


class Page(HTMLParser):
    """The cells of each table, by its class, and every tag's attributes."""

    def __init__(self, text):
        super().__init__()
        self.text, self.tables, self.attributes, self.row = text, {}, [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.attributes += attributes
        if tag == "table":
            self.table = []
            self.tables.setdefault(dict(attributes)["class"], []).append(self.table)
        elif tag == "tr":
            self.row = []
        elif tag in ("td", "th"):
            self.row.append("")

    def handle_data(self, data):
        if self.row:
            self.row[-1] += data

    def handle_endtag(self, tag):
        if tag == "tr":
            self.table.append([" ".join(cell.split()) for cell in self.row])
            self.row = None


def visualized(*checkpoints, **options):
    return Page(incseg.visualize(checkpoints, **options).read_text(encoding="utf-8"))


def made_up(name, *steps, has_every_class=False, colours=None, **settings):
    """A snapshot whose steps have these scores, by class name."""
    phases, known = [], {}
    for scores in steps:
        mean = float(np.mean(list(scores.values())))
        record = {"classes": [one for one in scores if one not in known], "seconds": 1.0, "method": "ilt"}
        figures = {"iou": scores, "class_accuracy": scores, "miou": mean, "accuracy": mean}
        phases.append(record | figures | {"scores": [mean] * (len(phases) + 1)})
        known = scores
    colours = colours or {one: (number, 0, 0) for number, one in enumerate(known)}
    settings = {"method": "ilt", "model": "tiny", "cosine": False} | settings
    return Snapshot(Path(name), name, "segmentation", colours, settings, phases, has_every_class)


@pytest.fixture(scope="module")
def steps(shared_base, shape_data, tmp_path_factory):
    """A base, two steps of fine-tuning, one of distillation, and a joint model."""
    root = tmp_path_factory.mktemp("steps")
    first = incseg.increment(shared_base(), loss="none", iterations=30, out=root / "ft/m1.pt")
    last = incseg.increment(first.checkpoint, loss="none", iterations=5)
    other = incseg.increment(shared_base(), loss="out-kd", iterations=2, out=root / "kd/m1.pt")
    joint = incseg.train_base(
        data=shape_data["segmentation"], model="tiny", method="ilt", iterations=2, out=root / "joint.pt"
    )
    return {"base": shared_base(), "first": first, "last": last, "other": other, "joint": joint}


def test_the_page_shows_the_recorded_figures_and_needs_nothing_else(steps, tmp_path):
    last, other, joint = (steps[key] for key in ("last", "other", "joint"))
    given = [joint.checkpoint, last.checkpoint, steps["base"], other.checkpoint, steps["first"].checkpoint]
    shown = visualized(*given, out=tmp_path)

    _, *summary = shown.tables["summary"][0]
    descriptions = ["ilt, loss none, iterations 5", "ilt, loss out-kd, iterations 2", "joint training"]
    assert [row[0].partition(".pt ")[2] for row in summary] == descriptions
    assert [row[3] for row in summary] == [f"{one.metrics['miou']:.1f}" for one in (last, other, joint)]
    keys = ("miou_old", "miou_new", "average_incremental_accuracy", "forgetting")
    assert summary[0][4:8] == [f"{last.metrics[key]:.1f}" for key in keys]
    heat = {name: cells for name, *cells in shown.tables["heat"][0][1:]}
    assert heat["sun"] == [f"{phase['iou']['sun']:.0f}" for phase in last.metrics["phases"]]
    assert heat["flower"][:2] == ["", ""]
    assert ["loss", "none", "out-kd", "out-kd"] in shown.tables["settings"][0]
    assert ("class", "worst") in shown.attributes
    assert all(value.startswith(("data:", "#")) for key, value in shown.attributes if key in ("src", "href"))
    pictures = {"scores.png", "predictions.png", "confusion-1.png", "confusion-2.png", "confusion-3.png"}
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", *pictures}


def test_no_checkpoint_sees_an_image_twice(steps, tmp_path, monkeypatch):
    seen, embed = Counter(), Predictor.embed

    def counting(predictor, images):
        seen.update((predictor.network.architecture.outputs, image.numpy().tobytes()) for image in images)
        return embed(predictor, images)

    monkeypatch.setattr(Predictor, "embed", counting)
    incseg.visualize([steps["base"], steps["first"].checkpoint, steps["last"].checkpoint], out=tmp_path)
    assert set(seen.values()) == {1}
    base, middle, last = Counter(outputs for outputs, _ in seen).values()
    assert middle < base == last == 30


def test_data_that_is_gone_or_has_moved(project):
    incseg.train_base(split="split.json", model="tiny", method="ilt", iterations=2)
    scored = incseg.increment("m0.pt", iterations=1, out="scored.pt")
    incseg.increment("m0.pt", iterations=1, no_eval=True)
    shutil.move("scenes", "elsewhere")

    moved = visualized("m1.pt", data="elsewhere")
    assert moved.tables["summary"][0][1][3] == f"{scored.metrics['miou']:.1f}"  # scored now, for the first time
    assert Path("report/predictions.png").exists()

    gone = visualized("m1.pt")
    assert "No validation images were found" in gone.text
    assert gone.tables["summary"][0][1][3] == "–"
    assert gone.tables["heat"] and {path.name for path in Path("report").iterdir()} == {"index.html", "scores.png"}
    with pytest.raises(UserError, match="not the data of these checkpoints"):
        incseg.visualize("m1.pt", data="report")


def test_a_class_from_another_folder_is_named_where_it_takes_an_old_ones_place(shared_base, tmp_path):
    stars = write_scenes(tmp_path / "stars", ["star"], unlabelled=["tree"], train=12, val=4, side=32)
    trained = incseg.increment(
        shared_base(), data=stars, loss="none", iterations=30, out=tmp_path / "m1.pt", no_eval=True
    )
    shown = visualized(trained.checkpoint, out=tmp_path)
    assert {row[0]: row[3] for row in shown.tables["losses"][0]}["sun"] == "star"
    assert shown.tables["summary"][0][1][3] == f"{incseg.evaluate(trained.checkpoint)['miou']:.1f}"


def test_refusals_come_before_anything_is_written(shared_base, tmp_path):
    with pytest.raises(UserError, match="Draw them separately"):
        incseg.visualize([shared_base(), shared_base("classification")], out=tmp_path)
    (tmp_path / "index.html").write_text("my home page")
    with pytest.raises(UserError, match="not from a report"):
        incseg.visualize(shared_base(), out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my home page"]


def test_classification_gets_the_graph_and_the_learned_exemplars(shared_base, tmp_path, monkeypatch):
    maps, draw = [], plots.features
    monkeypatch.setattr(plots, "features", lambda *arguments: maps.append(arguments[1]) or draw(*arguments))
    graph, learned = (shared_base("classification", method) for method in ("tpcil", "mnemonics"))
    incseg.visualize([graph, learned], out=tmp_path)
    state = load_checkpoint(graph).state
    assert maps[0].is_exemplar.sum() == len(state["graph_vertices"])
    assert np.array_equal(maps[0].edges - (~maps[0].is_exemplar).sum(), state["graph_edges"])
    assert maps[1].is_exemplar.any() and not len(maps[1].edges)
    assert [path.name for path in tmp_path.glob("exemplars*")] == ["exemplars-2.png"]
    assert Image.open(tmp_path / "features-1.png").width > 500


def test_checkpoints_are_grouped_by_their_records():
    base, ft, kd = {"bg": 90.0, "a": 80.0}, {"bg": 80.0, "a": 5.0, "b": 70.0}, {"bg": 85.0, "a": 60.0, "b": 50.0}
    snapshots = [
        made_up("joint", kd | {"c": 9.0}, has_every_class=True),
        made_up("ft2", base, ft, ft | {"c": 1.0}, seed=0),
        made_up("kd1", base, kd, seed=1),
        made_up("ft1", base, ft),
        made_up("m0", base),
    ]
    snapshots[2].phases[0]["seconds"] = 0.1  # it adopted the base with train-base --from
    runs = group_into_runs(snapshots)
    assert [[one.name for one in run.snapshots] for run in runs] == [["m0", "ft1", "ft2"], ["m0", "kd1"], ["joint"]]
    assert [run.description for run in runs] == ["ilt, seed 0", "ilt, seed 1", "joint training"]


def test_a_base_that_merely_scores_the_same_is_not_taken_for_a_runs_own():
    perfect = {"bg": 100.0, "a": 100.0}
    own, twin, last = made_up("own", perfect), made_up("twin", perfect), made_up("m1", perfect, perfect | {"b": 1.0})
    twin.phases[0]["seconds"] = 2.0
    assert [run.snapshots for run in group_into_runs([twin, own, last])] == [[twin], [own, last]]


def test_a_class_has_one_colour_and_no_two_share_it():
    red, blue, black = (255, 0, 0), (0, 0, 255), (0, 0, 0)
    first = made_up("1", {"bg": 1.0}, colours={"bg": black, "a": red, "b": blue})
    second = made_up("2", {"void": 1.0}, colours={"void": blue, "b": black, "c": red})
    palette = Palette([first, second])
    assert palette.lookup(second.colours).tolist() == [0, 2, 3, -1]
    assert palette.colours[:3] == [black, red, blue] and len(set(palette.colours)) == 4


def test_losses_name_the_newer_class_that_took_most():
    before = {"bg": 90.0, "cow": 80.0, "cat": 70.0}
    run = Run([made_up("m1", before, {"bg": 95.0, "cow": 20.0, "cat": 60.0, "sheep": 50.0, "sofa": 9.0})], "", False)
    shares = np.eye(5) * 100
    shares[1], shares[2] = (10, 25, 40, 20, 5), (30, 0, 70, 0, 0)
    assert page.losses(run, Confusion(list(run.last.colours), shares)) == [
        page.Loss("cow", 80, 20, "sheep", 20, 10),
        page.Loss("cat", 70, 60, None, None, 30),
    ]


def test_the_worst_images_are_those_that_lost_most_of_an_old_class():
    before, after, notebook = made_up("m0", {"bg": 1.0}), made_up("m1", {"bg": 1.0}), Notebook()
    truth = np.array([[1, 1, 1, 1, 0, -1]])
    for image, right in {"slightly": 3, "unchanged": 4, "badly": 1}.items():
        notebook.add_hits(before, image, truth, truth, first_class=1)
        notebook.add_hits(after, image, truth, np.array([[1] * right + [2] * (6 - right)]), first_class=1)
    assert notebook.worst(before, after, 5) == [Decline("badly", 1, 100, 25), Decline("slightly", 1, 100, 75)]
    notebook.close()


def test_names_stay_text_in_the_page_and_in_plots():
    before = dict.fromkeys(AWKWARD[:-1], 90.0)
    snapshots = [made_up("_<b>$x_$.pt", before, dict.fromkeys(AWKWARD, 10.0))]
    (run,), palette = group_into_runs(snapshots), Palette(snapshots)
    confusion = Confusion(AWKWARD, np.full((5, 5), 20.0))
    pictures = {"confusion": plots.confusion(run, confusion)}  # "$a^$" is not valid mathematics
    shown = Page(page.render([page.Section(run, confusion, [], pictures)], {}, palette, []))
    assert [row[0] for row in shown.tables["heat"][0][1:]] == [*AWKWARD[:-1], "\ufffd[31mred"]
    assert ("src", "x") not in shown.attributes

    with plots.matplotlib.style.context(plots.STYLE):
        (legend,) = plots.scores.__wrapped__([run]).legends
    assert [text.get_text() for text in legend.get_texts()] == [run.label]


def test_t_sne_keeps_neighbours_together():
    torch.manual_seed(0)
    classes = torch.arange(6).repeat(20)
    points = t_sne(torch.eye(16)[classes] + 0.1 * torch.randn(120, 16))
    nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).argmin(1)
    assert torch.equal(classes[nearest], classes)
