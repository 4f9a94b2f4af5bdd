import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import command
from typer.main import get_command
from typer.testing import CliRunner

import incseg
from incseg import cli
from incseg.methods import METHODS
from incseg.metric_file import load_metrics
from incseg.report.tables import print_metrics


def test_the_whole_chain_in_which_fine_tuning_forgets_and_distillation_forgets_less(shape_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("split", shape_data["segmentation"], "--scenario", "4-1", "--protocol", "disjoint")
    command("train-base", "--split", "split.json", "--model", "tiny", "--iterations", 200)
    fine_tuning = command("increment", "--from", "m0.pt", "--loss", "none", "--out", "tuned.pt")
    distilling = command("increment", "--from", "m0.pt", "--classes", "Flower", "--loss", "out-kd", "--freeze-encoder")
    evaluating = command("evaluate", "m1.pt", "--out", "again.json")
    command("visualize", "m0.pt", "tuned.pt", "m1.pt")

    base, tuned, distilled, again = (load_metrics(Path(f"{name}.json")) for name in ("m0", "tuned", "m1", "again"))
    assert tuned["miou_old"] < base["miou"] - 40
    assert distilled["miou_old"] > tuned["miou_old"] + 20
    assert 0 < distilled["forgetting"] < tuned["forgetting"]
    assert "This step cost the old classes" in fine_tuning.stdout
    assert again["confusion"] == distilled["confusion"]
    assert evaluating.stdout == distilling.stdout
    assert "\x1b" not in distilling.stderr
    assert len(list(Path("report").glob("*.png"))) >= 3


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["increment", "--help"]])
def test_help_does_not_import_torch(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "incseg", *arguments], capture_output=True, text=True
    )
    assert (done.returncode, "incseg" in done.stdout) == (0, True)
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


def test_each_commands_help_has_an_example_and_the_methods_are_listed():
    helps = {name: CliRunner().invoke(cli.app, [name, "--help"]).output for name in get_command(cli.app).commands}
    assert all(f"Example: incseg {name}" in text for name, text in helps.items())
    assert all(method in helps["increment"] for method in METHODS)


def test_a_mistake_is_one_line_without_a_traceback(tmp_path):
    done = command("split", tmp_path / "nowhere", "--scenario", "1-1", "--out", tmp_path / "split.json", check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "nowhere" in done.stderr


def test_running_out_of_memory_names_the_flags_that_help(monkeypatch):
    import torch

    monkeypatch.setattr(incseg, "evaluate", lambda **_: torch.empty(2**60, dtype=torch.uint8), raising=False)
    monkeypatch.setattr(sys, "argv", ["incseg", "evaluate", "m0.pt"])
    monkeypatch.setattr(cli, "_take_over_process", lambda: None)
    with pytest.raises(SystemExit, match="--batch-size"):
        cli.main()


def test_class_names_stay_text_in_the_terminal(shared_base, capsys):
    text = shared_base().with_suffix(".json").read_text().replace('"sun"', json.dumps("[red]:sun:\x1b[2J"))
    print_metrics(json.loads(text))
    assert "[red]:sun:\ufffd[2J" in capsys.readouterr().out
