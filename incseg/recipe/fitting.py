"""Which of a recipe's settings go to which command. Whatever a command would refuse is refused here, beforehand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from incseg.errors import UserError
from incseg.history import History
from incseg.methods import METHODS, check_fit
from incseg.methods.schedules import Defaults, base_defaults
from incseg.models.catalogue import Architecture, find_model
from incseg.models.network import Network
from incseg.recipe.schema import JOINT, Recipe
from incseg.settings import DeepLabOptions, Given, Options, SizeOptions, layered, refuse_unused, resolve
from incseg.splits import Split
from incseg.workflow.teaching import ALL_OPTIONS


class Fitted(NamedTuple):
    given: Given
    meaning: dict[str, Any]  # typed and with the defaults, so that `1e-3` is `0.001` and a new default is a change


class Fitter:
    def __init__(self, recipe: Recipe, split: Split) -> None:
        self.recipe = recipe
        history = History((split,)).with_step(0)
        self.lesson = history.lesson
        pretrained = find_model(recipe.model, history.task).pretrained
        with torch.device("meta"):  # stand-ins that cost nothing, by whether their head is a cosine one
            self.networks = {
                cosine: Network(
                    Architecture(recipe.model, history.task, len(history.outputs), pretrained=pretrained, cosine=cosine)
                )
                for cosine in (False, True)
            }
        rows = [row for row in recipe.methods if recipe.method_of(row) != JOINT]
        with _at("steps"):
            refuse_unused(
                recipe.steps, [kind for row in rows for kind in self._kinds(row)], ALL_OPTIONS, "using these methods"
            )

    def base(self) -> Fitted:
        return self._base("base", self.recipe.base)

    def joint(self, row: str) -> Fitted:
        return self._base(f"methods: {row}", layered(self.recipe.base, self._own(row)))

    def steps(self, row: str) -> Fitted:
        name, kinds = self.recipe.method_of(row), self._kinds(row)
        shared = {key: value for key, value in self.recipe.steps.items() if any(key in k.model_fields for k in kinds)}
        with _at(f"methods: {row}"):
            check_fit(name, self.networks[METHODS[name].prefers_cosine], state=None)
            doing = f"training {self.recipe.model} with {name}"
            return _fitted(layered(shared, self._own(row)), kinds, self._defaults(name), doing)

    def state(self, row: str) -> Fitted:
        """For building a method's state on a base: its options, without the schedule."""
        name = self.recipe.method_of(row)
        kinds: list[type[Options]] = [SizeOptions, METHODS[name].options_kind]
        given = {
            key: value for key, value in self.steps(row).given.items() if any(key in k.model_fields for k in kinds)
        }
        return _fitted(given, kinds, self._defaults(name), "building a method's state")

    def _own(self, row: str) -> Given:
        return {key: value for key, value in self.recipe.methods[row].items() if key != "method"}

    def _defaults(self, name: str) -> Defaults:
        kind = METHODS[name]
        return kind(kind.options_kind(), {}).defaults(self.networks[kind.prefers_cosine], self.lesson)

    def _kinds(self, row: str) -> list[type[Options]]:
        name = self.recipe.method_of(row)
        return [SizeOptions, METHODS[name].options_kind, self._defaults(name).kind]

    def _base(self, place: str, given: Given) -> Fitted:
        defaults = base_defaults(self.networks[False], self.lesson)
        shape = DeepLabOptions if self.recipe.model.startswith("deeplab") else SizeOptions
        with _at(place):
            return _fitted(given, [shape, defaults.kind], defaults, f"training a base of {self.recipe.model}")


def _fitted(given: Given, kinds: Sequence[type[Options]], defaults: Defaults, doing: str) -> Fitted:
    refuse_unused(given, kinds, ALL_OPTIONS, doing)
    meaning: dict[str, Any] = {"given": sorted(given)}
    for kind in kinds:
        meaning |= resolve(kind, defaults.values if kind is defaults.kind else {}, given).model_dump(mode="json")
    return Fitted(given, meaning)


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"In the recipe, under '{place}': {error}") from error
