"""`run`: what it trains, what it leaves alone, and its tables."""

import csv
import io
import json
import shutil
import statistics
from pathlib import Path

import pytest
import yaml
from PIL import Image

import incseg
from incseg import UserError
from incseg.data.scenes import write_scenes
from incseg.report.comparison import Comparison, Row
from incseg.workflow import running

RECIPE = {
    "data": "scenes",
    "scenarios": "2-1",
    "protocol": "overlapped",
    "model": "tiny",
    "base": {"iterations": 2, "batch_size": 2},
    "steps": {"iterations": 1, "batch_size": 2},
    "methods": {"fine-tuning": {"loss": "none"}, "mib": {}},
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(**changes)` runs `RECIPE` with those changes, and returns the checkpoints that it wrote."""
    monkeypatch.chdir(tmp_path)
    write_scenes(Path("scenes"), ("sun", "tree", "house", "pond"), train=16, val=8, side=32)

    def checkpoints():
        return {path.relative_to("runs").as_posix(): path.stat().st_mtime_ns for path in Path("runs").rglob("*.pt")}

    def run(**changes):
        recipe = {key: value for key, value in (RECIPE | changes).items() if value is not None}
        Path("r.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
        before = checkpoints()
        incseg.run("r.yaml")
        return {name for name, time in checkpoints().items() if before.get(name) != time}

    return run


def metrics(name):
    return json.loads(Path(f"runs/{name}.json").read_text())


def test_bases_are_shared_and_the_table_has_the_metric_files_figures(run, capsys):
    methods = {"fine-tuning": {"loss": "none"}, "lucir": {"exemplars": 2}, "joint": {}}
    published = {"2-1": {"lucir": {"all": "12.30", "note": "unverified"}}}
    base = {"iterations": 15, "batch_size": 4}
    written = run(
        scenarios=["2-1", "2-2"], seeds=[0, 1], base=base, methods=methods, published=published, per_step=True
    )
    trained = {name for name in written if "/m0" in name and "iterations" in metrics(name[:-3])["settings"]}
    assert trained == {f"base-2{head}/seed{seed}/m0.pt" for head in ("", "-cosine") for seed in (0, 1)}

    rows = {
        (row["scenario"], row["method"]): row for row in csv.DictReader(io.StringIO(Path("runs/r.csv").read_text()))
    }
    lucir, finals = rows["2-1", "lucir"], [metrics(f"2-1/seed{seed}/lucir/m2") for seed in (0, 1)]
    keys = {"old": "miou_old", "new": "miou_new", "all": "miou", "mpa": "mpa", "mca": "mca", "forgetting": "forgetting"}
    for column, key in (keys | {"average": "average_incremental_accuracy", "step_2": "miou"}).items():
        values = [final[key] for final in finals]
        assert float(lucir[column]) == pytest.approx(statistics.mean(values), abs=1e-3)
        assert float(lucir[f"{column}_sd"]) == pytest.approx(statistics.stdev(values), abs=1e-3)
    seconds = statistics.mean(sum(phase["seconds"] for phase in final["phases"][1:]) for final in finals)
    assert float(lucir["steps_minutes"]) == pytest.approx(seconds / 60, abs=1e-3)
    assert float(lucir["all_sd"]) > 0 and finals[0]["settings"]["exemplars"] == 2
    joint = [metrics(f"joint/seed{seed}/joint")["iou"][name] for seed in (0, 1) for name in ("house", "pond")]
    assert float(rows["2-2", "joint"]["new"]) == pytest.approx(statistics.mean(joint), abs=1e-3)
    for text in (capsys.readouterr().out, Path("runs/r.md").read_text(), Path("runs/r.tex").read_text()):
        assert "12.30" in text and "unverified" in text and f"{float(lucir['all']):.1f}" in text


def test_only_what_has_changed_is_redone(run):
    everything, mib = run(), {"2-1/seed0/mib/m1.pt", "2-1/seed0/mib/m2.pt"}
    assert len(everything) == 6
    assert run() == set()
    changed = RECIPE["methods"] | {"mib": {"lr": "0.001"}}
    assert run(methods=changed) == mib
    assert run(methods=changed | {"mib": {"lr": "1e-3"}}) == set()
    Path("runs/2-1/seed0/mib/m1.pt").unlink()
    assert run(methods=changed) == mib
    assert run(scenarios="2-2", methods=["ilt"]) == {"2-2/seed0/m0.pt", "2-2/seed0/ilt/m1.pt"}

    shutil.move("scenes", "moved")
    Path("runs/2-1/seed0/mib/m2.pt").unlink()
    assert run(data="moved", methods=changed) == {"2-1/seed0/mib/m2.pt"}
    Image.new("RGB", (32, 32)).save("moved/JPEGImages/train0000.jpg")
    assert run(data="moved", methods=changed) == everything


def test_an_interrupted_run_goes_on_and_a_change_given_up_costs_nothing(run, monkeypatch):
    def interrupt(**arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "increment", interrupt)
        run(methods="mib")
    assert run(methods="mib") == {"2-1/seed0/mib/m1.pt", "2-1/seed0/mib/m2.pt"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "train_base", interrupt)
        run(methods="mib", base={"iterations": 3})
    assert run(methods="mib") == set()


@pytest.mark.parametrize("name", ["2-1/split.json", "2-1/seed0/mib/m2.pt", "2-1/seed0/mib/m1.pt.progress", "r.md"])
def test_files_that_it_did_not_write_stop_it_before_any_work(run, name):
    mine = Path("runs", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(UserError, match=f"did not write.*{mine.name}"):
        run()
    assert [path.read_text() for path in Path("runs").rglob("*") if path.is_file()] == ["mine"]


def test_a_checkpoint_that_was_replaced_by_hand_is_kept(run):
    run(methods="mib")
    incseg.increment("runs/2-1/seed0/mib/m1.pt", iterations=2, force=True)
    mine = Path("runs/2-1/seed0/mib/m2.pt").read_bytes()
    with pytest.raises(UserError, match="changed since"):
        run(methods="mib")
    assert Path("runs/2-1/seed0/mib/m2.pt").read_bytes() == mine


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sedes": [1]}, "no key 'sedes'. Did you mean 'seeds'"),
        ({"seeds": [1, 1]}, "'1' is given twice"),
        ({"seeds": ["one"]}, "seeds cannot be 'one'"),
        ({"scenarios": None}, "'scenarios' is missing"),
        ({"protocol": ""}, "'protocol' has no value"),
        ({"scenarios": "4-1"}, "no class to add"),
        ({"data": None}, "names no data"),
        ({"model": "tinny"}, "Did you mean 'tiny'"),
        ({"methods": ["mib", "plopp"]}, "Did you mean 'plop'"),
        ({"methods": {"mib": {"lr": "fast"}}}, "methods: mib.*'lr' cannot be 'fast'"),
        ({"methods": {"mib": {"iteratons": 1}}}, "Did you mean 'iterations'"),
        ({"methods": {"mib": {"exemplars": 1}}}, "'exemplars' has no effect"),
        ({"methods": {"x": {"loss": "both", "freeze-encoder": True}}}, "frozen encoder"),
        ({"steps": {"exemplars": 1}}, "steps.*'exemplars' has no effect"),
        ({"base": {"seed": 1}}, "'seeds'"),
        ({"base": {"output_stride": 8}}, "base.*'output_stride' has no effect"),
        ({"published": {"2-1": {"mob": {"all": 1}}}}, "Did you mean 'mib'"),
        ({"published": {"2-1": {"mib": {"all": "65,3"}}}}, "must be a number"),
    ],
)
def test_mistakes_are_named_before_any_work(run, changes, message):
    with pytest.raises(UserError, match=message):
        run(**changes)
    assert not Path("runs").exists()


def test_names_stay_text_in_every_format(capsys):
    name = "=[bold]a_b | 5% $x$ \\ <i>\x1b"
    comparison = Comparison("Caption.", {"2-1": [Row(name, [{"all": 1.0}, {"all": 3.0}], {})]}, ["all"], False)
    assert r"| =\[bold\]a\_b \| 5% \$x\$ \\ \<i\>" + "\ufffd | 2.0±1.4 |" in comparison.markdown()
    assert r"={[}bold]a\_b \textbar{} 5\% \$x\$ \textbackslash{} \textless{}i\textgreater{}" in comparison.latex()
    assert list(csv.reader(io.StringIO(comparison.csv())))[1][1] == f"'{name[:-1]}\ufffd"
    comparison.print()
    assert f"{name[:-1]}\ufffd" in capsys.readouterr().out
