"""A user's table as rankings. A pair is a ranking of two."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from probreward.data.files import read_file
from probreward.data.numbers import readings
from probreward.data.tables import column_key
from probreward.elicitation import columns as headings
from probreward.elicitation.cells import Cell, read_numbers
from probreward.elicitation.columns import Sides, matching

MAX_ROWS = 100_000
BARE_NAME = "value"  # of the one variable under the headings `winner` and `loser`
FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
UNDECIDED = {"", "tie", "draw", "equal", "same", "both", "neither", "none", "skip", "skipped", "na"}
Ranking = dict[int, float]  # each candidate's rank, where lower is better


class Rankings(NamedTuple):
    """What a table holds, whatever its layout.

    Attributes:
        features: For each possible variable, every candidate's cell.
        questions: One ranking for each.
        unpaired: Columns of numbers that name a side and have no twin.
    """

    features: dict[str, list[Cell]]
    questions: list[Ranking]
    unpaired: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[Cell]]

    @classmethod
    def read(cls, path: Path, sheet: str | None) -> "Table":
        rows = list(islice(read_file(path, headings.is_header, sheet), MAX_ROWS + 1))
        if not rows:
            raise ValueError(f"{path} has no rows. {headings.LAYOUTS}")
        if len(rows) > MAX_ROWS:
            raise ValueError(f"{path} is past the limit of {MAX_ROWS:,} rows. Use a part of it.")
        if odd := next((place for place, row in rows if not isinstance(row, dict)), None):
            raise ValueError(f"{odd}: this is not an object with named fields. {headings.LAYOUTS}")
        names = dict.fromkeys(name for _, row in rows for name in row)
        return cls(
            path,
            {n: [Cell(place, n, _text(row.get(n))) for place, row in rows] for n in names},
        )


def read_rankings(table: Table, variables: Sequence[str], a_wins: str | None) -> Rankings:
    """Recognise the layout. A column that one of `variables` names has no other role."""
    free = [name for name in table.columns if column_key(name) not in map(column_key, variables)]
    keys, ranks = headings.question_columns(free), matching(headings.RANK, free)
    outcomes, sides = ranks or headings.outcome_columns(free), headings.find_sides(free)
    outcome = table.columns[outcomes[0]] if outcomes else []
    questions = defaultdict(list)
    for row, cells in enumerate(zip(*(table.columns[key] for key in keys), strict=True)):
        questions[tuple(_code(cell.text) for cell in cells)].append(row)
    # Variables named x1 and x2 look like two sides. Rows that share questions tell otherwise.
    marks_rows = ranks or (not a_wins and all(_code(c.text) in {*FLAGS, ""} for c in outcome))
    is_long = (
        keys and outcome and (not sides or (marks_rows and 1.5 * len(questions) < len(outcome)))
    )

    if sides and not is_long and sides.labels in headings.DECIDED_SIDES:
        return _paired(table, sides, [True] * len(table.columns[free[0]]))
    if len(outcomes) > 1:
        raise ValueError(
            f"{table.path}: both {outcomes[0]!r} and {outcomes[1]!r} could hold the outcome. "
            "Rename or remove one."
        )
    if is_long:
        features = {k: v for k, v in table.columns.items() if k not in (*keys, *outcomes)}
        ranked = _ranked(table, keys, list(questions.values()), outcome, bool(ranks))
        return Rankings(features, ranked)
    if sides and (first_wins := _first_wins(table, sides, outcome, a_wins)):
        return _paired(table, sides, first_wins)
    lack = "no column says which case won" if sides else "the columns are not comparisons"
    found = ", ".join(map(repr, islice(table.columns, 30)))
    raise ValueError(f"{table.path}: {lack}. Found {found}. {headings.LAYOUTS}")


def _ranked(
    table: Table, keys: list[str], questions: list[list[int]], outcome: list[Cell], are_ranks: bool
) -> list[Ranking]:
    """Read a row for each candidate. `questions` holds the rows that agree in all of `keys`."""
    labels = table.columns[keys[0]]
    if blank := next((cell for cell in labels if not cell.text), None):
        raise ValueError(f"{blank}. Fill it in on every row, and do not merge cells.")
    if lone := next((rows for rows in questions if len(rows) == 1), None):
        raise ValueError(
            f"{labels[lone[0]]}, and no other row has the same {' and '.join(keys)}. "
            "Add its rivals, or remove it."
        )
    if are_ranks:
        if blank := next((cell for cell in outcome if not cell.text), None):
            raise ValueError(f"{blank}. Give candidates that were not ranked a shared last rank.")
        ranks = read_numbers(outcome, None)
    else:
        ranks = [float(not _flag(cell)) for cell in outcome]
    rankings = [{row: ranks[row] for row in rows} for rows in questions]
    decided = [(min(each), sorted(each.values())) for each in rankings if len({*each.values()}) > 1]
    crowded = [row for row, (best, second, *_) in decided if best == second]
    if 2 * len(crowded) > len(decided):
        raise ValueError(
            f"{labels[crowded[0]]}, which like most questions has several winners, as when two "
            "people's questions share numbers. Number each anew, or add a `respondent` column."
        )
    return rankings


def _paired(table: Table, sides: Sides, first_wins: Sequence[bool | None]) -> Rankings:
    """Read a row for each pair. Its candidates are numbered 2 * row and 2 * row + 1."""
    twins = {name: both for name, both in sides.twins.items() if not _is_outcome(name)}
    features = {
        name or BARE_NAME: [*chain(*zip(table.columns[first], table.columns[second], strict=True))]
        for name, (first, second) in twins.items()
        if name or len(twins) == 1  # beside winner_x, a bare `winner` is a label
    }
    questions = [
        {2 * row: float(won is False), 2 * row + 1: float(won is True)}
        for row, won in enumerate(first_wins)
    ]
    paired = {*chain(*twins.values())}
    unpaired = [
        column
        for name, column in (*sides.first.items(), *sides.second.items())
        if column not in paired
        and re.search(r"[\W_]", column.replace(name, "", 1))  # "area" is not side a of "are"
        and not (_is_outcome(name) or matching(headings.BOOKKEEPING, [name]))
        and readings(table.columns[column][0].text)
    ]
    return Rankings(features, questions, unpaired)


def _is_outcome(name: str) -> bool:
    return bool(matching(headings.OUTCOME, [name]) or matching(headings.RANK, [name]))


def _first_wins(
    table: Table, sides: Sides, outcome: list[Cell], a_wins: str | None
) -> list[bool | None]:
    """Whether the first side won in each row, or None where neither did."""
    if outcome:
        meanings = _meanings(outcome, sides.labels, a_wins)
        return [meanings.get(_code(cell.text)) for cell in outcome]
    names = (headings.win_column(side, list(table.columns)) for side in sides.labels)
    first, second = (table.columns[name] if name else [] for name in names)
    if first and second:
        flags = zip(map(_flag, first), map(_flag, second), strict=True)
        return [None if a == b else a for a, b in flags]
    return [
        None if _code(cell.text) in UNDECIDED else _flag(cell) == bool(first)
        for cell in first or second
    ]


def _meanings(outcome: list[Cell], labels: tuple[str, str], a_wins: str | None) -> dict[str, bool]:
    """Map each code in the outcome column to whether the first side won."""
    cells = {
        _code(cell.text): cell for cell in reversed(outcome) if _code(cell.text) not in UNDECIDED
    }
    if a_wins is not None:
        if _code(a_wins) not in cells or len(cells) > 2:
            raise ValueError(
                f"{outcome[0].place}: {outcome[0].column!r} holds {sorted(cells)[:10]}. "
                f"--a_wins needs it to hold {a_wins!r} and one other code. Write tie for a tie."
            )
        return {code: code == _code(a_wins) for code in cells}
    if cells and cells.keys() <= {*FLAGS, "-1"}:
        raise ValueError(
            f"{outcome[0].place}: {outcome[0].column!r} holds {sorted(cells)}, which does not say "
            f"which side won. Write {labels[0]} or {labels[1]}, or give the code that means "
            f"{labels[0]} won, such as --a_wins {max(cells)}."
        )
    known = {side: side == pair[0] for pair in headings.OPEN_SIDES for side in pair}
    if unknown := [cell for code, cell in cells.items() if code not in known]:
        raise ValueError(f"{unknown[-1]}. Write {labels[0]}, {labels[1]} or tie.")
    return known


def _flag(cell: Cell) -> bool:
    if (code := _code(cell.text)) and code not in FLAGS:
        raise ValueError(
            f"{cell}. Write 1 where that candidate was chosen, and 0 where it was not."
        )
    return FLAGS.get(code, False)


def _code(text: str) -> str:
    """One spelling for "Case A" and "a", and for 1.0 and 1."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0{1,2}", text):
        return whole[1]
    return re.sub(f"^{headings.SIDE_NOUN}(?=.)", "", text.lower())


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()
