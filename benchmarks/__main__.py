"""Usage: python -m benchmarks --voc FOLDER --cifar FOLDER [CONTEST...]"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.contests import CONTESTS
from incseg.report.tables import print_table


def measure(contest: str, contender: str, work: Path, scored: bool) -> dict:
    """In a new process, so that no run inherits another's memory or warm kernels."""
    script = f"from benchmarks.contests import report; report({contest!r}, {contender!r}, {str(work)!r}, {scored})"
    done = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main(
    voc: Annotated[Path, typer.Option(help="Pascal VOC, or a part of it.")],
    cifar: Annotated[Path, typer.Option(help="CIFAR-100 as train/CLASS/ and test/CLASS/.")],
    contests: Annotated[list[str] | None, typer.Argument(help=f"By default all: {', '.join(CONTESTS)}.")] = None,
    work: Annotated[Path, typer.Option(help="Keeps the base models, which are trained once.")] = Path("runs/speed"),
    rounds: int = 3,
) -> None:
    work.mkdir(parents=True, exist_ok=True)
    for name, data in (("voc", voc), ("cifar", cifar)):
        (work / name).unlink(missing_ok=True)
        (work / name).symlink_to(data.resolve())
    for name in contests or CONTESTS:
        contest = CONTESTS[name]
        contest.prepare(work.resolve())
        # Contenders take turns, so that a drift in the machine's speed falls on all alike.
        runs = [[measure(name, one, work.resolve(), not turn) for one in contest.contenders] for turn in range(rounds)]
        peer_seconds = median(turn[0]["seconds"] for turn in runs)
        rows = []
        for contender, own in zip(contest.contenders, zip(*runs, strict=True), strict=True):
            seconds = [run["seconds"] for run in own]
            timing = [f"{median(seconds):.3g}", f"{min(seconds):.3g} to {max(seconds):.3g}"]
            peak = median(run["gigabytes"] for run in own)
            rows.append([contender, *timing, f"{peer_seconds / median(seconds):.2f}", f"{peak:.1f}", own[0]["figure"]])
        print(f"{name}: {contest.work}")
        print_table(["", "Seconds", "Range", "Speed", "Peak GB", contest.figure], rows)


typer.run(main)
