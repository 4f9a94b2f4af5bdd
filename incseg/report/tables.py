"""Splits and figures as tables in the terminal."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from incseg.errors import listing, printable
from incseg.splits import Split

ALARMING_LOSS = 10  # points


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Cells are never read as markup. The first `text_columns` are set left, the figures right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    Console().print(table)


def print_split(split: Split) -> None:
    rows = ((number, listing(step.classes, most=20), len(step.train)) for number, step in enumerate(split.steps))
    print_table(["Step", "Classes", "Images"], rows, text_columns=2)
    print(f"Protocol: {split.protocol}. Validation images: {len(split.data.val)}.")


def print_metrics(metrics: dict[str, Any]) -> None:
    phases, segments = metrics["phases"], metrics["task"] == "segmentation"
    key, title = ("iou", "IoU") if segments else ("class_accuracy", "Accuracy")
    before = phases[-2][key] if len(phases) > 1 else {}
    columns = ([(f"{title} before", before)] if before else []) + [(title, metrics[key])]
    columns += [("Accuracy", metrics["class_accuracy"])] * segments
    print_table(
        ["Class", "Step", *(heading for heading, _ in columns)],
        (
            [name, phase["step"], *(figure(values.get(name)) for _, values in columns)]
            for phase in phases
            for name in phase["classes"]
        ),
    )
    if len(phases) > 1:
        rows = ([p["step"], listing(p["classes"], most=3), figure(p["miou"]), figure(p["accuracy"])] for p in phases)
        print_table(["Step", "Added", "mIoU", "Accuracy"], rows, text_columns=2)
    summary = {"Accuracy": "accuracy"}
    if segments:
        summary = {"mIoU": "miou", "without background": "miou_foreground", "mPA": "mpa", "mCA": "mca"}
        summary |= {"base classes": "miou_old", "added classes": "miou_new"} if len(phases) > 1 else {}
    if len(phases) > 1:
        summary |= {"average over steps": "average_incremental_accuracy", "forgetting": "forgetting"}
    print("   ".join(f"{label} {figure(metrics[name])}" for label, name in summary.items()))
    if (agreement := phases[-1].get("agreement")) is not None:
        print(
            "The old classes have no validation images left. Outside the new classes, this model and the one before "
            f"agree on {agreement:.1f}% of the new validation {'pixels' if segments else 'images'}."
        )
    if warning := _collapse(before, metrics[key]):
        print(printable(warning))


def _collapse(before: dict[str, float | None], after: dict[str, float | None]) -> str | None:
    losses = {name: old - new for name, old in before.items() if old is not None and (new := after[name]) is not None}
    if not losses or fmean(losses.values()) <= ALARMING_LOSS:
        return None
    worst = sorted((name for name in losses if losses[name] > ALARMING_LOSS), key=lambda name: -losses[name])
    named = listing(f"{name} (-{losses[name]:.0f})" for name in worst)
    return f"This step cost the old classes {fmean(losses.values()):.1f} points on average. Worst: {named}."
