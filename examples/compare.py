"""One row of a table, ours beside the published: compare.py TITLE METRICS.json KEY=PUBLISHED..."""

import json
import sys
from pathlib import Path

LABELS = {
    "miou_old": "old",
    "miou_new": "new",
    "miou": "mIoU",
    "mpa": "mPA",
    "mca": "mCA",
    "average_incremental_accuracy": "average accuracy",
    "forgetting": "forgetting",
}


def main(title: str, path: str, *published: str) -> None:
    metrics = json.loads(Path(path).read_text(encoding="utf-8"))
    cells = []
    for key, _, theirs in (pair.partition("=") for pair in published):
        ours = "–" if metrics[key] is None else f"{metrics[key]:.1f}"
        cells.append(f"{LABELS[key]} {ours:>4} ({theirs or 'none published'})")
    print(f"{title:<24}", "   ".join(cells))


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
