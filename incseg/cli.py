"""The command line: parse, call, print."""

import atexit
import gc
import logging
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import incseg
from incseg.errors import UserError, printable

OUT_OF_MEMORY = ("out of memory", "can't allocate memory")  # as torch words it for CUDA and for the CPU

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Checkpoint = Annotated[Path, Argument(metavar="CHECKPOINT", help="A model saved by train-base or increment.")]
Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
NoEval = Annotated[bool, Option("--no-eval", help="Do not score the model afterwards.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Class names, one a line in id order, or a labelmap.txt.")]
Ignore = Annotated[list[str] | None, Option(metavar="NAME_OR_ID", help="A class or value to leave out. Repeatable.")]
Background = Annotated[str | None, Option(metavar="NAME_OR_ID|none", help="Which class is the background.")]
Method = Annotated[
    str | None,
    Option(metavar="NAME", help="feature-replay, ilt, mib, plop, lwf, icarl, lucir, tpcil, ssre or mnemonics."),
]
Config = Annotated[Path | None, Option(metavar="FILE.yaml", help="Further settings; flags win over them.")]
Iterations = Annotated[int | None, Option(help="Optimiser updates. By default they follow the amount of data.")]
BatchSize = Annotated[int | None, Option(help="Samples in an update, over all processes.")]
Rate = Annotated[float | None, Option(help="Learning rate.")]
Crop = Annotated[int | None, Option(help="Side of the training crops, in pixels.")]
Size = Annotated[int | None, Option(help="Resize images to this long side. Smaller is faster, larger keeps detail.")]
Exemplars = Annotated[int | None, Option(help="Images to keep for each class, for methods that keep any.")]
Seed = Annotated[int | None, Option(help="Seed of all randomness in training; 0 by default.")]
Device = Annotated[str | None, Option(metavar="auto|cpu|cuda[:N]", help="By default CUDA if there is one.")]
Precision = Annotated[str | None, Option(metavar="auto|fp32|bf16|fp16", help="By default the fastest native one.")]


def _given(flags: dict) -> dict:
    """Flags that were left out take the Python function's defaults."""
    return {name: value for name, value in flags.items() if value is not None}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"incseg {incseg.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Teach a trained image model new classes without its old training images."""


@app.command(epilog="Example: incseg split VOC2012 --scenario 15-1 --protocol overlapped")
def split(
    data: Annotated[str, Argument(help="A data folder; with --download, voc or cifar100.")],
    scenario: Annotated[str | None, Option(metavar="15-1", help="Classes in the base, then in each step.")] = None,
    base: Annotated[list[str] | None, Option(metavar="A,B,C", help="The base's classes, by name.")] = None,
    step_size: Annotated[int | None, Option(help="With --base: classes in each later step; 1 by default.")] = None,
    protocol: Annotated[str, Option(help="sequential, disjoint or overlapped.")] = "sequential",
    order: Annotated[list[str] | None, Option(metavar="A,B,C", help="Classes to learn first, in this order.")] = None,
    order_seed: Annotated[int | None, Option(help="Shuffle the classes; the field's seed is 1993.")] = None,
    out: Path = Path("split.json"),
    download: Annotated[Path | None, Option(metavar="DIR", help="Download the benchmark into this folder.")] = None,
    labels: Labels = None,
    ignore: Ignore = None,
    background: Background = None,
    force: Force = False,
) -> None:
    """Check a data set and cut it into steps."""
    result = incseg.split(**_given(locals()))
    from incseg.report.tables import print_split

    print_split(result)


@app.command(epilog="Example: incseg train-base --data parts/")
def train_base(
    split: Annotated[Path | None, Option(metavar="FILE", help="Train this split's first step.")] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Train on all its classes; or: the split's data, moved.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="dinov2-small (default), dinov2-base, deeplabv{2,3}-resnet{18,50,101}, resnet18, resnet32 or tiny.",
        ),
    ] = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="BASE.pt", help="Keep its weights; build only the method's state.")
    ] = None,
    method: Method = None,
    weights: Annotated[
        str | None, Option(metavar="FILE|none", help="Encoder weights instead of the published ones.")
    ] = None,
    out: Path = Path("m0.pt"),
    iterations: Iterations = None,
    batch_size: BatchSize = None,
    lr: Rate = None,
    crop: Crop = None,
    size: Size = None,
    exemplars: Exemplars = None,
    seed: Seed = None,
    device: Device = None,
    precision: Precision = None,
    config: Config = None,
    labels: Labels = None,
    ignore: Ignore = None,
    background: Background = None,
    force: Force = False,
    no_eval: NoEval = False,
) -> None:
    """Train the first model."""
    _print_metrics(incseg.train_base(**_given(locals())).metrics)


