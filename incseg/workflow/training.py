"""`train-base` and `increment`: work out what is asked, refuse what cannot work, then teach."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import torch

from incseg.checkpoint import Checkpoint, load_checkpoint
from incseg.data.dataset import Dataset
from incseg.errors import UserError, listing
from incseg.files import PathLike, optional_path, relative_to_file
from incseg.history import History
from incseg.methods import DEFAULT_METHOD, METHODS, check_fit, find_method
from incseg.methods.schedules import base_defaults
from incseg.models.catalogue import DEFAULT_MODEL, Architecture, Weights, find_model
from incseg.models.network import Network
from incseg.settings import (
    DeepLabOptions,
    Given,
    Options,
    RunOptions,
    Setting,
    SizeOptions,
    given_settings,
    resolve,
)
from incseg.splits import Split, load_split
from incseg.workflow.sources import DataFlags, find_moved, named_by
from incseg.workflow.teaching import Job, Trained, check_outputs, teach

log = logging.getLogger(__name__)

ILT_SWITCHES = ("loss", "freeze_encoder")
SMALL_IMAGES = 64
CLASSIFICATION_SIZE = 224


def train_base(
    *,
    split: PathLike | None = None,
    data: PathLike | None = None,
    model: str | None = None,
    start_from: PathLike | None = None,
    method: str | None = None,
    weights: PathLike | None = None,
    out: PathLike = "m0.pt",
    labels: PathLike | None = None,
    ignore: Sequence[str] = (),
    background: str | None = None,
    config: PathLike | None = None,
    force: bool = False,
    no_eval: bool = False,
    **settings: Setting,
) -> Trained:
    """Train step 0 of a `split`, or all classes of `data` at once. `start_from` reuses another base's weights."""
    check_outputs(Path(out), force)
    given = given_settings(optional_path(config), model=model, method=method, weights=weights, **settings)
    flags = DataFlags(data, labels, ignore, background)
    name, kind = find_method(str(given.pop("method", DEFAULT_METHOD)))
    options = resolve(kind.options_kind, given)
    history = _base_history(split, flags, start_from is not None)

    shape: type[Options]
    if start_from is None:
        assert history is not None
        weights = str(given.get("weights", "none"))
        origin: Given = {} if weights.lower() == "none" else {"weights": _as_stored(weights, out)}
        network, shape = _new_network(history, given, kind.prefers_cosine)
    else:
        if unused := given.keys() & {"model", "weights"}:
            raise UserError(f"--{unused.pop()} has no effect with --from, which brings its own network.")
        base = load_checkpoint(Path(start_from))
        history = _shared_history(base, history, flags, Path(start_from))
        network, shape = _resized(base.network, given), SizeOptions
        network.class_means = None
        origin = {"from": _as_stored(start_from, out), "base": base.settings}
    check_fit(name, network, state=None)
    defaults = base_defaults(network, history.lesson)
    job = Job(network, history, name, kind(options, {}), given, shape, defaults, start_from is None, origin)
    return teach(job, Path(out), force, no_eval)


def increment(
    start_from: PathLike,
    *,
    classes: Sequence[str] = (),
    data: PathLike | None = None,
    method: str | None = None,
    loss: str | None = None,
    freeze_encoder: bool = False,
    out: PathLike | None = None,
    labels: PathLike | None = None,
    ignore: Sequence[str] = (),
    background: str | None = None,
    config: PathLike | None = None,
    force: bool = False,
    no_eval: bool = False,
    **settings: Setting,
) -> Trained:
    """Teach the checkpoint `start_from` new classes: its split's next ones, or those of the folder `data`."""
    switches = {"loss": loss, "freeze_encoder": freeze_encoder or None}
    given = given_settings(optional_path(config), method=method, **switches, **settings)
    flags = DataFlags(data, labels, ignore, background)
    before = load_checkpoint(Path(start_from))
    out = Path(out or Path(start_from).with_name(f"m{len(before.history.steps)}.pt"))
    check_outputs(out, force)

    name, options = _method_for_step(before, given)
    network = _resized(before.network, given)
    check_fit(name, network, before.state)
    needed = METHODS[name].needs.state
    if needed and before.state_belongs_to != network.embedding_digest():
        raise UserError(
            f"What {start_from} stores for {name} belongs to another encoder or --size. "
            "Leave out --size, or rebuild it: incseg train-base --from BASE.pt --size N."
        )
    history = _next_history(before.history, flags, [classes] if isinstance(classes, str) else list(classes))
    parts = tuple(key.partition("_")[0] for key in needed)  # other methods' parts would go stale
    chosen = METHODS[name](options, {key: tensor for key, tensor in before.state.items() if key.startswith(parts)})
    defaults = chosen.defaults(network, history.lesson)
    job = Job(network, history, name, chosen, given, SizeOptions, defaults, True, {"from": _as_stored(start_from, out)})
    return teach(replace(job, phases=before.phases), out, force, no_eval)


