"""`run`: every chain of a recipe, and the table that compares them."""

import logging
import os
from pathlib import Path

from incseg.errors import UserError
from incseg.files import PathLike, relative_to_file, write_text
from incseg.recipe.commands import Command
from incseg.recipe.plan import Chain, Plan
from incseg.recipe.receipts import Receipts
from incseg.recipe.schema import read_recipe
from incseg.report.comparison import Comparison, Row, chain_figures
from incseg.runtime import choose_runtime
from incseg.splits import save_split
from incseg.workflow.training import increment, train_base

log = logging.getLogger(__name__)

WRITERS = {".md": Comparison.markdown, ".csv": Comparison.csv, ".tex": Comparison.latex}
SEGMENTATION_FIGURES = ("old", "new", "all")
CLASSIFICATION_FIGURES = ("all", "average", "forgetting")


def run(
    recipe: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike = "runs",
    dry_run: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Comparison | None:
    """Do what is not done yet, then print the table and write it to `out`. A dry run only prints the commands."""
    path, folder = Path(recipe), Path(out)
    wanted = read_recipe(path)
    if (root := data or wanted.data) is None:
        raise UserError(f"{path} names no data. Give --data FOLDER, or add 'data: FOLDER'.")
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    if folder.resolve().is_relative_to(Path(root).resolve()) and Path(root).is_dir():
        raise UserError(f"--out {folder} is inside the data, which would then change with every file written.")
    if not dry_run:
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise UserError("incseg run uses one process. Start the commands that --dry-run prints with torchrun.")
        choose_runtime(device, precision)
    plan = Plan(wanted, Path(root), folder, device, precision)
    if dry_run:
        print("\n".join(command.shell() for command in plan.commands))
        return None

    receipts = Receipts(folder)
    tables = [folder / f"{path.stem}{suffix}" for suffix in WRITERS]
    trainings = receipts.unfinished([command for command in plan.commands if command.verb != "split"])
    splits = [command for command in plan.commands if command.verb == "split"]
    receipts.refuse_others([*(file for command in (*splits, *trainings) for file in command.outputs), *tables])
    for command in splits:
        with receipts.writing(command.outputs):
            save_split(plan.splits[command.flags["scenario"]], command.out)
    total = len(plan.commands) - len(splits)
    log.info("%d of %d checkpoints are up to date.", total - len(trainings), total)
    for number, command in enumerate(trainings, 1):
        log.info("[%d/%d] %s", number, len(trainings), command.out)
        _train(command, plan.data, receipts)

    comparison = _compare(plan, receipts)
    with receipts.writing(tables):
        for table in tables:
            write_text(table, WRITERS[table.suffix](comparison))
    comparison.print()
    log.info("Saved %s.", ", ".join(map(str, tables)))
    return comparison


def _train(command: Command, data: Path, receipts: Receipts) -> None:
    arguments = command.flags | command.settings
    place = relative_to_file(data, receipts.out / "any").as_posix()
    if command.verb == "increment" and receipts.of(command.needs[0].out)["data"] != place:
        arguments["data"] = data  # it has moved since the step before
    with receipts.writing(command.outputs):
        trained = (increment if command.verb == "increment" else train_base)(**arguments, out=command.out, force=True)
    assert trained.metrics is not None
    receipts.finish(command, data=place, phase=trained.metrics["phases"][-1])


def _compare(plan: Plan, receipts: Receipts) -> Comparison:
    recipe = plan.recipe
    segments = plan.splits[recipe.scenarios[0]].data.task == "segmentation"

    def figures(chain: Chain) -> dict[str, float]:
        base, *phases = (receipts.of(command.out)["phase"] for command in (chain.base, *chain.steps))
        added = {name for step in plan.splits[chain.scenario].steps[1:] for name in step.classes}
        return chain_figures(phases or [base], added, segments, base["seconds"] if phases else 0)

    def row(scenario: str, name: str) -> Row:
        seeds = [figures(chain) for chain in plan.chains if (chain.scenario, chain.row) == (scenario, name)]
        return Row(name, seeds, recipe.published.get(scenario, {}).get(name, {}))

    score = f"mIoU (%), {recipe.protocol.lower()} protocol" if segments else "Accuracy (%)"
    seeds = len(recipe.seeds)
    return Comparison(
        f"{score}, {recipe.model}; "
        + (f"mean ± standard deviation over {seeds} seeds." if seeds > 1 else "one seed.")
        + " Minutes are the base's + the later steps'.",
        {scenario: [row(scenario, name) for name in recipe.methods] for scenario in recipe.scenarios},
        recipe.figures or (SEGMENTATION_FIGURES if segments else CLASSIFICATION_FIGURES),
        recipe.per_step,
    )
