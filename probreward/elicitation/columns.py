"""What a table's headings mean."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from probreward.data.numbers import readings
from probreward.data.tables import column_key

_NUMBERED = "(_?(id|no|nr|num|number|index))?"
QUESTION = re.compile(
    f"(question|query|pair|comparison|trial|task|round|set|choice_set|group){_NUMBERED}|ranking_id"
)
VAGUE_QUESTION = re.compile("q|id|q_?id")
RESPONDENT = re.compile(
    f"(respondent|expert|annotator|judge|rater|participant|subject|user|session){_NUMBERED}"
)
RANK = re.compile("rank|ranking")
OUTCOME = re.compile("(is_)?(winner|wins?|won|choice|chosen?|preferred|preference|selected|best)")
VAGUE_OUTCOME = re.compile("answer|response|label|result|outcome")
BOOKKEEPING = re.compile(
    rf"(candidate|option|alternative|alt|item|case|row|side|name){_NUMBERED}"
    r"|(.*_)?id|index|unnamed:_\d+"
)

# In order of precedence: a_x1, a_x2, b_x1 and b_x2 are the sides a and b of x1 and x2.
DECIDED_SIDES = (("winner", "loser"), ("chosen", "rejected"), ("win", "lose"), ("better", "worse"))
OPEN_SIDES = (("a", "b"), ("left", "right"), ("first", "second"), ("1", "2"))
SIDE_NOUN = r"(?:(?:case|option|candidate|item|alternative)[\s_-]*)?"
_FORMS = r"{}(?:[\s_.:-]+|$)(.*)", r"(.*?)[\s_.:-]*[(\[]?{}[)\]]?"  # the side first, or last
MAX_HEADING = 200

LAYOUTS = (
    "Give a row for each pair, with winner_x and loser_x, or with a_x, b_x and winner. "
    "Or give a row for each candidate, with question, rank (or chosen) and the variables."
)


class Sides(NamedTuple):
    """The columns of a table with one pair in each row.

    Attributes:
        labels: What the headings call the two sides.
        first: The first side's column for each name.
        second: The second side's.
    """

    labels: tuple[str, str]
    first: dict[str, str]
    second: dict[str, str]

    @property
    def twins(self) -> dict[str, tuple[str, str]]:
        """Both columns of each name that has two."""
        second = {column_key(name): column for name, column in self.second.items()}
        shared = (name for name in self.first if column_key(name) in second)
        return {name: (self.first[name], second[column_key(name)]) for name in shared}


def matching(pattern: re.Pattern[str], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if pattern.fullmatch(column_key(column))]


def outcome_columns(columns: Sequence[str]) -> list[str]:
    return matching(OUTCOME, columns) or matching(VAGUE_OUTCOME, columns)


def question_columns(columns: Sequence[str]) -> list[str]:
    """Those that together tell one question from another."""
    questions = matching(QUESTION, columns) or matching(VAGUE_QUESTION, columns)
    return questions and [*questions, *matching(RESPONDENT, columns)]


def find_sides(columns: Sequence[str]) -> Sides | None:
    """The reading that pairs the most columns."""
    readings = [
        Sides(labels, *(_names(form, side, columns) for side in labels))
        for labels in (*DECIDED_SIDES, *OPEN_SIDES)
        for form in _FORMS
    ]
    best = max(readings, key=lambda sides: len(sides.twins))
    return best if best.twins else None


def win_column(side: str, columns: Sequence[str]) -> str | None:
    """One such as a_wins or chose_b, which says itself what its 1 means."""
    names = {k: v for form in _FORMS for k, v in _names(form, side, columns).items()}
    return next((names[name] for name in matching(OUTCOME, names)), None)


def is_header(keys: Sequence[str]) -> bool:
    if any(map(readings, keys)):  # a row of 1 and 2 has two sides too
        return False
    has_outcome = matching(RANK, keys) or outcome_columns(keys)
    return bool(question_columns(keys) and has_outcome) or find_sides(keys) is not None


def _names(form: str, side: str, columns: Sequence[str]) -> dict[str, str]:
    pattern = re.compile(form.format(SIDE_NOUN + side), re.IGNORECASE)
    found = (pattern.fullmatch(column) for column in columns if len(column) <= MAX_HEADING)
    return {match[1]: match[0] for match in found if match}
