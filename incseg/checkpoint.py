"""The saved model: tensors and plain values only, enough to rebuild it with no network and no data."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor

from incseg.errors import UserError
from incseg.files import Action, atomic_write, check_format
from incseg.history import History, Taught
from incseg.models.catalogue import Architecture
from incseg.models.network import Network
from incseg.splits import split_from_plain, split_to_plain

FORMAT = 1

State = dict[str, Tensor]


@dataclass
class Checkpoint:
    network: Network
    history: History
    method: str
    options: dict[str, Any]  # the method's, which later steps inherit
    settings: dict[str, Any]  # all that is needed to repeat the last step
    state: State = field(default_factory=dict)
    state_belongs_to: str = ""  # the digest of the embedding that `state` was made with
    phases: list[dict[str, Any]] = field(default_factory=list)  # the scores after each step


_PLAIN_FIELDS = ("method", "options", "settings", "state_belongs_to", "phases")


def save_tensors(content: dict[str, Any], path: Path, kind: str, version: int, just_before: Action = None) -> None:
    # Through memory, since torch turns a failing write into an error that no longer says why.
    buffer = io.BytesIO()
    torch.save({"kind": kind, "format": version} | content, buffer)
    with atomic_write(path, just_before) as stream:
        stream.write(buffer.getbuffer())


def load_tensors(path: Path, kind: str, version: int) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no {kind} file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():  # torch does not look at the checksums
                raise zipfile.BadZipFile(damaged)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a cut or foreign file can fail anywhere in the unpickler
        raise UserError(f"{path} is not an incseg {kind} file, or it is damaged or cut short.") from error
    check_format(content, kind, version, path)
    return content


def save_checkpoint(checkpoint: Checkpoint, path: Path, just_before: Action = None) -> None:
    content = {name: getattr(checkpoint, name) for name in _PLAIN_FIELDS} | {
        "architecture": asdict(checkpoint.network.architecture),
        "weights": {name: tensor.cpu() for name, tensor in checkpoint.network.state_dict().items()},
        "steps": [asdict(step) for step in checkpoint.history.steps],
        # As JSON text: the safe unpickler is written in Python, and would take seconds over 60,000 samples.
        "splits": [json.dumps(split_to_plain(split, path)) for split in checkpoint.history.splits],
        "state": {name: tensor.detach().to("cpu", copy=True) for name, tensor in checkpoint.state.items()},
    }
    save_tensors(content, path, "checkpoint", FORMAT, just_before)


def load_checkpoint(path: Path) -> Checkpoint:
    content = load_tensors(path, "checkpoint", FORMAT)
    try:
        splits = tuple(split_from_plain(json.loads(text), path) for text in content["splits"])
        history = History(splits, TypeAdapter(tuple[Taught, ...]).validate_python(content["steps"]))
        with torch.device("meta"):  # skips the random initialisation
            network = Network(TypeAdapter(Architecture).validate_python(content["architecture"]))
        network.class_means = content["weights"].get("class_means")
        network.load_state_dict(content["weights"], assign=True)
        network.mutes_first_output = history.mutes_other
        return Checkpoint(network.eval(), history, state=content["state"], **{k: content[k] for k in _PLAIN_FIELDS})
    except (KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{path} is a damaged checkpoint: {str(error).partition(chr(10))[0][:200]}") from error
