"""Shell scripts made of the plain commands: the examples, and what `run --dry-run` prints."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import assert_same_tensors

import incseg
from incseg.cli import app
from incseg.data.scenes import SHAPES, draw_scene, write_scenes
from incseg.recipe.schema import read_recipe
from incseg.settings import BaseCropSchedule, DeepLabOptions, RunOptions, given_settings, refuse_unused, resolve

EXAMPLES = Path(__file__).parents[1] / "examples"

# Hands its arguments to the test's own process, which spares each call the seconds that importing torch takes.
RELAY = """#!/usr/bin/env bash
printf '%s\\n' "$#" "$@" >&"$CALLS"
read -r -u "$ANSWERS"
"""


def shell(*arguments, **variables):
    """Runs bash in the working folder, and returns its stdout and the incseg calls that it made."""
    relay = Path("bin/incseg").resolve()
    relay.parent.mkdir(exist_ok=True)
    relay.write_text(RELAY)
    relay.chmod(0o755)
    (calls_in, calls_out), (answers_in, answers_out), made = os.pipe(), os.pipe(), []
    variables |= {"CALLS": str(calls_out), "ANSWERS": str(answers_in), "PATH": f"{relay.parent}:{os.environ['PATH']}"}
    options = {"env": os.environ | variables, "pass_fds": (calls_out, answers_in), "stdout": subprocess.PIPE}
    with subprocess.Popen(["bash", "-e", *arguments], text=True, **options) as script:
        os.close(calls_out)
        os.close(answers_in)
        with os.fdopen(calls_in) as calls, os.fdopen(answers_out, "w") as answers:
            for count in calls:
                made.append([next(calls).removesuffix("\n") for _ in range(int(count))])
                app(made[-1], standalone_mode=False)
                print(file=answers, flush=True)
        printed = script.stdout.read()
    assert script.returncode == 0
    return printed, made


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Shared by the tests, so that the scripts reuse each other's bases as they do for a user."""
    root = tmp_path_factory.mktemp("examples")
    write_scenes(root / "the scenes", train=24, val=6, side=32)
    rng = np.random.default_rng(0)
    for part in ("train", "val"):
        for name in SHAPES:
            (folder := root / "the shapes" / part / name).mkdir(parents=True)
            for number in range(2):
                draw_scene([name], [name], 16, rng)[0].save(folder / f"{number}.png")
    return root


@pytest.mark.parametrize(
    ("script", "rows", "title", "metrics", "published"),
    [
        ("voc-19-1", 8, "E_F + L'", "voc/smoke/19-1/frozen-out-kd/m1", "71.5"),
        ("voc-15-5", 6, "L''", "voc/smoke/15-5/feat-kd/m1", "60.5"),
        ("voc-15-1", 14, "L', step 2", "voc/smoke/15-1/out-kd/m2", "68.1"),
        ("cifar100-tpcil", 3, "TPCIL, 50-10", "cifar100-tpcil/smoke/4-1/tpcil/m2", "65.34, unverified"),
        ("cifar100-ssre", 3, "SSRE, 40-3", "cifar100-ssre/smoke/4-1/ssre/m2", "61.70"),
        ("imagenet-subset-ssre", 1, "SSRE, 50-5", "imagenet-subset-ssre/smoke/4-1/ssre/m2", "67.69"),
        ("cifar100-mnemonics", 12, "iCaRL, 50-2", "cifar100-mnemonics/smoke/4-1/icarl-herded-exemplars/m2", "48.47"),
    ],
)
def test_smoke_runs_print_our_figure_beside_the_published(
    workplace, monkeypatch, script, rows, title, metrics, published
):
    monkeypatch.chdir(workplace)
    data, key = ("the scenes", "miou") if script.startswith("voc") else ("the shapes", "average_incremental_accuracy")
    printed, _ = shell(EXAMPLES / f"{script}.sh", data, SMOKE="1")
    lines = dict(re.findall(r"^(.{24}) +(.*\d \(.*\))$", printed, re.MULTILINE))
    assert len(lines) == rows
    assert f"{json.loads(Path(f'runs/{metrics}.json').read_text())[key]:.1f} ({published})" in lines[title.ljust(24)]
    assert shell(EXAMPLES / f"{script}.sh", data, SMOKE="1") == (printed, [])


def test_what_smoke_runs_leave_out_is_valid_too():
    given, kinds = given_settings(EXAMPLES / "settings/voc-base.yaml"), (RunOptions, DeepLabOptions, BaseCropSchedule)
    refuse_unused(given, kinds, kinds, "training DeepLab")
    assert resolve(DeepLabOptions, given).output_stride == 8
    assert resolve(BaseCropSchedule, given).length(samples=1, classes=20) == 20_000
    assert read_recipe(EXAMPLES / "voc-overlapped.yaml").scenarios == ["15-5", "15-1"]


def test_a_dry_runs_commands_give_the_same_models(workplace, monkeypatch, capsys):
    monkeypatch.chdir(workplace)
    Path("recipe.yaml").write_text(
        """
        data: the scenes
        scenarios: 4-1
        protocol: overlapped
        order: [flower, star]
        model: tiny
        seeds: 3
        base: {iterations: 2, batch_size: 2, weight_decay: 0.1}
        steps: {iterations: 2, batch_size: 2, decay: steps, milestones: [0.1, 0.2], exemplars: 2}
        methods:
          "it's $(frozen)": {loss: out-kd, freeze_encoder: true}
          thawed: {loss: out-kd, freeze_encoder: false}
          tpcil: {selection: random}
          joint: {lr: 0.01}
        """
    )
    dry, wet = Path("-dry 'run'"), Path("wet")
    incseg.run("recipe.yaml", out=dry, dry_run=True)
    assert not dry.exists()
    shell("-c", capsys.readouterr().out)
    incseg.run("recipe.yaml", out=wet)
    names = sorted(path.relative_to(wet) for path in wet.rglob("*.pt"))
    assert len(names) == 11 and names == sorted(path.relative_to(dry) for path in dry.rglob("*.pt"))
    for name in names:
        assert_same_tensors(dry / name, wet / name)
