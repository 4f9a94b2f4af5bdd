"""Chains of steps side by side, with mean and spread over seeds: for the terminal, Markdown, CSV and LaTeX."""

import csv
import io
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from incseg import metrics
from incseg.errors import printable
from incseg.report.runs import Phase, numbers, rounded
from incseg.report.tables import print_table

FIGURES = {
    "old": "Old",
    "new": "New",
    "all": "All",
    "mpa": "mPA",
    "mca": "mCA",
    "average": "Average",
    "forgetting": "Forgetting",
}
TIMES = ("base_minutes", "steps_minutes")
LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break it would open an optional argument
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
}


@dataclass(frozen=True)
class Row:
    name: str
    seeds: list[dict[str, float]]  # the figures of each
    published: Mapping[str, str]  # figures as they were typed, and perhaps a "note"

    def mean_and_spread(self, key: str) -> tuple[float, float]:
        """The sample standard deviation; NaN for one seed."""
        values = np.array([figures.get(key, math.nan) for figures in self.seeds])
        return float(values.mean()), float(values.std(ddof=1)) if len(values) > 1 else math.nan


class Grid(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def chain_figures(
    phases: Sequence[Phase], added: Collection[str], segments: bool, base_seconds: float
) -> dict[str, float]:
    """After the last step. The joint bound has one step, and is parted into old and new classes as the others are."""
    last = phases[-1]

    def mean(key: str, chosen: Collection[str]) -> float:
        return metrics.mean_over_present(np.array(numbers(v for name, v in last[key].items() if name in chosen)))

    per_class = "iou" if segments else "class_accuracy"
    scores = numbers(phase["miou" if segments else "accuracy"] for phase in phases)
    figures = {
        "old": mean(per_class, last[per_class].keys() - set(added)),
        "new": mean(per_class, added),
        "all": scores[-1],
        "mpa": numbers([last["accuracy"]])[0],
        "mca": mean("class_accuracy", last["class_accuracy"]),
        "base_minutes": (base_seconds + phases[0]["seconds"]) / 60,
    }
    if len(phases) == 1:
        return figures
    return figures | {
        "average": metrics.average_incremental_accuracy(scores),
        "forgetting": metrics.forgetting([numbers(phase["scores"]) for phase in phases]),
        "steps_minutes": sum(phase["seconds"] for phase in phases[1:]) / 60,
        **{f"step_{number}": score for number, score in enumerate(scores)},
    }


@dataclass(frozen=True)
class Comparison:
    caption: str  # what the figures are
    scenarios: dict[str, list[Row]]
    figures: Sequence[str]
    per_step: bool

    def print(self) -> None:
        for grid in self._grids():
            print(printable(grid.title))
            print_table(grid.header, grid.rows)
            for note in grid.notes:
                print(printable(note))
        print(self.caption)

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return "| " + " | ".join(map(_markdown, cells)) + " |"

        blocks = []
        for grid in self._grids():
            table = [line(grid.header), "|---|" + "--:|" * (len(grid.header) - 1), *map(line, grid.rows)]
            blocks += [f"### {_markdown(grid.title)}", "\n".join(table), *map(_markdown, grid.notes)]
        return "\n\n".join([*blocks, self.caption]) + "\n"

    def latex(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        lines = [r"% Needs \usepackage{booktabs}."]
        for grid in self._grids():
            caption = _latex(" ".join([f"{grid.title}.", self.caption, *grid.notes]))
            lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
            lines += [rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}", r"\toprule", line(grid.header)]
            lines += [r"\midrule", *map(line, grid.rows), r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """Every figure, each in a cell of its own."""
        rows = [(scenario, row) for scenario, rows in self.scenarios.items() for row in rows]
        keys = [*FIGURES, *TIMES, *(_step_keys([row for _, row in rows]) if self.per_step else ())]
        published = [key for key in (*FIGURES, "note") if any(key in row.published for _, row in rows)]
        stream = io.StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        ours = (column for key in keys for column in (key, f"{key}_sd"))
        writer.writerow(["scenario", "method", "seeds", *ours, *(f"published_{key}" for key in published)])
        for scenario, row in rows:
            values = ("" if math.isnan(value) else f"{value:.3f}" for key in keys for value in row.mean_and_spread(key))
            typed = (row.published.get(key, "") for key in published)
            cited = (_cell(text) if key == "note" else text for key, text in zip(published, typed, strict=True))
            writer.writerow([scenario, _cell(row.name), len(row.seeds), *values, *cited])
        return stream.getvalue()

    def _grids(self) -> list[Grid]:
        grids = []
        for scenario, rows in self.scenarios.items():
            keys = [key for key in FIGURES if key in self.figures or any(key in row.published for row in rows)]
            cells = []
            for row in rows:
                means = (row.mean_and_spread(key)[0] for key in TIMES)
                minutes = "+".join(rounded(mean) for mean in means if not math.isnan(mean))
                cells.append([row.name, *(_spread(row, key) for key in keys), minutes])
                if row.published:
                    cells.append(["(published)", *(row.published.get(key, "") for key in keys), ""])
            notes = [f"Published for {row.name}: {row.published['note']}" for row in rows if "note" in row.published]
            grids.append(
                Grid(f"Scenario {scenario}", ["Method", *map(FIGURES.__getitem__, keys), "Minutes"], cells, notes)
            )
            if self.per_step and (stepped := [row for row in rows if _step_keys([row])]):
                steps = _step_keys(stepped)
                cells = [[str(number), *(_spread(row, key) for row in stepped)] for number, key in enumerate(steps)]
                grids.append(
                    Grid(
                        f"Scenario {scenario}, all classes after each step",
                        ["Step", *(row.name for row in stepped)],
                        cells,
                        [],
                    )
                )
        return grids


def _step_keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row.seeds[0] if key.startswith("step_")))


def _spread(row: Row, key: str) -> str:
    mean, spread = row.mean_and_spread(key)
    return rounded(mean) + ("" if math.isnan(spread) else f"±{spread:.1f}")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(LATEX))


def _cell(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = _one_line(text)
    return "'" * text.startswith(("=", "+", "-", "@")) + text
