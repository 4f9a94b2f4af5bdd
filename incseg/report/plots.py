"""The report's pictures. Each function gives a PNG file's content."""

import functools
import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from incseg.errors import printable
from incseg.report.feature_map import FeatureMap
from incseg.report.palette import UNSCORED, Palette
from incseg.report.runs import Run
from incseg.report.survey import Confusion, Exemplars

Arguments = ParamSpec("Arguments")

SIGNATURE = "incseg report"
DPI = 150
INK, FAINT, WRONG = "#1f2430", "#d9dde3", "#b3261e"
RUN_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fb5", "#8c564b", "#7f7f7f")
MARKERS = "osD^vP*"
STYLE = {
    "text.parse_math": False,  # names may hold dollar signs
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.edgecolor": "#8a919c",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
MOST_COLUMNS = 8
MOST_NAMED = 160  # classes along a matrix's side
MOST_NUMBERED = 22
LONGEST_NAME = 28


def as_png(draw: Callable[Arguments, Figure]) -> Callable[Arguments, bytes]:
    """Draws in our style, whatever the user's matplotlibrc says, and leaves theirs as it was."""

    @functools.wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        stream = io.BytesIO()
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            draw(*args, **kwargs).savefig(stream, format="png", dpi=DPI, metadata={"Software": SIGNATURE})
        return stream.getvalue()

    return render


def run_colour(number: int, run: Run) -> str:
    return INK if run.is_bound else RUN_COLOURS[number % len(RUN_COLOURS)]


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…"


def _wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in printable(text).splitlines())


def _legend(figure: Figure, entries: Sequence[tuple[Artist, str]], columns: int) -> None:
    """Under the figure. The texts are set afterwards, since matplotlib drops labels that start with "_"."""
    handles = [handle for handle, _ in entries]
    legend = figure.legend(handles, ["-"] * len(handles), loc="outside lower center", ncols=columns)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label)


def _show(axes: Axes, image: Any) -> None:
    axes.imshow(image, interpolation="antialiased")
    axes.set(xticks=[], yticks=[], frame_on=False)