def _as_stored(path: PathLike, out: PathLike) -> str:
    return relative_to_file(Path(path), Path(out)).as_posix()


def _base_history(split: PathLike | None, flags: DataFlags, optional: bool) -> History | None:
    if split is not None:
        history = History((load_split(Path(split)),))
        if flags.data is not None:
            if not (moved := find_moved(history, flags)):
                raise UserError(f"{flags.data} is not the data that {split} was made from. Run incseg split on it.")
            history = moved[0]
        return history.with_step(0)
    if optional:
        return None
    if flags.data is None:
        raise UserError("Give --split FILE, or --data FOLDER to train on all of its classes.")
    data = flags.open()
    shown = data.classes_among(data.train)
    if unshown := [name for name in data.table.foreground if name not in shown]:
        log.info("No training image shows %s: left for a later step.", listing(unshown))
    classes = [name for name in data.table.foreground if name in shown]
    return History((Split("folder", (), data).planned([classes]),)).with_step(0)


def _shared_history(base: Checkpoint, wanted: History | None, flags: DataFlags, path: Path) -> History:
    """A base serves any split whose first step is the same, such as 15-5 and 15-1."""
    if len(base.history.steps) > 1:
        raise UserError(f"--from {path} is step {len(base.history.steps) - 1}, not a base. Use incseg increment.")
    if wanted is not None:
        if (wanted.outputs, wanted.trained_digests()) != (base.history.outputs, base.history.trained_digests()):
            raise UserError(f"--from {path} was trained on other classes or images than this split's first step.")
        return wanted
    if flags.data is None:
        return base.history
    if not (moved := find_moved(base.history, flags)):
        raise UserError(f"{flags.data} is not the data that {path} was trained on. Use incseg increment to add it.")
    return moved[0]


def _new_network(history: History, given: Given, cosine: bool) -> tuple[Network, type[Options]]:
    name = str(given.pop("model", DEFAULT_MODEL)).lower()
    model = find_model(name, history.task)
    weights = _weights(given.pop("weights", None), name, model.pretrained)
    kind = DeepLabOptions if name.startswith("deeplab") else SizeOptions
    shape = resolve(kind, given).model_dump()
    if history.task == "classification":
        shape["size"] = shape["size"] or _classification_size(history.splits[0].data, model.pretrained)
        shape["small_images"] = shape["size"] <= SMALL_IMAGES
    architecture = Architecture(name, history.task, len(history.outputs), pretrained=bool(weights), cosine=cosine)
    torch.manual_seed(resolve(RunOptions, given).seed)
    return Network(replace(architecture, **shape), weights), kind


def _weights(asked: object, model: str, published: bool) -> Weights:
    if asked is None or str(asked).lower() == "none":
        return published and asked is None
    if not published:
        raise UserError(f"--weights has no effect on {model}, which is trained from scratch.")
    if not Path(str(asked)).is_file():
        raise UserError(f"--weights {asked}: there is no such file.")
    return Path(str(asked))


def _classification_size(data: Dataset, pretrained: bool) -> int:
    own = int(median(max(sample.size) for sample in data.samples.values()))
    return CLASSIFICATION_SIZE if pretrained else max(16, min(own, CLASSIFICATION_SIZE))


def _resized(network: Network, given: Given) -> Network:
    network.resize(resolve(SizeOptions, given).size)
    return network


def _method_for_step(before: Checkpoint, given: Given) -> tuple[str, Options]:
    switched = any(key in given for key in ILT_SWITCHES)
    named = given.pop("method", "ilt" if switched else None)
    fine_tuned = before.method == "ilt" and before.options["loss"] == "none"
    if named is None and fine_tuned:
        raise UserError("The last step used --loss none, which is never a default. Name a --method, or a --loss.")
    name, kind = find_method(str(named or before.method))
    if switched and name != "ilt":
        raise UserError(f"--loss and --freeze-encoder are switches of the method ilt, not of {name}.")
    inherited = before.options if name == before.method else {}
    if switched or fine_tuned:
        inherited = {key: value for key, value in inherited.items() if key not in ILT_SWITCHES}
    return name, resolve(kind.options_kind, inherited, given)


def _next_history(history: History, flags: DataFlags, classes: Sequence[str]) -> History:
    if flags.data is None:
        return history.with_step(history.current_split(classes), classes)
    if moved := find_moved(history, flags):
        return moved[0].with_step(moved[1], classes)
    log.info("%s is a new folder: its classes are joined to the model's by name.", flags.data)
    return history.with_folder(named_by(flags.open(), classes)).with_step(len(history.splits), classes)
