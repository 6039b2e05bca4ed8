"""What the benchmarks share: the data's folds, timing and tables."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from probreward.data.sources import read_rows

Row = dict[str, Any]
Result = TypeVar("Result")

DATA_SETS = ["hh_helpful", "qa_feedback", "convincing_arguments"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def load_rows(folder: Path, name: str) -> list[Row]:
    """Rows with `prompt`, `chosen`, `rejected` and a `fold` from 0 to 4."""
    return [row for _, row in read_rows(folder / f"{name}.jsonl.gz")]


def split_fold(
    rows: Sequence[Row], fold: int, labels: Sequence[str] = ()
) -> tuple[list[Row], list[Row]]:
    """The training rows and the test rows, with their texts and these `labels` only."""
    parts: tuple[list[Row], list[Row]] = [], []
    for row in rows:
        parts[row["fold"] == fold].append(
            {k: row[k] for k in ("prompt", "chosen", "rejected", *labels)}
        )
    return parts


def both_sides(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """Prompts and completions: those of the winners, then those of the losers."""
    completions = [row[side] for side in ("chosen", "rejected") for row in rows]
    return [row["prompt"] for row in rows] * 2, completions


def gaps(values: Any) -> Any:
    """Winner less loser, of values in the order of `both_sides`."""
    return values[: len(values) // 2] - values[len(values) // 2 :]


def timed(work_fn: Callable[..., Result], *args: Any, **kwargs: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return work_fn(*args, **kwargs), time.perf_counter() - start


def measured(*arguments: object) -> tuple[float, float]:
    """Run Python with these arguments. Return its seconds, and its peak memory in GB."""
    # A child starts with its parent's peak, so a small process stands between the two.
    program = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, *map(str, arguments)]
    peak, seconds = timed(subprocess.check_output, command)
    return seconds, int(peak) * 1024 / 1e9


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
