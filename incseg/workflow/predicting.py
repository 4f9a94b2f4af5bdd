"""`predict`: label images that have no labels."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from incseg.checkpoint import load_checkpoint
from incseg.data.images import decode_image, find_images
from incseg.errors import UserError, listing
from incseg.files import PathLike, atomic_write, path_list, refuse_overwrite, write_text
from incseg.history import History
from incseg.parallel import read_ahead
from incseg.predictor import Predictor, as_tensor
from incseg.progress import track
from incseg.report import overlay as draw
from incseg.runtime import choose_runtime

log = logging.getLogger(__name__)

CLASS_LIST = "class_names.txt"
LABEL_FILE = "predictions.json"
RANKED = 5
WAITING_SIZES = 8

Images = dict[Path, np.ndarray]


def predict(
    checkpoint: PathLike,
    images: PathLike | Sequence[PathLike],
    *,
    out: PathLike = "predictions",
    overlay: bool = False,
    size: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    force: bool = False,
) -> list[Path]:
    """Write a palette PNG for each image or, for classification, one JSON file. Returns the files written.

    An unreadable image does not stop the others: the UserError that names it comes at the end.
    """
    folder = Path(out)
    sources = _sources(path_list(images), folder)
    saved = load_checkpoint(Path(checkpoint))
    saved.network.resize(size)
    history, segments = saved.history, saved.network.segments
    if overlay and not segments:
        raise UserError("--overlay has no effect on a model that classifies whole images.")
    targets = _targets(sources, folder, overlay) if segments else {}
    summary = folder / (CLASS_LIST if segments else LABEL_FILE)
    class_list = "".join(f"{name}\n" for name in history.outputs)
    same_classes = segments and summary.is_file() and summary.read_bytes() == class_list.encode()
    _refuse_overwrites(
        [*(path for paths in targets.values() for path in paths), *[summary] * (not same_classes)], sources, force
    )

    predictor = Predictor(saved.network, choose_runtime(device, precision))
    failures: list[str] = []
    batches = _batches(predictor, _readable(list(sources), failures))
    if segments:
        write_text(summary, class_list)
        labelled = (item for batch in batches for item in _segment(predictor, batch))
        done = set(read_ahead(lambda item: _save(*item, targets, history), labelled))
        written = [target for path in sources if path in done for target in targets[path]]
    else:
        answers = {path: answer for batch in batches for path, answer in _classify(predictor, batch, history)}
        entries = {name.as_posix(): answers[path] for path, name in sources.items() if path in answers}
        write_text(summary, json.dumps(entries, ensure_ascii=False, indent=1) + "\n")
        written = []
    log.info("Labelled %d images in %s.", len(sources) - len(failures), folder)
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {len(sources)} images could not be read:", *failures]))
    return [summary, *written]


def _sources(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each image, and its name under `out`: its path in its folder, after the folder's name if there are several."""
    sources: dict[Path, Path] = {}
    for path in paths:
        if path.is_dir():
            # Earlier predictions in a subfolder of the input are not input.
            holds_output = path.resolve() in out.resolve().parents and (out / CLASS_LIST).exists()
            found = [
                image for image in find_images(path) if not (holds_output and out.resolve() in image.resolve().parents)
            ]
            if not found:
                raise UserError(f"There are no images in {path}.")
            prefix = Path(path.resolve().name if len(paths) > 1 else "")
            sources |= {image: prefix / image.relative_to(path) for image in found}
        elif path.exists():
            sources[path] = Path(path.name)
        else:
            raise UserError(f"There is no image or folder {path}.")
    if twice := [str(name) for name, count in Counter(sources.values()).items() if count > 1]:
        raise UserError(f"Several images are named {listing(twice)}. Give the folder that holds them all instead.")
    return sources


def _targets(sources: dict[Path, Path], out: Path, overlay: bool) -> dict[Path, list[Path]]:
    """`a.jpg` gives `a.png`, or `a.jpg.png` if an `a.tif` is there too."""
    stems = Counter(str(name.with_suffix("")).casefold() for name in sources.values())
    targets = {}
    for path, name in sources.items():
        stem = name.with_suffix("") if stems[str(name.with_suffix("")).casefold()] == 1 else name
        targets[path] = [out / f"{stem}.png", *[out / f"{stem}.overlay.jpg"] * overlay]
    return targets


def _refuse_overwrites(targets: Sequence[Path], sources: dict[Path, Path], force: bool) -> None:
    inputs = {path.resolve() for path in sources}
    for target in targets:
        if target.resolve() in inputs:
            raise UserError(f"A prediction would replace the image {target}. Choose another --out.")
        refuse_overwrite(target, force)


def _readable(paths: Sequence[Path], failures: list[str]) -> Iterator[tuple[Path, np.ndarray]]:
    def attempt(path: Path) -> np.ndarray | UserError:
        try:
            return decode_image(path)
        except UserError as error:
            return error

    for path, image in zip(paths, track(read_ahead(attempt, paths), "predict", len(paths)), strict=True):
        if isinstance(image, UserError):
            failures.append(str(image))
        else:
            yield path, image


def _batches(predictor: Predictor, images: Iterator[tuple[Path, np.ndarray]]) -> Iterator[Images]:
    """Images of one size together. Only a few sizes wait to be filled, so memory is bounded."""
    waiting: dict[tuple[int, ...], Images] = {}
    for path, image in images:
        size = image.shape[:2]
        waiting.setdefault(size, {})[path] = image
        if len(waiting[size]) == predictor.batch_size(*size):
            yield waiting.pop(size)
        elif len(waiting) > WAITING_SIZES:
            yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()


def _segment(predictor: Predictor, batch: Images) -> Iterator[tuple[Path, np.ndarray, np.ndarray]]:
    labels = predictor.labels(predictor.runtime.put(as_tensor(list(batch.values()))))
    return zip(batch, batch.values(), labels.cpu().numpy(), strict=True)


def _save(path: Path, image: np.ndarray, labels: np.ndarray, targets: dict[Path, list[Path]], history: History) -> Path:
    for target in targets[path]:
        with atomic_write(target) as stream:
            if target.suffix == ".png":
                draw.label_image(labels, history.colours).save(stream, "PNG")
            else:
                draw.overlay(image, labels, history.colours).save(stream, "JPEG", quality=90)
    return path


def _classify(predictor: Predictor, batch: Images, history: History) -> Iterator[tuple[Path, dict[str, Any]]]:
    scores = predictor.scores(predictor.embed(predictor.runtime.put(as_tensor(list(batch.values())))))
    top = scores.flatten(1).softmax(1).topk(min(RANKED, scores.shape[1]))
    for path, outputs, confidences in zip(batch, top.indices.tolist(), top.values.tolist(), strict=True):
        ranked = {history.outputs[output]: round(value, 4) for output, value in zip(outputs, confidences, strict=True)}
        label = next(iter(ranked))
        yield path, {"label": label, "confidence": ranked[label], "top": ranked}