@as_png
def scores(runs: Sequence[Run]) -> Figure:
    columns = 2 if max(len(run.label) for run in runs) > 45 else 3
    figure = Figure(figsize=(11, 3.6 + 0.2 * -(-len(runs) // columns)))
    titles = list(runs[0].curves())[: 3 if any(run.last.step for run in runs) else 1]
    panels = dict(zip(titles, figure.subplots(1, len(titles), sharex=True, sharey=True, squeeze=False)[0], strict=True))
    lines: list[tuple[Artist, str]] = []
    for number, run in enumerate(runs):
        curves, colour = run.curves(), run_colour(number, run)
        if run.is_bound:
            line = panels[titles[0]].axhline(curves[titles[0]][0], color=colour, linestyle="--", linewidth=1.2)
        else:
            style = {"color": colour, "marker": MARKERS[number % len(MARKERS)], "markersize": 4, "clip_on": False}
            for title, axes in panels.items():
                (line,) = axes.plot(run.class_counts, curves[title], **style)
        lines.append((line, _wrapped(run.label, 80)))
    for title, axes in panels.items():
        axes.set(title=title, xlabel="Classes learned", ylim=(0, 100))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.grid(axis="y")
    panels[titles[0]].set_ylabel("mIoU (%)" if runs[0].segments else "Accuracy (%)")
    _legend(figure, lines, columns)
    return figure


@as_png
def predictions(
    images: Sequence[np.ndarray], titles: Sequence[str], labels: Sequence[Sequence[np.ndarray]], palette: Palette
) -> Figure:
    """`labels` has, for each image, a map for each of `titles`. The first is the truth."""
    if not palette.segments:
        return _classified(images, titles, labels, palette)
    painted = palette.painted_in(one for row in labels for one in row)
    titles = ["Image", *titles]
    upright = len(titles) <= MOST_COLUMNS  # otherwise there is a row for each checkpoint
    rows, columns = (len(images), len(titles)) if upright else (len(titles), len(images))
    side = min(2.2, 11 / columns)
    heights = [min(1.0, image.shape[0] / image.shape[1]) for image in images]
    heights = heights if upright else [max(heights)] * rows
    legend_columns = max(2, int(side * columns / (0.7 + 0.07 * max((len(_short(n)) for n in painted), default=0))))
    figure = Figure(figsize=(side * columns, side * sum(heights) + 0.7 + 0.2 * -(-len(painted) // legend_columns)))
    grid = figure.subplots(rows, columns, squeeze=False, height_ratios=heights)
    grid = grid if upright else grid.T
    for row, image, maps in zip(grid, images, labels, strict=True):
        for axes, picture in zip(row, [image, *map(palette.painted, maps)], strict=True):
            _show(axes, picture)
    for axes, title in zip(grid[0], titles, strict=True):
        if upright:
            axes.set_title(_wrapped(title, int(13 * side)), fontsize=9)
        else:
            axes.set_ylabel(_wrapped(title, 24), rotation=0, ha="right", va="center")
    entries: list[tuple[Artist, str]] = [(Patch(color=palette.colour(name)), _short(name)) for name in painted]
    if any((row[0] < 0).any() for row in labels):
        entries.append((Patch(color=tuple(np.divide(UNSCORED, 255))), "not scored"))
    _legend(figure, entries, legend_columns)
    return figure


def _classified(
    images: Sequence[np.ndarray], titles: Sequence[str], labels: Sequence[Sequence[np.ndarray]], palette: Palette
) -> Figure:
    """The images in a row, and under each what every checkpoint calls it."""
    figure = Figure(figsize=(11, 1.7 + 0.42 * len(titles)))
    grid = figure.subplots(2, len(images), squeeze=False, height_ratios=[1.5, 0.42 * len(titles)])
    for (above, below), image, maps in zip(grid.T, images, labels, strict=True):
        _show(above, image)
        below.set(xticks=[], yticks=[], frame_on=False, ylim=(len(titles) - 0.5, -0.5), xlim=(-1, 1))
        for row, label in enumerate(maps):
            right = label.item() == maps[0].item()
            text = _wrapped(("" if right else "✗ ") + _short(palette.names[label.item()]), 18)
            weight = "normal" if row else "bold"
            below.text(0, row, text, ha="center", va="center", color=INK if right else WRONG, weight=weight)
    grid[1, 0].set_yticks(range(len(titles)), [_wrapped(title, 44) for title in titles])
    grid[1, 0].tick_params(length=0)
    return figure


@as_png
def confusion(run: Run, matrix: Confusion) -> Figure:
    count = len(matrix.names)
    side = float(np.clip(3.5 + 0.2 * count, 5, 8)) if count <= 50 else min(count, MOST_NAMED) * 0.085 + 3.5
    figure = Figure(figsize=(side + 0.8, side))
    axes = figure.subplots()
    shown = axes.imshow(matrix.shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    axes.set(xlabel="Predicted", ylabel="Truth", title=_wrapped(run.label, int(11 * side)))
    axes.spines[:].set_visible(True)
    if count <= MOST_NAMED:
        names, size = [_short(name) for name in matrix.names], 8 if count <= 40 else 6
        axes.set_xticks(range(count), names, rotation=90, fontsize=size)
        axes.set_yticks(range(count), names, fontsize=size)
        axes.tick_params(length=0)
    if count <= MOST_NUMBERED:
        for row, column in np.argwhere(matrix.shares >= 0.5):
            share = matrix.shares[row, column]
            colour = "white" if share > 55 else INK
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour, fontsize=7.5)
    for edge in accumulate(len(phase["classes"]) for phase in run.phases[:-1]):
        for draw_line in (axes.axhline, axes.axvline):
            draw_line(edge - 0.5, color=WRONG, linewidth=0.5, alpha=0.5)
    unit = "pixels" if run.segments else "images"
    figure.colorbar(shown, ax=axes, shrink=0.5, aspect=30, label=f"% of the true class's {unit}")
    return figure


@as_png
def features(run: Run, mapped: FeatureMap, palette: Palette) -> Figure:
    figure = Figure(figsize=(6.5, 6.3))
    axes = figure.subplots()
    axes.set(xticks=[], yticks=[], frame_on=False, title=_wrapped(run.label, 80))
    axes.add_collection(LineCollection(list(mapped.points[mapped.edges]), colors=INK, linewidths=0.5, alpha=0.5))
    entries: list[tuple[Artist, str]] = []
    for name, step in mapped.learned_at.items():
        own, colour = mapped.classes == name, palette.colour(name)
        images, stored = (mapped.points[own & chosen] for chosen in (~mapped.is_exemplar, mapped.is_exemplar))
        axes.scatter(images[:, 0], images[:, 1], s=14, color=colour, alpha=0.5, linewidths=0)
        axes.scatter(stored[:, 0], stored[:, 1], s=36, color=colour, marker="D", edgecolors="white", zorder=3)
        if own.any():  # among a hundred classes, colours are too close to tell apart
            x, y = np.median(mapped.points[own], axis=0)
            label = axes.annotate(_short(name), (x, y), (0, 14), textcoords="offset points", ha="center", zorder=4)
            label.set_path_effects([withStroke(linewidth=3, foreground="white")])
        entries.append((Patch(color=colour), f"{_short(name)}, step {step}"))
    entries.append((Line2D([], [], color="grey", marker="o", markersize=4, linestyle=""), "validation image"))
    if mapped.is_exemplar.any():
        kind = "vertex and edge" if len(mapped.edges) else "exemplar"
        entries.append((Line2D([], [], color=INK, marker="D", linestyle="-" if len(mapped.edges) else ""), kind))
    _legend(figure, entries, 3)
    return figure


@as_png
def exemplars(run: Run, shown: Exemplars) -> Figure:
    change = shown.learned - shown.originals
    largest = float(np.abs(change).max())
    rows = {
        "Chosen": shown.originals / 255,
        "Learned": shown.learned.clip(0, 255) / 255,
        f"Change, from\n−{largest:.1f} to +{largest:.1f}": 0.5 + change / (2 * largest or 1),
    }
    figure = Figure(figsize=(max(5, 1.2 + len(shown.names)), 3.9))
    figure.suptitle(_wrapped(run.label, 60 + 5 * len(shown.names)), fontsize=10)
    grid = figure.subplots(len(rows), len(shown.names), squeeze=False)
    for row, (title, images) in zip(grid, rows.items(), strict=True):
        for axes, image in zip(row, images, strict=True):
            _show(axes, image)
        row[0].set_ylabel(title, rotation=0, ha="right", va="center")
    for axes, name in zip(grid[0], shown.names, strict=True):
        axes.set_title(_wrapped(_short(name), 14), fontsize=8)
    return figure
