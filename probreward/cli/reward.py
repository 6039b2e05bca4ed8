"""`probreward reward`."""

import gzip
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

from scipy.special import expit
from tqdm.auto import tqdm

from probreward.data.layouts import located, normalise_columns, read_candidate, read_pair
from probreward.data.records import Candidate
from probreward.data.sources import read_rows
from probreward.reward.config import Scoring
from probreward.reward.model import RewardModel
from probreward.reward.scorer import Scorer
from probreward.storage import replacing

ROWS_AT_A_TIME = 1024


def run(model: str, data: str, output: str | None, split: str | None, **options: Any) -> None:
    scoring = Scoring(**{each.name: options.pop(each.name) for each in fields(Scoring)})
    rows = read_rows(data, split)
    with _opened(output) as file, tqdm(desc="Scoring", unit="row", disable=None) as bar:
        scorer = RewardModel.from_pretrained(model, **options).scorer
        while chunk := list(islice(rows, ROWS_AT_A_TIME)):
            for row in _with_rewards(scorer, chunk, scoring):
                line = json.dumps(row, ensure_ascii=False, default=str) + "\n"
                file.write(line.encode(errors="backslashreplace"))  # a lone surrogate, as JSON
            bar.update(len(chunk))


@contextmanager
def _opened(output: str | None) -> Iterator[IO[bytes]]:
    """Open the output. A file is replaced only once every row is written."""
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(output).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    is_stream = path.exists() and not path.is_file()
    with path.open("wb") if is_stream else replacing(path.resolve()) as file:
        packing = gzip.GzipFile(path.name, "wb", fileobj=file) if path.suffix == ".gz" else None
        with packing or nullcontext(file) as opened:
            yield cast(IO[bytes], opened)


def _with_rewards(
    scorer: Scorer, rows: Sequence[tuple[str, Any]], scoring: Scoring
) -> Iterator[dict[str, Any]]:
    groups = [_candidates(scorer, place, row) for place, row in rows]
    places = [place for (place, _), group in zip(rows, groups, strict=True) for _ in group]
    candidates = [candidate for group in groups for candidate in group]
    columns = scorer.apply(partial(scorer.head.predict, scoring=scoring), candidates, places)
    results = iter(columns.tolist())
    for (_, row), group in zip(rows, groups, strict=True):
        if len(group) == 1:
            yield {**row, **_fields("", *next(results))}
        else:
            chosen, rejected = islice(results, 2)
            yield {
                **row,
                **_fields("chosen_", *chosen),
                **_fields("rejected_", *rejected),
                "win_probability": float(expit(chosen[0] - rejected[0])),
            }


def _fields(prefix: str, reward: float, std: float, in_support: float) -> dict[str, float]:
    return {f"{prefix}reward": reward, f"{prefix}std": std, f"{prefix}in_support": in_support > 0}


def _candidates(scorer: Scorer, place: str, row: object) -> Sequence[Candidate]:
    with located(place):
        columns = normalise_columns(row)
        if columns.get("chosen") is not None and columns.get("completion") is None:
            return read_pair(columns, scorer.renderer)
        return [read_candidate(columns, scorer.renderer)]
