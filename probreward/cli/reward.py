"""`probreward reward`."""

import gzip
import json
import math
import os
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

from probreward.data.columns import Columns, find_layout, has_rivals, listed
from probreward.data.config import DataConfig
from probreward.data.messages import is_list
from probreward.data.preferences import as_text, judge, read_answers
from probreward.data.prompts import read_prompt
from probreward.data.records import Candidate
from probreward.data.sources import read_rows
from probreward.reward.config import Scoring
from probreward.reward.model import RewardModel
from probreward.reward.scorer import Scorer
from probreward.storage import replacing
from probreward.team import Team, launched_team

ROWS_AT_A_TIME = 1024
LONE_ANSWERS = ("completion", "response", "answer", "output")


def run(model: str, data: list[str], output: str | None, **options: Any) -> None:
    scoring = Scoring(**{each.name: options.pop(each.name) for each in fields(Scoring)})
    config = DataConfig(**{each.name: options.pop(each.name) for each in fields(DataConfig)})
    columns, team = Columns(config.column_names), launched_team()
    rows = read_rows(data, config, columns.is_header)
    with (
        _opened(output if team.is_main else os.devnull) as file,
        tqdm(desc="Scoring", unit="row", disable=None if team.is_main else True) as bar,
    ):
        scorer = RewardModel.from_pretrained(model, **options).scorer
        while chunk := list(islice(rows, ROWS_AT_A_TIME * team.size)):
            for row in _with_rewards(scorer, columns, chunk, scoring, team):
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
    scorer: Scorer, columns: Columns, rows: Sequence[tuple[str, Any]], scoring: Scoring, team: Team
) -> Iterator[dict[str, Any]]:
    read = [_candidates(scorer, columns, place, row) for place, row in rows]
    places = [place for (place, _), (_, group) in zip(rows, read, strict=True) for _ in group]
    candidates = [candidate for _, group in read for candidate in group]
    predict_fn = partial(scorer.head.predict, scoring=scoring)
    results = iter(scorer.apply(predict_fn, candidates, places, team).tolist())
    for (_, row), (prefixes, group) in zip(rows, read, strict=True):
        rewards, stds, inside = map(list, zip(*islice(results, len(group)), strict=True))
        lists = {"reward": rewards, "std": stds, "in_support": [each > 0 for each in inside]}
        added = {
            p + name: values[i] for i, p in enumerate(prefixes) for name, values in lists.items()
        }
        if len(group) == 2:
            added["win_probability"] = float(expit(rewards[0] - rewards[1]))
        # Parquet may hold NaN for a missing value, and JSON has none.
        kept = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in row.items()}
        yield {**kept, **({} if prefixes else lists), **added}


def _candidates(
    scorer: Scorer, columns: Columns, place: str, row: object
) -> tuple[Sequence[str], Sequence[Candidate]]:
    """What a row's new fields begin with, and its answers. With no beginnings, they are lists."""
    try:
        named = columns.fields(row)
        if named.get("completion") is not None or not has_rivals(named):
            return [""], [_lone_candidate(scorer, named)]
        layout = find_layout(named)
        unlabelled = {key: value for key, value in named.items() if key not in layout.optional}
        if not (group := read_answers(judge(unlabelled, layout), scorer.renderer)):
            raise ValueError("its list of answers is empty. Remove the row.")
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
    is_pair = layout.columns[0].startswith("chosen") and len(group) == 2
    return ["chosen_", "rejected_"] if is_pair else [], group


def _lone_candidate(scorer: Scorer, named: dict[str, Any]) -> Candidate:
    names = [name for name in LONE_ANSWERS if named.get(name) is not None]
    if len(names) > 1 and names[0] != "completion":
        raise ValueError(
            f"any of {listed(names)} could be the answer. "
            f"Say which, as in columns completion={names[-1]}."
        )
    if names and ((prompt := read_prompt(named)) is not None or named.get("prompt") == ""):
        return scorer.renderer.candidate(as_text(prompt), as_text(named[names[0]]))
    if is_list(messages := named.get("messages")):
        return scorer.renderer.candidate(named.get("prompt"), messages)
    raise ValueError(
        f"there is nothing to score; the row has {listed([*named])}. "
        "Give `prompt` and `completion`, or a list of `messages`, or `chosen` and `rejected`."
    )
