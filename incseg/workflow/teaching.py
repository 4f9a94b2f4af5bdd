"""One step from start to finish, whatever its method: train, remember, score, save."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import incseg
from incseg import evaluation
from incseg.checkpoint import Checkpoint, save_checkpoint
from incseg.errors import UserError, listing
from incseg.files import refuse_overwrite, remove, write_text
from incseg.history import History
from incseg.methods import METHODS
from incseg.methods.base import learn_base
from incseg.methods.method import Method
from incseg.methods.schedules import Defaults, increment_defaults
from incseg.metric_file import metrics_text, refuse_replacing_other_file
from incseg.models.network import Network
from incseg.predictor import Predictor
from incseg.runtime import choose_runtime
from incseg.settings import (
    BaseCropSchedule,
    DeepLabOptions,
    Given,
    ImageSchedule,
    Options,
    RunOptions,
    refuse_unused,
    resolve,
)
from incseg.training.journal import Journal
from incseg.training.loop import train
from incseg.training.stage import Stages
from incseg.training.step import Step

log = logging.getLogger(__name__)

ALL_OPTIONS: tuple[type[Options], ...] = (
    RunOptions,
    DeepLabOptions,
    BaseCropSchedule,
    *(method.options_kind for method in METHODS.values()),
)


class Trained(NamedTuple):
    checkpoint: Path
    metrics: dict[str, Any] | None  # the content of the metric file; None with `no_eval`


@dataclass(frozen=True)
class Job:
    network: Network
    history: History  # ends with the step to be taught
    method_name: str
    method: Method
    given: Given
    shape: type[Options]  # the settings that went into the network
    defaults: Defaults
    trains: bool  # False if only the method's state is to be built
    origin: dict[str, Any]
    phases: Sequence[dict[str, Any]] = ()


def check_outputs(out: Path, force: bool) -> None:
    if out.suffix == ".json":
        raise UserError(f"--out {out}: that name is for the metric file. Give the checkpoint's, such as m1.pt.")
    refuse_overwrite(out, force)
    refuse_replacing_other_file(out.with_suffix(".json"))


def teach(job: Job, out: Path, force: bool, no_eval: bool) -> Trained:
    started = time.monotonic()
    network, history, method = job.network, job.history, job.method
    used: list[type[Options]] = [
        RunOptions,
        job.shape,
        method.options_kind,
        *([job.defaults.kind] if job.trains else []),
    ]
    doing = f"training {network.architecture.model}" if job.trains else "keeping a base's weights"
    refuse_unused(job.given, used, ALL_OPTIONS, f"{doing} for {history.task} with {job.method_name}")
    run = resolve(RunOptions, job.given)
    runtime = choose_runtime(run.device, run.precision)
    runtime.place(network)
    schedule = resolve(job.defaults.kind, job.defaults.values, job.given)
    augmentation = (
        schedule if isinstance(schedule, ImageSchedule) else resolve(*increment_defaults(network, history.lesson))
    )
    assert isinstance(augmentation, ImageSchedule)
    step = Step(network, history, schedule, augmentation, runtime, run.seed)
    method.state = {key: tensor.to(runtime.device) for key, tensor in method.state.items()}
    settings = _settings(job, step)
    identity = {"data": _data_digest(history, step), "weights": network.digest()} | settings
    journal = Journal(out, identity, restart=force, writes=runtime.writes_files)
    log.info(
        "Step %d: %s, from %d images, with %s on %s in %s.",
        len(history.steps) - 1,
        listing(history.outputs[output] for output in step.new_classes),
        len(step.lesson.names),
        job.method_name,
        runtime.device,
        runtime.precision,
    )

    def stages() -> Stages:
        if job.trains:
            yield from method.learn(step) if step.old else learn_base(step)
        network.mutes_first_output = history.mutes_other
        yield from method.remember(step)

    with journal.kept_until_done():
        train(stages(), network, runtime, run.seed, journal)
        phase = {"method": job.method_name, "seconds": round(time.monotonic() - started, 1)}
        report = evaluation.metric_file(history, [], [*job.phases, phase], settings)
        failure = None
        try:
            if not no_eval:
                report = _score(history, step, report)
        except UserError as error:  # a damaged validation image must not cost the training
            failure = error
        if runtime.writes_files:
            options = method.options.model_dump(mode="json")
            digest = network.embedding_digest() if method.state else ""
            saved = Checkpoint(
                network, history, job.method_name, options, settings, method.state, digest, report["phases"]
            )
            _save(saved, None if no_eval or failure else report, out)
    if failure:
        raise UserError(f"{out} is saved, but could not be evaluated. {failure}") from failure
    runtime.gather(None)  # no process goes on to the next step before the files are there
    return Trained(out, None if no_eval else report)


def _settings(job: Job, step: Step) -> dict[str, Any]:
    split = job.history.splits[job.history.steps[-1].split]
    schedule = step.schedule.model_dump(mode="json", exclude_none=True) if job.trains else {}
    architecture = {key: value for key, value in asdict(job.network.architecture).items() if key != "outputs"}
    return {
        "method": job.method_name,
        **job.method.options.model_dump(mode="json"),
        **architecture,
        **schedule,
        "seed": step.seed,
        "device": step.runtime.device.type,
        "precision": step.runtime.precision,
        "protocol": split.protocol,
        "classes": list(job.history.steps[-1].classes),
        "images": len(step.lesson.names),
        **job.origin,
        "versions": {"incseg": incseg.__version__} | {name: version(name) for name in ("torch", "timm", "pillow")},
    }


def _data_digest(history: History, step: Step) -> str:
    samples = [step.lesson.data.samples[name] for name in step.lesson.names]
    return hashlib.sha256(repr((samples, step.lesson.lookup.tolist(), history.outputs)).encode()).hexdigest()


def _score(history: History, step: Step, unscored: dict[str, Any]) -> dict[str, Any]:
    predictor = Predictor(step.network, step.runtime)
    sets = evaluation.validation_sets(history)
    matrices = [(on.data, evaluation.confusion(predictor, history, on)) for on in sets]
    report = evaluation.metric_file(history, matrices, unscored["phases"], unscored["settings"])
    own = [on for on in sets if on.data is step.lesson.data]
    if step.old and own and None in report["phases"][-1]["scores"][:-1]:
        report["phases"][-1]["agreement"] = evaluation.agreement(step.teacher, predictor, history, own[0])
    return report


def _save(checkpoint: Checkpoint, report: dict[str, Any] | None, out: Path) -> None:
    """The checkpoint appears last, so a run that is killed before then can be finished by the same command."""
    figures = out.with_suffix(".json")  # without a report, any that are there would be another model's
    save_checkpoint(checkpoint, out, lambda: write_text(figures, metrics_text(report)) if report else remove(figures))
    if (images := checkpoint.state.get("exemplar_images")) is not None:
        log.warning("%s contains %d training images or crops. `incseg export` leaves them out.", out, len(images))
    log.info("Saved %s.", out)
