"""Every command and method on generated data, small and then tenfold. Usage: python -m benchmarks.scale [TASK]

The model is `tiny` and trains for ten iterations, so what shows is the cost of everything around the network.
"""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import incseg
from benchmarks.contests import peak_gigabytes
from incseg.methods import METHODS
from incseg.report.tables import print_table

SMALL = {"images": 300, "side": 48, "classes": 15}
SIZES = {
    "Small": SMALL,
    "10× images": SMALL | {"images": 3000},
    "10× pixels": SMALL | {"side": 152},
    "10× classes": SMALL | {"classes": 150},
    "20,000 images of 150": SMALL | {"images": 20_000, "classes": 150},
}


def write_data(task: str, images: int, side: int, classes: int) -> None:
    """Noisy patches of one colour a class. A third as many images again are for validation."""
    rng = np.random.default_rng(0)
    colours = rng.integers(0, 200, (classes + 1, 3), np.uint8)
    for part, count in (("train", images), ("val", images // 3)):
        for number in range(count):
            own = 1 + number % classes
            corners = [[0, own], [own, rng.integers(classes + 1) if task == "segmentation" else own]]
            mask = np.array(corners, np.uint8).repeat(side // 2, 0).repeat(side // 2, 1)
            files = {f"images/{number}.png": colours[mask] + rng.integers(0, 50, (side, side, 3), np.uint8)}
            if task == "segmentation":
                files[f"masks/{number}.png"] = mask
            for name, pixels in files.items():
                path = Path("data", part, name if task == "segmentation" else name.replace("images", f"class {own}"))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(path, compress_level=1)


def commands(task: str, classes: int) -> Iterator[tuple[str, Callable[[], object]]]:
    quick = {"iterations": 10, "no_eval": True}

    def add_step(method: str) -> None:
        base = "cosine.pt" if METHODS[method].prefers_cosine else "m0.pt"
        incseg.train_base(start_from=base, method=method, out=f"{method}/m0.pt", no_eval=True)
        incseg.increment(f"{method}/m0.pt", **quick)

    train_base = partial(incseg.train_base, split="split.json", model="tiny", **quick)
    yield "split", partial(incseg.split, "data", scenario=f"{classes * 2 // 3}-{classes // 3}", protocol="overlapped")
    yield "train-base", partial(train_base, method="ilt")
    train_base(method="lucir", out="cosine.pt")
    yield from ((name, partial(add_step, name)) for name, method in METHODS.items() if task in method.needs.tasks)
    yield "evaluate", partial(incseg.evaluate, "ilt/m1.pt")
    yield "predict", partial(incseg.predict, "ilt/m1.pt", "data/val" + "/images" * (task == "segmentation"))
    yield "visualize", partial(incseg.visualize, ["ilt/m0.pt", "ilt/m1.pt"])


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def from_shell(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return median(seconds(run) for _ in range(5))


@contextmanager
def in_scratch_folder(task: str, size: dict[str, int]) -> Iterator[None]:
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["INCSEG_CACHE"] = str(Path("cache").resolve())
        write_data(task, **size)
        yield


def measure(task: str, size: dict[str, int]) -> dict[str, float]:
    """One column. A first pass on a few images pays for the imports."""
    logging.getLogger("incseg").setLevel(logging.ERROR)
    with in_scratch_folder(task, SMALL | {"images": 30}):
        for _, work in commands(task, SMALL["classes"]):
            work()
    with in_scratch_folder(task, size):
        column = {name: seconds(work) for name, work in commands(task, size["classes"])}
        column["evaluate, from the shell"] = from_shell("-m", "incseg", "evaluate", "ilt/m1.pt")
    return column | {"Peak GB of all these": peak_gigabytes()}


def main(task: str = "segmentation") -> None:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        columns = list(fresh_process.map(partial(measure, task), SIZES.values()))
    print_table(["Seconds", *SIZES], [[name, *(f"{column[name]:.2f}" for column in columns)] for name in columns[0]])
    print(
        f"--help: {from_shell('-m', 'incseg', '--help'):.3f} s; import typer: {from_shell('-c', 'import typer'):.3f} s"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
