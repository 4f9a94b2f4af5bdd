"""SIGKILL at random moments. INCSEG_TEST_KILLS=50 goes through every method and task several times."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
from support import assert_same_tensors

import incseg
from incseg import UserError
from incseg.methods import METHODS
from incseg.metric_file import load_metrics
from incseg.training import journal

KILLS = int(os.environ.get("INCSEG_TEST_KILLS", "4"))
PAIRINGS = [(name, task) for name, method in METHODS.items() for task in method.needs.tasks]
random.Random(0).shuffle(PAIRINGS)
WRITES = (None, ".m1.pt.progress.partial", None, ".m1.pt.partial", None, ".m1.json.partial", None)

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["incseg.workflow.training", "torch._dynamo", "pytest"])


def step(start, out, largest_file=None, dies_renaming=None):
    journal.SECONDS_BETWEEN_SAVES = 0.05
    sync = os.fsync
    os.fsync = lambda descriptor: (time.sleep(0.02), sync(descriptor))  # a disk slow enough to be caught writing
    rename = Path.replace
    Path.replace = lambda old, new: (
        signal.raise_signal(signal.SIGKILL) if new.name == dies_renaming else rename(old, new)
    )
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        incseg.increment(start, out=out, iterations=12, device="cpu")
    except UserError as error:
        raise SystemExit(3 if "Cannot write" in str(error) else str(error)) from error


def started(*arguments):
    process = processes.Process(target=step, args=arguments)
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


def assert_finishes_as_if_unbroken(start, folder, unbroken):
    if not (folder / "m1.pt").exists():
        assert exit_code(started(start, folder / "m1.pt")) == 0
    assert_same_tensors(unbroken, folder / "m1.pt")
    assert load_metrics(folder / "m1.json")["confusion"] == load_metrics(unbroken.with_suffix(".json"))["confusion"]
    assert sorted(path.name for path in folder.iterdir()) == ["m1.json", "m1.pt"]


@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_step_continues_to_the_same_bits(shared_base, tmp_path, number):
    (method, task), write = PAIRINGS[number % len(PAIRINGS)], WRITES[number % len(WRITES)]
    start, folder, dice = shared_base(task, method), tmp_path / "killed", random.Random(number)
    earlier, process, began = start.read_bytes(), started(start, tmp_path / "unbroken.pt"), time.monotonic()
    assert exit_code(process) == 0
    seconds = time.monotonic() - began

    for _ in range(10):  # a run may end before its moment comes
        shutil.rmtree(folder, ignore_errors=True)
        process = started(start, folder / "m1.pt")
        process.join(dice.uniform(0, seconds / 2 if write else seconds))
        while write and process.is_alive() and not (folder / write).exists():
            time.sleep(0.001)
        process.kill()
        if exit_code(process) == -signal.SIGKILL:
            break
    assert process.exitcode == -signal.SIGKILL
    assert_finishes_as_if_unbroken(start, folder, tmp_path / "unbroken.pt")
    assert start.read_bytes() == earlier


@pytest.mark.parametrize("name", ["m1.json", "m1.pt"])
def test_a_step_killed_between_its_last_renames_is_finished_by_the_same_command(shared_base, tmp_path, name):
    start, folder = shared_base(), tmp_path / "killed"
    assert exit_code(started(start, tmp_path / "unbroken.pt")) == 0
    assert exit_code(started(start, folder / "m1.pt", None, name)) == -signal.SIGKILL
    assert_finishes_as_if_unbroken(start, folder, tmp_path / "unbroken.pt")


def test_a_step_whose_writes_fail_leaves_nothing_and_can_be_run_again(shared_base, tmp_path):
    start, folder = shared_base(), tmp_path / "full"
    assert exit_code(started(start, tmp_path / "unbroken.pt")) == 0
    assert exit_code(started(start, folder / "m1.pt", 100_000)) == 3
    assert not list(folder.iterdir())
    assert_finishes_as_if_unbroken(start, folder, tmp_path / "unbroken.pt")
