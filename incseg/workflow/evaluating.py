"""`evaluate`: score a checkpoint."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from incseg import evaluation
from incseg.checkpoint import load_checkpoint
from incseg.errors import UserError, listing
from incseg.evaluation import ValidationSet
from incseg.files import PathLike, write_text
from incseg.history import History
from incseg.metric_file import metrics_text, refuse_replacing_other_file
from incseg.predictor import Predictor
from incseg.runtime import choose_runtime
from incseg.workflow.sources import DataFlags, find_moved

log = logging.getLogger(__name__)


def evaluate(
    checkpoint: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    labels: PathLike | None = None,
    ignore: Sequence[str] = (),
    background: str | None = None,
    size: int | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Score on the checkpoint's own validation sets, or on `data`. Returns what it writes to `out`."""
    path, flags = Path(checkpoint), DataFlags(data, labels, ignore, background)
    tags = [path.stem, data and Path(data).resolve().name, size and f"size{size}", "json"]
    out = Path(out or path.with_name(".".join(str(tag) for tag in tags if tag)))
    refuse_replacing_other_file(out)
    runtime = choose_runtime(device, precision)
    saved = load_checkpoint(path)
    saved.network.resize(size)
    history, sets, is_own = sets_to_score(saved.history, flags)
    predictor = Predictor(saved.network, runtime)
    matrices = [(on.data, evaluation.confusion(predictor, history, on)) for on in sets]
    conditions = {
        "size": saved.network.architecture.size,
        "device": runtime.device.type,
        "precision": runtime.precision,
    }
    # Earlier steps' scores on other images, or at another size, cannot be compared with these.
    phases = saved.phases if is_own and size is None else [evaluation.unscored(phase) for phase in saved.phases]
    report = evaluation.metric_file(history, matrices, phases, saved.settings | {"evaluated_with": conditions})
    if runtime.writes_files:
        write_text(out, metrics_text(report))
    log.info("Saved %s.", out)
    return report


def sets_to_score(history: History, flags: DataFlags) -> tuple[History, list[ValidationSet], bool]:
    """The history with its data's present place, the sets, and whether they are the model's own."""
    moved = find_moved(history, flags)
    if flags.data is None or moved:
        history = moved[0] if moved else history
        if not (sets := evaluation.validation_sets(history)):
            raise UserError("None of the model's validation images can be found. Give --data FOLDER.")
        return history, sets, True

    log.info("%s is a new folder: its classes are joined to the model's by name.", flags.data)
    data = history.joined(flags.open())
    if not set(data.table.foreground) & set(history.classes):
        raise UserError(
            f"{flags.data} labels {listing(data.table.foreground)}; the model has {listing(history.classes)}."
        )
    candidates = list(data.samples) if data.val_is_drawn else data.val
    on = evaluation.untrained(history, data, candidates)
    if not on.names:
        raise UserError(f"The model was trained on every image that {flags.data} offers for scoring.")
    log.info("Scoring %d images; left out as trained on: %d.", len(on.names), len(candidates) - len(on.names))
    return history, [on], False
