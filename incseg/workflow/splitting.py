"""`split`: cut a data set into steps."""

from collections.abc import Sequence
from pathlib import Path

from incseg import scenario as rules
from incseg.data.classes import find_names
from incseg.data.download import download as download_benchmark
from incseg.data.scan import open_dataset
from incseg.errors import UserError, suggestion
from incseg.files import PathLike, optional_path, refuse_overwrite
from incseg.splits import Split, save_split


def split(
    data: PathLike,
    *,
    scenario: str | None = None,
    base: Sequence[str] = (),
    step_size: int | None = None,
    protocol: str = "sequential",
    order: Sequence[str] = (),
    order_seed: int | None = None,
    out: PathLike = "split.json",
    download: PathLike | None = None,
    labels: PathLike | None = None,
    ignore: Sequence[str] = (),
    background: str | None = None,
    force: bool = False,
) -> Split:
    """Check the data, choose each step's classes and images, and write them to `out`."""
    if bool(scenario) == bool(base):
        raise UserError("Give either --scenario (such as 15-1) or --base with the first step's classes.")
    if scenario and step_size is not None:
        raise UserError("--step-size has no effect with --scenario, whose second number is the step size.")
    if step_size is not None and step_size < 1:
        raise UserError("--step-size must be at least 1.")
    if order and order_seed is not None:
        raise UserError("Give either --order or --order-seed.")
    chosen = next((name for name in rules.BENCHMARK_PROTOCOLS if name == protocol.lower()), None)
    if chosen is None:
        raise UserError(f"There is no --protocol {protocol}. {suggestion(protocol, rules.BENCHMARK_PROTOCOLS)}")
    base_size, step_size = rules.step_sizes(scenario) if scenario else (0, step_size or 1)
    refuse_overwrite(Path(out), force)

    root = download_benchmark(str(data), Path(download)) if download else Path(data)
    dataset = open_dataset(root, labels=optional_path(labels), ignore=ignore, background=background)
    classes = list(dataset.table.foreground)
    first = find_names(base, classes, "--base")
    later = classes if order_seed is None else rules.shuffled_order(classes, order_seed)
    ordered = list(dict.fromkeys([*first, *find_names(order, classes, "--order"), *later]))
    if base_size > len(classes):
        raise UserError(f"--scenario {scenario} starts with {base_size} classes, but {data} has {len(classes)}.")
    result = Split(chosen, (), dataset).planned(rules.cut_into_steps(ordered, base_size or len(first), step_size))
    for number in range(len(result.steps)):
        result.check_step(number)
    save_split(result, Path(out))
    return result
