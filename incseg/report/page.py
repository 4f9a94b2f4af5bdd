"""The HTML page: its tables, and the template that sets them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

import incseg
from incseg.errors import printable
from incseg.report import plots
from incseg.report.notebook import Decline
from incseg.report.palette import Palette
from incseg.report.runs import Run, rounded
from incseg.report.survey import Confusion

MOST_LOSSES = 12
SMALLEST_SHARE = 0.5  # percent; less is noise


class Loss(NamedTuple):
    """An old class that scores less than when it was learned."""

    name: str
    learned: float
    now: float
    newer: str | None  # the later class that it is most often taken for
    to_newer: float | None
    to_background: float | None


class Worsened(NamedTuple):
    name: str  # of the image
    decline: Decline
    picture: np.ndarray
    labels: list[np.ndarray]  # the truth, before and after


@dataclass
class Section:
    """What the page shows of one run."""

    run: Run
    confusion: Confusion | None
    worst: list[Worsened]
    pictures: dict[str, bytes] = field(default_factory=dict)


def losses(run: Run, confusion: Confusion | None) -> list[Loss]:
    """The largest first."""
    phases, scores = run.phases, run.class_scores()
    position = {name: at for at, name in enumerate(confusion.names)} if confusion else {}
    background = next(iter(run.last.colours)) if run.segments else None
    found = []
    for step, phase in enumerate(phases[:-1]):
        later = [name for after in phases[step + 1 :] for name in after["classes"]]
        for name in phase["classes"]:
            learned, now = scores[step][name], scores[-1][name]
            if learned is None or now is None or round(now, 1) >= round(learned, 1):
                continue
            newer = to_newer = to_background = None
            if confusion:
                shares = confusion.shares[position[name]]
                most = max(later, key=lambda other: shares[position[other]])
                if shares[position[most]] >= SMALLEST_SHARE:
                    newer, to_newer = most, shares[position[most]]
                if background in position and name != background:
                    to_background = shares[position[background]]
            found.append(Loss(name, learned, now, newer, to_newer, to_background))
    return sorted(found, key=lambda loss: loss.now - loss.learned)


def settings_table(runs: Sequence[Run]) -> dict[str, list[str]]:
    """Of each run's last step. Settings that differ between the runs come first."""
    flat = [_flattened(run.last.settings) for run in runs]
    rows = {key: [one.get(key, "") for one in flat] for settings in flat for key in settings}
    return dict(sorted(rows.items(), key=lambda row: len(set(row[1])) == 1))


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif key not in ("classes", "from"):  # the one is in the heat map, and the other may name a home folder
            flat[prefix + key] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return flat


def _embedded(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _encoded(pixels: np.ndarray, kind: str) -> str:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=90)
    return _embedded(stream.getvalue(), kind)


def _shade(score: float) -> str:
    return to_hex(colormaps["YlGnBu"](0.85 * score / 100))


def render(sections: Sequence[Section], pictures: dict[str, bytes], palette: Palette, notes: Sequence[str]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("incseg.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": rounded, "embedded": _embedded, "encoded": _encoded, "shade": _shade}
    page = templates.get_template("page.html").render(
        sections=sections,
        pictures=pictures,
        palette=palette,
        notes=notes,
        settings=settings_table([section.run for section in sections]),
        losses=losses,
        most_losses=MOST_LOSSES,
        run_colour=plots.run_colour,
        signature=plots.SIGNATURE,
        version=incseg.__version__,
    )
    return printable(page)