@app.command(epilog="Example: incseg increment --from m0.pt --data scratches/")
def increment(
    start_from: Annotated[Path, Option("--from", metavar="CHECKPOINT", help="The model to teach.")],
    classes: Annotated[
        list[str] | None, Option(metavar="A,B", help="By default the split's next step, or all new ones.")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="A folder with new classes; or: the model's data, moved.")
    ] = None,
    method: Method = None,
    loss: Annotated[
        str | None, Option(metavar="none|out-kd|feat-kd|both", help="Use ilt, with this distillation.")
    ] = None,
    freeze_encoder: Annotated[bool, Option("--freeze-encoder", help="Use ilt, and train the decoder alone.")] = False,
    out: Annotated[Path | None, Option(help="By default m<step>.pt beside --from.")] = None,
    iterations: Iterations = None,
    batch_size: BatchSize = None,
    lr: Rate = None,
    crop: Crop = None,
    size: Size = None,
    exemplars: Exemplars = None,
    seed: Seed = None,
    device: Device = None,
    precision: Precision = None,
    config: Config = None,
    labels: Labels = None,
    ignore: Ignore = None,
    background: Background = None,
    force: Force = False,
    no_eval: NoEval = False,
) -> None:
    """Teach a model new classes."""
    _print_metrics(incseg.increment(**_given(locals())).metrics)


@app.command(epilog="Example: incseg evaluate m1.pt")
def evaluate(
    checkpoint: Checkpoint,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Another folder to score on; or: the model's data, moved.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE.json", help="By default beside the checkpoint.")] = None,
    size: Size = None,
    device: Device = None,
    precision: Precision = None,
    labels: Labels = None,
    ignore: Ignore = None,
    background: Background = None,
) -> None:
    """Score a model on its validation images."""
    _print_metrics(incseg.evaluate(**_given(locals())))


@app.command(epilog="Example: incseg visualize m0.pt m1.pt --out report")
def visualize(
    checkpoints: Annotated[list[Path], Argument(metavar="CHECKPOINT...", help="Steps of one run, or several runs.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="The models' data, if it has moved.")] = None,
    out: Annotated[Path, Option(metavar="DIR")] = Path("report"),
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Draw predictions, scores and what was forgotten: PNGs and one HTML page."""
    print(incseg.visualize(**_given(locals())))


@app.command(epilog="Example: incseg predict m1.pt photos/ --overlay")
def predict(
    checkpoint: Checkpoint,
    images: Annotated[list[Path], Argument(metavar="IMAGE_OR_FOLDER...")],
    out: Annotated[Path, Option(metavar="DIR")] = Path("predictions"),
    overlay: Annotated[bool, Option("--overlay", help="Also draw each prediction over its image.")] = False,
    size: Size = None,
    device: Device = None,
    precision: Precision = None,
    force: Annotated[bool, Option("--force", help="Replace earlier predictions. Inputs are never replaced.")] = False,
) -> None:
    """Label new images."""
    incseg.predict(**_given(locals()))


@app.command(epilog="Example: incseg export m1.pt --out model.onnx")
def export(checkpoint: Checkpoint, out: Path = Path("model.onnx"), size: Size = None, force: Force = False) -> None:
    """Write a model as ONNX, with its preprocessing and class names inside."""
    incseg.export(**_given(locals()))


@app.command(epilog="Example: incseg run recipe.yaml --data VOC2012")
def run(
    recipe: Annotated[Path, Argument(metavar="RECIPE.yaml")],
    data: Annotated[Path | None, Option(metavar="DIR", help="Instead of the recipe's.")] = None,
    out: Annotated[Path, Option(metavar="DIR")] = Path("runs"),
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plain commands and stop.")] = False,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Run every chain of a recipe and print the table that compares them."""
    incseg.run(**_given(locals()))


def _print_metrics(metrics: dict | None) -> None:
    from incseg.report.tables import print_metrics

    if metrics:
        print_metrics(metrics)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from incseg.progress import console

        console.print(printable(record.getMessage()), style="yellow" if record.levelno >= logging.WARNING else None)


def _take_over_process() -> None:
    """What a program may do to its process, but a library may not."""
    log = logging.getLogger("incseg")
    log.addHandler(_Stderr())
    if os.environ.get("RANK", "0") == "0":
        log.setLevel(logging.INFO)
    else:  # under torchrun, the first process speaks for all
        log.setLevel(logging.ERROR)
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    log.propagate = False
    # Collections keep walking the million objects of torch and of a large split, at the start and again at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def main() -> None:
    _take_over_process()
    try:
        app(prog_name="incseg")
    except UserError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not any(sign in str(error) for sign in OUT_OF_MEMORY):
            raise
        sys.exit("Error: out of memory. Try a smaller --batch-size, --crop or --size, or a smaller --model.")
