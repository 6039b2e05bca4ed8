"""Every kind of label, as weighted verdicts on two answers."""

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from probreward.data.messages import is_list
from probreward.data.numbers import readings
from probreward.data.tables import column_key

Fields = Mapping[str, Any]

MAX_ANSWERS = 256  # in one ranking, since their pairs grow with its square
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
SIDE = re.compile(r"(?:(?:model|response|answer|completion|output|option|assistant)_?)?(\w)")
SIDES = {"a": 1.0, "first": 1.0, "left": 1.0, "b": 0.0, "second": 0.0, "right": 0.0}
TIES = {"tie", "tied", "draw", "equal", "same", "both", "neither", "=", "a=b"}
TIES |= {"tie_(bothbad)", "both_bad", "bothbad", "both_good"}


class Verdict(NamedTuple):
    """What was said of answers `first` and `second`.

    Attributes:
        share: Of the preference that goes to the first: 1 for a win, 0.5 for a tie.
        weight: How many judgements that stands for.
        margin: By how much the better one leads, in the data's own units.
    """

    share: float = 1.0
    weight: float = 1.0
    margin: float | None = None
    first: int = 0
    second: int = 1


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (not is_list(value) and str(value) in ("nan", "<NA>", "NaT"))


def number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float | None:
    """Read a label that may have been typed into a cell. A blank one is `None`."""
    if value is None or is_blank(value):
        return None
    try:
        parsed = float(value)
    except (TypeError, ValueError, OverflowError):
        found = readings(text := value.strip().lower() if isinstance(value, str) else "")
        parsed = found.pop() if len(found) == 1 else TRUTHS.get(text, math.nan)
    if not (math.isfinite(parsed) and low <= parsed <= high):
        limits = f" from {low:g} up" if math.isfinite(low) else ""
        limits = f" from {low:g} to {high:g}" if math.isfinite(high) else limits
        raise ValueError(
            f"`{name}` is {reprlib.repr(value)}. Write a number{limits}, or leave it blank."
        )
    return parsed


def first_number(
    fields: Fields, *names: str, low: float = -math.inf, high: float = math.inf
) -> float | None:
    """The first of these columns that is filled in."""
    for name in names:
        if name in fields and (value := number(fields[name], name, low, high)) is not None:
            return value
    return None


def winner_index(fields: Fields, name: str) -> list[Verdict]:
    """From a column that holds 0 for the first answer and 1 for the second."""
    index = number(fields[name], name, 0, 1)
    return [] if index is None else [Verdict(1 - index)]


def named_winner(winner: Any, answers: Sequence[Any], marks: Sequence[str]) -> list[Verdict]:
    """From a side's name, a word for a tie, or the winner's text. `marks` end the two headings."""
    if is_blank(winner):
        return []
    word = column_key(winner).removesuffix(".0")
    mark = side[1] if (side := SIDE.fullmatch(word)) else word
    if mark in marks:
        return [Verdict(float(mark == marks[0]))]
    if mark in SIDES or word in TIES:
        return [Verdict(SIDES.get(mark, 0.5))]
    if mark.lstrip("_").isdigit() or mark in TRUTHS:
        raise ValueError(
            f"`winner` is {winner!r}, a code that could mean either answer. Write A, B or tie, or "
            "say what 1 means: columns a_wins=winner, b_wins=winner or winner_number=winner "
            "(1 for A and 2 for B)."
        )
    if winner in answers:
        return [Verdict(float(winner == answers[0]))]
    raise ValueError(f"`winner` is {reprlib.repr(winner)}. Write A, B or tie, or leave it blank.")


def signed(preference: float | None) -> list[Verdict]:
    """From a strength that is negative where the first answer wins."""
    return [] if preference is None else ranking([-preference, 0.0])


def votes(first: float | None, second: float | None, ties: float | None) -> list[Verdict]:
    first, second, ties = first or 0.0, second or 0.0, ties or 0.0
    total = first + second + ties
    return [Verdict((first + ties / 2) / total, total)] if total else []


def ranking(scores: Sequence[float | None], margins: bool = True) -> list[Verdict]:
    """Compare every two scored answers. k answers weigh as k - 1 pairs, however many they make."""
    scored = [(index, score) for index, score in enumerate(scores) if score is not None]
    check_size(len(scored))
    return [
        Verdict(
            0.5 if a == b else float(a > b),
            2 / len(scored),
            abs(a - b) if margins and a != b else None,
            i,
            j,
        )
        for (i, a), (j, b) in combinations(scored, 2)
    ]


def check_size(num_answers: int) -> None:
    if num_answers > MAX_ANSWERS:
        raise ValueError(
            f"one prompt has {num_answers:,} answers to compare, past the limit of {MAX_ANSWERS}. "
            "Give fewer, or give pairs."
        )
