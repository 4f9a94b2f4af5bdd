"""One call of `split`, `train-base` or `increment`, as arguments for Python and as a line for a shell."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from incseg.settings import Given

SETTINGS_WITH_FLAGS = ("iterations", "batch_size", "lr", "crop", "size", "exemplars", "loss")


@dataclass(eq=False)
class Command:
    verb: str
    out: Path
    flags: dict[str, Any]  # by the Python function's names for them
    meaning: Any  # all that decides the result, but for `needs`, in plain values and without paths
    settings: Given = field(default_factory=dict)  # as the recipe spells them
    needs: tuple["Command", ...] = ()

    @property
    def outputs(self) -> list[Path]:
        return [self.out] if self.verb == "split" else [self.out, self.out.with_suffix(".json")]

    def shell(self) -> str:
        """Settings that have no flag are first written to a file beside the output."""
        flags = self.flags | {key: value for key, value in self.settings.items() if key in SETTINGS_WITH_FLAGS}
        lines = []
        if rest := {key: value for key, value in self.settings.items() if key not in SETTINGS_WITH_FLAGS}:
            flags["config"] = config = self.out.with_suffix(".yaml")
            folder, file = (shlex.quote(_word(path)) for path in (config.parent, config))
            lines.append(f"mkdir -p {folder} && echo {shlex.quote(json.dumps(rest))} > {file}")  # JSON is YAML too
        words = ["incseg", self.verb, *([_word(flags.pop("data"))] if self.verb == "split" else [])]
        for name, value in (flags | {"out": self.out}).items():
            flag = "--from" if name == "start_from" else "--" + name.replace("_", "-")
            for item in value if isinstance(value, list) else [value]:
                words += [flag, _word(item)]
        return "\n".join([*lines, shlex.join(words)])


def _word(value: object) -> str:
    """A path that starts with a dash would be read as a flag."""
    return f"./{value}" if isinstance(value, Path) and str(value).startswith("-") else str(value)
