"""Comparisons from any source, read as they are needed, with an account of every row."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from probreward.data.columns import Columns, find_layout, unused_columns
from probreward.data.config import DataConfig
from probreward.data.labels import Fields, Verdict, is_blank, number, ranking
from probreward.data.layouts import Judged, Layout
from probreward.data.messages import Renderer
from probreward.data.prompts import rivals
from probreward.data.records import Candidate, Comparison, Turns
from probreward.data.sources import Source, read_rows, rereadable
from probreward.data.tables import Cells

IDENTICAL = "identical answers"
EMPTY = "an empty answer or unfinished reasoning"


class Contest(NamedTuple):
    """The answers to one prompt in one row, and the verdicts on them.

    Attributes:
        num_correct: How many of the first answers are right, where the rest are wrong.
    """

    place: str
    candidates: Sequence[Candidate]
    verdicts: Sequence[Verdict]
    subset: str | None = None
    id: str | None = None
    num_correct: int | None = None

    def comparisons(self) -> Iterator[Comparison]:
        for share, weight, margin, first, second in self.verdicts:
            if share < 0.5:
                share, first, second = 1 - share, second, first
            winner, loser = self.candidates[first], self.candidates[second]
            yield Comparison(winner, loser, self.place, share, weight, margin)


@dataclass
class Account:
    """What a reading has met so far.

    Attributes:
        layouts: How many rows had each.
        left_out: How many rows or pairs were, by reason.
        unused_columns: Those that no layout reads.
    """

    layouts: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    unused_columns: set[str] = field(default_factory=set)

    def nothing_found(self) -> ValueError:
        reasons = describe_left_out(self.left_out)
        if self.unused_columns:
            reasons.append(
                f"Not used: {', '.join(sorted(self.unused_columns))}. If one is the label, name it "
                "in `columns`, as in winner=verdict or rating=stars."
            )
        rows = f"its {self.layouts.total():,} rows" if self.layouts else "it: it has no rows"
        return ValueError(" ".join([f"The data has no comparisons in {rows}.", *reasons]))


def describe_left_out(left_out: dict[str, int]) -> list[str]:
    return [f"Left out {count:,} with {reason}." for reason, count in left_out.items()]


class Preferences:
    """A source of comparisons. Each loop over it reads the source again, and renews `account`."""

    def __init__(
        self, source: Source, renderer: Renderer, config: DataConfig | None = None
    ) -> None:
        self.source, self.renderer = rereadable(source), renderer
        self.config = config or DataConfig()
        self.columns, self.account = Columns(self.config.column_names), Account()

    def __iter__(self) -> Iterator[Comparison]:
        """Yield the comparisons that can teach something."""
        for contest in self.contests():
            for comparison in contest.comparisons():
                if comparison.winner.completion == comparison.loser.completion:
                    self.account.left_out[IDENTICAL] += 1
                elif not (comparison.winner.answer_text and comparison.loser.answer_text):
                    self.account.left_out[EMPTY] += 1
                else:
                    yield comparison

    def contests(self) -> Iterator[Contest]:
        """Yield each labelled row. Rated answers come last, gathered by prompt."""
        account = self.account = Account()
        rated: dict[Turns, list[_Rated]] = defaultdict(list)
        last_shape = None
        for place, row in read_rows(self.source, self.config, self.columns.is_header):
            try:
                fields = self.columns.fields(row)
                layout = find_layout(fields)
                judged, weight = judge(fields, layout), number(fields.get("weight"), "weight", 0)
                is_labelled = weight != 0 and (judged.verdicts or judged.rating is not None)
                if is_labelled and judged.prompt is None:
                    _refuse_blank_cell(row, fields)
                candidates = read_answers(judged, self.renderer) if is_labelled else []
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from error
            account.layouts[layout.name] += 1
            if (shape := (layout, fields.keys())) != last_shape:
                account.unused_columns |= unused_columns(fields, layout)
                last_shape = shape
            names = _label(fields.get("subset")), _label(fields.get("id"))
            contest = Contest(place, candidates, judged.verdicts, *names, judged.num_correct)
            if not is_labelled:
                account.left_out["weight 0" if weight == 0 else judged.flaw or "no label"] += 1
            elif judged.rating is not None:
                entry = _Rated(contest, judged.rating, weight or 1.0, "rank" not in layout.columns)
                rated[candidates[0].prompt].append(entry)
            elif weight is None:
                yield contest
            else:
                weighed = [each._replace(weight=each.weight * weight) for each in judged.verdicts]
                yield contest._replace(verdicts=weighed)
        for group in rated.values():
            if len(group) > 1:
                yield _among(group)
            else:
                account.left_out["a rated answer that has no rival"] += 1


def _refuse_blank_cell(row: object, fields: Fields) -> None:
    if isinstance(row, Cells) and "prompt" in fields:
        raise ValueError("the prompt is blank. Unmerge any cells, and fill it in.")


class _Rated(NamedTuple):
    contest: Contest
    rating: float
    weight: float
    has_margin: bool


def _among(group: Sequence[_Rated]) -> Contest:
    """One contest of a prompt's rated answers. A pair has the mean of their weights."""
    contests, ratings, weights, has_margins = zip(*group, strict=True)
    try:
        verdicts = ranking(ratings, margins=all(has_margins))
    except ValueError as error:
        raise ValueError(f"{contests[0].place}: {error}") from error
    verdicts = [
        v._replace(weight=v.weight * (weights[v.first] + weights[v.second]) / 2) for v in verdicts
    ]
    return contests[0]._replace(candidates=[c.candidates[0] for c in contests], verdicts=verdicts)


def judge(fields: Fields, layout: Layout) -> Judged:
    try:
        return layout.read_fn(fields)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(
            f"this looks like the layout {layout.name!r}, but a value has another shape "
            f"({type(error).__name__}: {error}). Compare it with the rows that are read."
        ) from error


def read_answers(judged: Judged, renderer: Renderer) -> list[Candidate]:
    return rivals(as_text(judged.prompt), [*map(as_text, judged.answers)], renderer)


def as_text(value: Any) -> Any:
    """An answer that reads 42 may have been saved as a number."""
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, (int, float, np.number)) and value == value else value


def _label(value: Any) -> str | None:
    return None if value is None or is_blank(value) else str(value).strip()
