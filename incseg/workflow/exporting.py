"""`export`: a model as ONNX, with its preprocessing and class names inside."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from incseg.checkpoint import load_checkpoint
from incseg.errors import UserError
from incseg.files import PathLike, atomic_write, refuse_overwrite
from incseg.models import geometry, refine
from incseg.models.network import Network

log = logging.getLogger(__name__)

OPSET = 18  # the first whose Resize can antialias


def _opaque(length: int) -> int:
    """A fresh symbol for a computed length. The exporter would otherwise redo its algebra at every operation."""
    if not isinstance(length, torch.SymInt):
        return length
    symbol = torch.scalar_tensor(length, dtype=torch.int64).item()
    torch._check(symbol >= 2)  # keeps torch from asking whether it is 1; the graph is right for 1 too
    return symbol


class Exported(nn.Module):
    """What `Predictor` computes, without its shortcuts, whose shapes would depend on the image's content."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """(height, width, 3) uint8 → labels (height, width) and their confidences; or a label and all confidences."""
        network, size = self.network, image.shape[:2]
        images = image.permute(2, 0, 1)[None].float()
        tiles = geometry.Tiling(*map(_opaque, geometry.tiling(network.architecture, *size)))
        pieces = geometry.cut(geometry.resized(images, tiles.size, smooth=not network.segments), tiles)
        scores = network.scores(geometry.stitch(network.embed(pieces), tiles))
        if not network.segments:
            return scores.flatten().argmax(), scores.flatten().softmax(0)
        if network.neck:
            probabilities = scores.softmax(1)
            refined = refine.along_edges(probabilities * refine.distinct(probabilities)[:, :, None, None], images)
            probabilities = functional.interpolate(refined, size, mode="bilinear")
        else:
            probabilities = functional.interpolate(scores, size, mode="bilinear").softmax(1)
        confidences, labels = probabilities[0].max(0)
        return labels, confidences


def export(checkpoint: PathLike, *, out: PathLike = "model.onnx", size: int | None = None, force: bool = False) -> Path:
    """Write the network alone: no stored features or images go into the file."""
    path = Path(out)
    refuse_overwrite(path, force)
    if path.resolve() == Path(checkpoint).resolve():
        raise UserError(f"--out {path} is the checkpoint itself.")
    if find_spec("onnxscript") is None:
        raise UserError('Exporting needs ONNX. In the incseg folder, run: pip install ".[onnx]"')
    saved = load_checkpoint(Path(checkpoint))
    saved.network.resize(size)
    example = torch.zeros(4500, 5200, 3, dtype=torch.uint8)
    free = torch.export.Dim.AUTO
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Exported(saved.network.frozen_copy()).eval(),
            (example,),
            input_names=["image"],
            output_names=["labels", "confidences"],
            dynamic_shapes=({0: free, 1: free},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this computer's paths
    described = {"task": saved.history.task, "classes": saved.history.outputs, "colours": saved.history.colours}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in described.items()})
    with atomic_write(path) as stream:
        stream.write(program.model_proto.SerializeToString())
    log.info("Saved %s.", path)
    return path
