"""The commands that a recipe stands for. Chains share every command that they can."""

import hashlib
import re
import zlib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from incseg.errors import UserError
from incseg.methods import METHODS
from incseg.recipe.commands import Command
from incseg.recipe.fitting import Fitted, Fitter
from incseg.recipe.receipts import file_digest
from incseg.recipe.schema import JOINT, Recipe
from incseg.splits import Split
from incseg.workflow.splitting import split as make_split

# What a shared base is trained for, by whether its head is a cosine one. The weights are the same for any such method.
BASE_METHODS = {False: "ilt", True: "lucir"}


class Chain(NamedTuple):
    scenario: str
    row: str
    base: Command  # that trains the first weights
    steps: list[Command]  # from step 0, which only adopts those weights; none for the joint bound


class Plan:
    """Making one reads the data, and writes nothing."""

    def __init__(self, recipe: Recipe, data: Path, out: Path, device: str, precision: str) -> None:
        self.recipe, self.data, self.out = recipe, data, out
        self.hardware = {key: value for key, value in (("device", device), ("precision", precision)) if value != "auto"}
        self.weights = _weights_identity(recipe.weights)
        self.splits = {scenario: self._cut(scenario) for scenario in recipe.scenarios}
        self.data_digest = _digest(replace(self.splits[recipe.scenarios[0]].data, root=Path()))
        self._commands: dict[Path, Command] = {}
        self.chains: list[Chain] = []
        for scenario, split in self.splits.items():
            fitter, cut = Fitter(recipe, split), self._split(scenario)
            fitter.base()  # so that a fault there is not blamed on the joint row
            self.chains += [
                self._chain(scenario, cut, row, seed, fitter) for seed in recipe.seeds for row in recipe.methods
            ]

    @property
    def commands(self) -> list[Command]:
        """Each after those that it needs."""
        return list(self._commands.values())

    def _set(self, *keys: str) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(self.recipe, key)) not in (None, [])}

    def _data_flags(self) -> dict[str, Any]:
        return {"data": self.data} | self._set("labels", "ignore", "background")

    def _split_flags(self, scenario: str) -> dict[str, Any]:
        return self._data_flags() | {"scenario": scenario} | self._set("protocol", "order", "order_seed")

    def _cut(self, scenario: str) -> Split:
        with TemporaryDirectory() as scratch:
            split = make_split(**self._split_flags(scenario), out=Path(scratch) / "split.json")
        if len(split.steps) == 1:
            raise UserError(f"The scenario {scenario} leaves no class to add. For one step, use the method 'joint'.")
        return split

    def _add(self, command: Command) -> Command:
        return self._commands.setdefault(command.out, command)

    def _split(self, scenario: str) -> Command:
        split = self.splits[scenario]
        meaning = [self.data_digest, split.protocol, _digest(split.steps)]
        return self._add(Command("split", self.out / scenario / "split.json", self._split_flags(scenario), meaning))

    def _training(
        self,
        verb: str,
        out: Path,
        flags: dict[str, Any],
        fitted: Fitted,
        source: Any = None,
        needs: tuple[Command, ...] = (),
    ) -> Command:
        flags = flags | self.hardware
        deciding = {key: flags.get(key) for key in ("model", "method", "seed", "precision")}
        return self._add(Command(verb, out, flags, [deciding, fitted.meaning, source], fitted.given, needs))

    def _chain(self, scenario: str, cut: Command, row: str, seed: int, fitter: Fitter) -> Chain:
        method, split, seeded = self.recipe.method_of(row), self.splits[scenario], f"seed{seed}"
        network = self._set("model", "weights")
        if method == JOINT:
            flags = self._data_flags() | network | {"method": BASE_METHODS[False], "seed": seed}
            out = self.out / JOINT / seeded / f"{_file_name(row)}.pt"
            joint = self._training("train-base", out, flags, fitter.joint(row), [self.data_digest, self.weights])
            return Chain(scenario, row, joint, [])

        # A base depends on the first step alone, so it outlives a change to the scenario that it was trained for.
        kind, first = METHODS[method], split.steps[0]
        out = self.out / f"base-{len(first.classes)}{'-cosine' * kind.prefers_cosine}" / seeded / "m0.pt"
        flags = {"split": cut.out} | network | {"method": BASE_METHODS[kind.prefers_cosine], "seed": seed}
        source = [self.data_digest, self.weights, split.protocol, _digest(first)]
        base = self._training("train-base", out, flags, fitter.base(), source)

        folder = self.out / scenario / seeded / _file_name(row)
        flags = {"start_from": base.out, "split": cut.out, "method": method, "seed": seed}
        if kind.needs.state or kind.prefers_cosine:
            steps = [self._training("train-base", folder / "m0.pt", flags, fitter.state(row), needs=(base, cut))]
        else:
            flags["method"] = BASE_METHODS[False]
            steps = [self._training("train-base", folder.parent / "m0.pt", flags, Fitted({}, {}), needs=(base, cut))]
        for number in range(1, len(split.steps)):
            flags = {"start_from": steps[-1].out, "method": method, "seed": seed}
            steps.append(
                self._training("increment", folder / f"m{number}.pt", flags, fitter.steps(row), needs=(steps[-1],))
            )
        return Chain(scenario, row, base, steps)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _weights_identity(weights: str | None) -> str | None:
    if weights is None or weights.lower() == "none":
        return weights and "none"
    if not Path(weights).is_file():
        raise UserError(f"The recipe's weights: there is no file {weights}.")
    return file_digest(Path(weights))


def _file_name(row: str) -> str:
    """A name that is not plain gets a checksum, which keeps `L'` and `L''` apart on any file system."""
    plain = re.sub(r"[^a-z0-9]+", "-", row.lower()).strip("-")[:40]
    return row if row and plain == row else f"{plain or 'row'}-{zlib.crc32(row.encode()):08x}"
