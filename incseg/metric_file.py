"""Reading and writing metric files."""

import json
from pathlib import Path
from typing import Any

from incseg.errors import UserError
from incseg.files import check_format, read_json

FORMAT = 1


def metrics_text(metrics: dict[str, Any]) -> str:
    lines = (
        f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False, allow_nan=False)}"
        for key, value in metrics.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def load_metrics(path: Path) -> dict[str, Any]:
    metrics = read_json(path)
    check_format(metrics, "metrics", FORMAT, path)
    return metrics


def refuse_replacing_other_file(path: Path) -> None:
    """Figures can always be measured again, so a metric file may be replaced. Anything else may not."""
    try:
        if path.exists():
            load_metrics(path)
    except UserError as error:
        raise UserError(f"The figures would replace {path}, which is no metric file. Choose another --out.") from error
