"""A recipe file, read and checked as far as that is possible without its data."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from incseg import scenario
from incseg.errors import UserError, suggestion
from incseg.files import read_yaml
from incseg.methods import METHODS
from incseg.models.catalogue import DEFAULT_MODEL
from incseg.report.comparison import FIGURES
from incseg.settings import LENGTHS, Options, setting_key

Item = TypeVar("Item")

JOINT = "joint"
NOTE = "note"
SET_ELSEWHERE = {
    "seed": "the recipe's 'seeds'",
    "model": "the top of the recipe",
    "weights": "the top of the recipe",
    "device": "--device",
    "precision": "--precision",
}


def _keyed(value: Any) -> Any:
    """Keys are spelled as in a --config file. A key with nothing after it holds an empty mapping."""
    if not isinstance(value, dict):
        return value or {}
    _refuse_repeats([setting_key(key) for key in value])
    return {setting_key(key): item for key, item in value.items()}


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _counted(value: Any) -> Any:
    """`0, 1, 2` is a list also without its brackets."""
    items = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
    if isinstance(items, list):
        _refuse_repeats(items)
    return items


def _named_rows(value: Any) -> Any:
    names = _counted(value)
    return dict.fromkeys(names, "") if isinstance(names, list) and all(isinstance(n, str) for n in names) else value


def _refuse_repeats(items: list[Any]) -> None:
    for item, count in Counter(map(str, items)).items():
        if count > 1:
            raise ValueError(f"'{item}' is given twice")


Settings = Annotated[dict[str, str | list[str]], BeforeValidator(_keyed)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Several = Annotated[list[Item], BeforeValidator(_counted), Field(min_length=1)]


class Recipe(Options):
    data: Path | None = None
    labels: Path | None = None
    ignore: Names = Field([])
    background: str | None = None
    scenarios: Several[str]
    protocol: str = "sequential"
    order: Names = Field([])
    order_seed: int | None = None
    model: str = DEFAULT_MODEL
    weights: str | None = None
    seeds: Several[Annotated[int, Field(ge=0, lt=2**32)]] = Field([0])
    base: Settings = Field({})  # also the joint bound's
    steps: Settings = Field({})  # of every later step, for each method that has a use for them
    methods: Annotated[dict[str, Settings], BeforeValidator(_named_rows), Field(min_length=1)]  # by the row's name
    figures: Annotated[list[str], BeforeValidator(_counted)] = Field([])
    per_step: bool = False
    published: dict[str, dict[str, Annotated[dict[str, str], BeforeValidator(_keyed)]]] = Field({})  # scenario, row

    def method_of(self, row: str) -> str:
        """A row's `method`; or `ilt`, if it has that method's switches; or else the row's own name."""
        settings = self.methods[row]
        typed = str(settings.get("method") or ("ilt" if {"loss", "freeze_encoder"} & settings.keys() else row))
        name = typed.strip().lower().replace("_", "-")
        if name not in (*METHODS, JOINT):
            advice = suggestion(name, [*METHODS, JOINT])
            remark = "" if "method" in settings else " A row with a name of its own needs 'method: NAME'."
            raise UserError(f"methods: there is no method '{typed}'. {advice}{remark}")
        return name


def read_recipe(path: Path) -> Recipe:
    """Its paths are relative to the file."""
    content = read_yaml(path)
    try:
        recipe = _typed(content)
        _check(recipe)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    paths = {"data": recipe.data, "labels": recipe.labels}
    moved: dict[str, Any] = {key: path.parent / value.expanduser() for key, value in paths.items() if value}
    if recipe.weights and recipe.weights.lower() != "none":
        moved["weights"] = str(path.parent / Path(recipe.weights).expanduser())
    return recipe.model_copy(update=moved | {"model": recipe.model.lower()})


def _typed(content: dict[str, Any]) -> Recipe:
    try:
        keyed = _keyed(content)
    except ValueError as error:
        raise UserError(f"{error}.") from error
    for key, value in keyed.items():
        if key not in Recipe.model_fields:
            raise UserError(f"there is no key '{key}'. {suggestion(key, Recipe.model_fields)}")
        if value == "":
            raise UserError(f"'{key}' has no value. Give it one, or remove the line.")
    try:
        return Recipe(**keyed)
    except ValidationError as error:
        first = error.errors()[0]
        place = ": ".join(str(part) for part in first["loc"] if isinstance(part, str) and part != "str")
        if first["type"] == "missing":
            raise UserError(f"'{place}' is missing.") from error
        reason = first["msg"].removeprefix("Value error, ").replace("a valid dictionary", "pairs of 'key: value'")
        raise UserError(f"{place} cannot be {first['input']!r:.60}: {reason}.") from error


def _check(recipe: Recipe) -> None:
    for name in recipe.scenarios:
        scenario.step_sizes(name)
    for row in recipe.methods:
        recipe.method_of(row)
    for place, settings in [("base", recipe.base), ("steps", recipe.steps), *recipe.methods.items()]:
        if misplaced := next((key for key in settings if key in SET_ELSEWHERE), None):
            raise UserError(f"{place}: '{misplaced}' is set with {SET_ELSEWHERE[misplaced]}, for all rows alike.")
        if len(lengths := LENGTHS & settings.keys()) > 1:
            raise UserError(f"{place} sets {' and '.join(sorted(lengths))}. Keep one of them.")
    _refuse_unknown("figures", recipe.figures, list(FIGURES))
    _refuse_unknown("published", list(recipe.published), recipe.scenarios)
    for name, rows in recipe.published.items():
        _refuse_unknown(f"published: {name}", list(rows), list(recipe.methods))
        for row, figures in rows.items():
            _refuse_unknown(f"published: {name}: {row}", list(figures), [*FIGURES, NOTE])
            for key, value in figures.items():
                if key != NOTE and not value.removeprefix("-").replace(".", "", 1).isdecimal():
                    raise UserError(f"published: {name}: {row}: {key} must be a number such as 65.3, not '{value}'.")


def _refuse_unknown(place: str, typed: list[str], choices: list[str]) -> None:
    for name in typed:
        if name not in choices:
            raise UserError(f"{place}: there is no '{name}'. {suggestion(name, choices)}")
