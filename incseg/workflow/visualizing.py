"""`visualize`: pictures of what was learned and forgotten, and one page that holds them all."""

import logging
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from incseg import evaluation
from incseg.checkpoint import Checkpoint, load_checkpoint
from incseg.errors import UserError, listing
from incseg.evaluation import ValidationSet
from incseg.files import PathLike, atomic_write, path_list
from incseg.report import page, plots
from incseg.report.notebook import Notebook
from incseg.report.page import Section, Worsened
from incseg.report.palette import Palette
from incseg.report.runs import Run, Snapshot, group_into_runs, is_unscored, short_names
from incseg.report.survey import Example, Findings, Survey, choose_examples
from incseg.runtime import choose_runtime
from incseg.workflow.sources import DataFlags, find_moved

log = logging.getLogger(__name__)

PAGE = "index.html"
FILE_NAMES = re.compile(r"index\.html|(scores|predictions|(confusion|features|exemplars)(-\d+)?)\.png")
WORST_IMAGES = 6


def visualize(
    checkpoints: PathLike | Sequence[PathLike],
    *,
    data: PathLike | None = None,
    out: PathLike = "report",
    device: str = "auto",
    precision: str = "auto",
) -> Path:
    """Draw steps of one run, the last steps of several, or both. Returns the HTML page, which lies beside the PNGs."""
    paths = list({path.resolve(): path for path in path_list(checkpoints)}.values())
    if not paths:
        raise UserError("Give at least one checkpoint.")
    earlier_report = _files_to_replace(Path(out))
    runtime = choose_runtime(device, precision)
    loader = _Loader(DataFlags(data))
    snapshots = [
        Snapshot.of(loader.load(path), path, name) for path, name in zip(paths, short_names(paths), strict=True)
    ]
    if data is not None and not loader.moved:
        raise UserError(f"{data} is not the data of these checkpoints. To score on other data, use incseg evaluate.")
    if other := next((one for one in snapshots if one.task != snapshots[0].task), None):
        raise UserError(f"{paths[0]} does {snapshots[0].task} and {other.path} {other.task}. Draw them separately.")
    runs = group_into_runs(snapshots)

    with closing(Notebook()) as notebook:
        survey = Survey(runtime, Palette(snapshots), notebook, _examples(loader, runs))
        findings = {snapshot: _look_at(snapshot, runs, loader, survey) for snapshot in snapshots}
        sections = [_section(run, findings[run.last], survey) for run in runs]
        pictures = _overview(runs, survey)
    notes = _notes(sections)
    for note in notes:
        log.warning("%s", note)
    files = {f"{kind}.png": content for kind, content in pictures.items()}
    for number, section in enumerate(sections, 1):
        suffix = f"-{number}" * (len(sections) > 1)
        files |= {f"{kind}{suffix}.png": content for kind, content in section.pictures.items()}
    files[PAGE] = page.render(sections, pictures, survey.palette, notes).encode()
    for name, content in files.items():
        with atomic_write(Path(out) / name) as stream:
            stream.write(content)
    for path in earlier_report:
        if path.name not in files:
            path.unlink()
    return Path(out) / PAGE


def _files_to_replace(folder: Path) -> list[Path]:
    """An earlier report can be drawn again, so it may be replaced. Anything else may not."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    found = [path for path in folder.glob("*") if FILE_NAMES.fullmatch(path.name)]
    for path in found:
        if not path.is_file() or plots.SIGNATURE.encode() not in path.read_bytes()[:1024]:
            raise UserError(f"The report would replace {path}, which is not from a report. Choose another --out.")
    return found


class _Loader:
    """Loads checkpoints, with their data at its present place."""

    def __init__(self, flags: DataFlags) -> None:
        self.flags = flags
        self.moved: dict[Path, Path] = {}

    def load(self, path: Path) -> Checkpoint:
        saved = load_checkpoint(path)
        splits = saved.history.splits
        # Recognising a folder reads all of it, so that is not repeated for every step.
        if not any(split.data.root in self.moved for split in splits) and (
            found := find_moved(saved.history, self.flags)
        ):
            history, index = found
            self.moved[splits[index].data.root] = history.splits[index].data.root
        for index, split in enumerate(splits):
            split = split.moved_to(self.moved.get(split.data.root, split.data.root))
            saved.history = saved.history.with_split(index, split)
        return saved


def _sets(saved: Checkpoint) -> list[ValidationSet]:
    return [on for on in evaluation.validation_sets(saved.history) if on.names]


def _examples(loader: _Loader, runs: Sequence[Run]) -> list[Example]:
    """From the data of the run that has learned most."""
    saved = loader.load(max(runs, key=lambda run: (not run.is_bound, run.class_counts[-1])).last.path)
    return choose_examples(_sets(saved), saved.history.outputs[saved.network.segments :])


def _look_at(snapshot: Snapshot, runs: Sequence[Run], loader: _Loader, survey: Survey) -> Findings:
    """The steps in the middle of a run have their scores already, so they only label the examples."""
    saved = loader.load(snapshot.path)
    ends_run = any(snapshot is run.last for run in runs)
    whole = ends_run or any(snapshot is run.snapshots[0] for run in runs) or is_unscored(snapshot.phases[-1])
    return survey.look_at(saved, snapshot, _sets(saved) if whole else [], ends_run)


def _section(run: Run, findings: Findings, survey: Survey) -> Section:
    section = Section(run, findings.confusion, [])
    first, notebook = run.snapshots[0], survey.notebook
    for decline in notebook.worst(first, run.last, WORST_IMAGES):
        example = survey.example(decline.image)
        labels = [notebook.labels(snapshot, decline.image) for snapshot in (first, run.last)]
        truth = example.truth(survey.palette)
        section.worst.append(Worsened(example.name, decline, example.picture(), [truth, *labels]))
    if findings.confusion:
        section.pictures["confusion"] = plots.confusion(run, findings.confusion)
    if findings.feature_map:
        section.pictures["features"] = plots.features(run, findings.feature_map, survey.palette)
    if findings.exemplars:
        section.pictures["exemplars"] = plots.exemplars(run, findings.exemplars)
    return section


def _overview(runs: Sequence[Run], survey: Survey) -> dict[str, bytes]:
    pictures = {}
    if not all(is_unscored(phase) for run in runs for phase in run.phases):
        pictures["scores"] = plots.scores(runs)
    if survey.examples:
        shown = list(dict.fromkeys(snapshot for run in runs for snapshot in run.snapshots))
        remarks = {run.last: run.description for run in runs}
        titles = [f"{one.name}\n{remarks.get(one, f'step {one.step}')}" for one in shown]
        labels = [
            [example.truth(survey.palette), *(survey.notebook.labels(one, example.digest) for one in shown)]
            for example in survey.examples
        ]
        images = [example.picture() for example in survey.examples]
        pictures["predictions"] = plots.predictions(images, ["Truth", *titles], labels, survey.palette)
    return pictures


def _notes(sections: Sequence[Section]) -> list[str]:
    notes = []
    if without_data := [section.run.last.name for section in sections if section.confusion is None]:
        notes.append(
            f"No validation images were found for {listing(without_data)}, so only the scores recorded in training "
            "are shown. If the data has moved, pass --data."
        )
    if unscored := [s.run.last.name for s in sections if any(map(is_unscored, s.run.phases))]:
        notes.append(
            f"Some steps of {listing(unscored)} have no scores. A step trained with --no-eval is scored here if its "
            "own checkpoint is given too."
        )
    return notes
