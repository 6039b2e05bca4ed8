"""Winners and losers, from an answers file or from a user's table."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from probreward.data.numbers import Mark
from probreward.data.tables import column_key
from probreward.elicitation.answers import Answer, is_answers_file, read_answers
from probreward.elicitation.cells import Cell, read_numbers
from probreward.elicitation.columns import BOOKKEEPING, matching
from probreward.elicitation.judging import Consistency, unbiased_probability
from probreward.elicitation.layouts import BARE_NAME, Ranking, Rankings, Table, read_rankings
from probreward.elicitation.survey import MAX_VARIABLES, Survey, Variable, printable
from probreward.metrics import Floats, Groups

MAX_PAIRS = 100_000
MAX_GROUP_SHARE = 0.1
# Looser than a number, so that a column of "12 kg" is refused and not passed over as text.
_QUANTITY = re.compile(r"\W{0,3}\d[\d\s.,']*(?:[eE][+-]?\d+)?\D*")
_FRACTION = re.compile(r"-?\d+[.,]0*[1-9]\d*")


@dataclass(frozen=True)
class Choices:
    """Comparisons that are ready to fit.

    Attributes:
        survey: The variables. Its question is empty for a table that came without a survey.
        winners: Shape (n, dim).
        losers: Shape (n, dim).
        groups: Shape (n,). Pairs that share one, as those of a question do, are held out together.
        num_questions: Those that gave a pair.
        notes: What was left out.
        model: The language model that chose, if one did.
        consistency: Of that model, if it was asked in both orders.
    """

    survey: Survey
    winners: Floats
    losers: Floats
    groups: Groups
    num_questions: int
    notes: list[str] = field(default_factory=list)
    model: str | None = None
    consistency: Consistency | None = None


def read_choices(
    path: Path,
    survey: Survey | None = None,
    *,
    decimal: Mark | None = None,
    a_wins: str | None = None,
    sheet: str | None = None,
    decisive: bool = False,
) -> Choices:
    """Read what `elicit ask` wrote, or a table. The options are those of `elicit fit`."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Give an answers file, or a table.")
    if is_answers_file(path):
        return _from_answers(path, survey, decisive)
    rankings = read_rankings(Table.read(path, sheet), survey.names if survey else [], a_wins)
    notes: list[str] = []
    if survey:
        features = _named_features(path, rankings, survey)
    else:
        features, notes = _likely_features(path, rankings)
        survey = Survey("", tuple(Variable(printable(name)) for name in features))
    cells = [cell for column in features.values() for cell in column]
    cases = np.reshape(read_numbers(cells, decimal), (len(features), -1)).T
    for variable, values, column in zip(survey.variables, cases.T, features.values(), strict=True):
        _check_range(variable, values, column)
    return _in_pairs(path, survey, cases, rankings.questions, notes)


def _from_answers(path: Path, survey: Survey | None, decisive: bool) -> Choices:
    header, placed = read_answers(path)
    if survey and not survey.extends(header.survey):
        raise ValueError(
            f"{path} answers another question, or has other variables or wider ranges. "
            "It holds its own survey, so leave --survey out."
        )
    survey, answers = survey or header.survey, list(placed.values())
    cases = np.reshape([(each.a, each.b) for each in answers], (-1, len(survey.variables)))
    places = [place for place in placed for _ in "ab"]
    for variable, values in zip(survey.variables, cases.T, strict=True):
        cells = [Cell(at, variable.name, str(x)) for at, x in zip(places, values, strict=True)]
        _check_range(variable, values, cells)

    generator = np.random.default_rng(header.seed)
    votes = [
        (2 * row + (not a_won), 2 * row + a_won, row)
        for row, answer in enumerate(answers)
        for a_won in _votes(answer, decisive, generator)
    ]
    choices = _gathered(path, survey, cases, votes, len(answers), [])
    return replace(choices, model=header.model, consistency=Consistency.of(answers))


def _votes(answer: Answer, decisive: bool, generator: np.random.Generator) -> list[bool]:
    """Whether a won, once for a person and twice for a model, which answered twice.

    A model's votes for a number twice its probability, rounded at random. Counting a lean of
    51% as a win would turn it into a confident belief.
    """
    if answer.picks_first is None or answer.choice == "skip" or decisive:
        return {"a": [True], "b": [False]}.get(answer.choice, [])
    wins = math.floor(2 * unbiased_probability(*answer.picks_first) + generator.random())
    return [wins > 0, wins > 1]


def _in_pairs(
    path: Path, survey: Survey, cases: Floats, questions: list[Ranking], notes: list[str]
) -> Choices:
    _check_count(path, sum(math.comb(len(ranks), 2) for ranks in questions))
    pairs = [
        (winner, loser, number)
        for number, ranks in enumerate(questions)
        for winner, loser in permutations(sorted(ranks, key=ranks.__getitem__), 2)
        if ranks[winner] < ranks[loser]
    ]
    choices = _gathered(path, survey, cases, pairs, len(questions), notes)
    return replace(choices, groups=_linked(choices))


def _linked(choices: Choices) -> Groups:
    """Group pairs that share candidates, as where a ranking was written out pair by pair.

    On a coarse grid all pairs are linked by chance, and then the questions stay the groups.
    """
    cases = np.concatenate([choices.winners, choices.losers])
    winners, losers = np.unique(cases, axis=0, return_inverse=True)[1].reshape(2, -1)
    links = coo_array((np.ones(len(winners)), (winners, losers)), shape=(len(cases),) * 2)
    groups = connected_components(links, directed=False)[1][winners].astype(np.int64)
    return groups if np.bincount(groups).max() <= MAX_GROUP_SHARE * len(groups) else choices.groups


def _gathered(
    path: Path,
    survey: Survey,
    cases: Floats,
    pairs: list[tuple[int, int, int]],
    num_questions: int,
    notes: list[str],
) -> Choices:
    """Look up pairs, each given as its winner's row, its loser's row and its question."""
    _check_count(path, len(pairs))
    if not pairs:
        raise ValueError(f"{path} holds no question that has a winner. Collect more answers.")
    winners, losers, groups = np.array(pairs).T
    for name, differs in zip(survey.names, (cases[winners] != cases[losers]).any(0), strict=True):
        if not differs:
            raise ValueError(
                f"{path}: rivals never differ in {name!r}, so the choices say nothing about it. "
                "Remove that variable."
            )
    if num_left := num_questions - (num_used := len(set(groups))):
        notes = [*notes, f"Questions left out as skipped or tied: {num_left} of {num_questions}."]
    return Choices(survey, cases[winners], cases[losers], groups, num_used, notes)


def _named_features(path: Path, rankings: Rankings, survey: Survey) -> dict[str, list[Cell]]:
    columns, features = {column_key(k): v for k, v in rankings.features.items()}, {}
    if list(columns) == [BARE_NAME] and len(survey.variables) == 1:
        return {survey.names[0]: columns[BARE_NAME]}
    for variable in survey.variables:
        cells = columns.get(column_key(variable.name)) or columns.get(column_key(variable.label))
        if cells is None:
            raise ValueError(
                f"{path} lacks the survey's variable {variable.name!r}, and has "
                f"{list(rankings.features)[:30]}. Use the same names in both."
            )
        features[variable.name] = cells
    return features


def _likely_features(path: Path, rankings: Rankings) -> tuple[dict[str, list[Cell]], list[str]]:
    """Without a survey, every column of numbers that tells rivals apart is a variable."""
    remedy = "name the variables in a YAML file, and pass it as --survey."
    if rankings.unpaired:
        raise ValueError(
            f"{path}: {rankings.unpaired[0]!r} has no twin for the other side. Add one, or {remedy}"
        )
    reasons = {
        name: _reason_to_ignore(name, cells, rankings.questions)
        for name, cells in rankings.features.items()
    }
    features = {name: cells for name, cells in rankings.features.items() if not reasons[name]}
    ignored = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items() if reason)
    notes = [f"Columns left out: {ignored}."] if ignored else []
    if not 0 < len(features) <= MAX_VARIABLES:
        count = f"{path} has {len(features)} variables, and a fit takes 1 to {MAX_VARIABLES}."
        raise ValueError(" ".join([count, *notes, f"Change the columns, or {remedy}"]))
    return features, notes


def _reason_to_ignore(name: str, cells: list[Cell], questions: list[Ranking]) -> str | None:
    rivals = [[cells[row].text for row in question] for question in questions]
    filled = [cell.text for cell in cells if cell.text]
    if not filled:
        return "empty"
    if matching(BOOKKEEPING, [name]) and not any(map(_FRACTION.fullmatch, filled)):
        return "a label"
    if all(len(set(texts)) == 1 for texts in rivals):
        return "the same for all rivals"
    if 2 * sum(bool(_QUANTITY.fullmatch(text[:60])) for text in filled) < len(filled):
        return "not numbers"
    return "a counter" if all(map(_counts_up, rivals)) else None


def _counts_up(texts: list[str]) -> bool:
    start = int(texts[0]) if texts[0].isdecimal() and len(texts[0]) < 20 else -1
    return texts == [str(start + step) for step in range(len(texts))]


def _check_range(variable: Variable, values: Floats, cells: Sequence[Cell]) -> None:
    low, high = variable.range
    if (outside := (values < low) | (values > high)).any():
        raise ValueError(
            f"{cells[int(outside.argmax())]}, outside the range [{low:g}, {high:g}]. "
            "Correct it, or widen the range in the survey."
        )
    if variable.scale == "log" and (values <= 0).any():
        raise ValueError(
            f"{cells[int(values.argmin())]}, which has no logarithm. Use a linear scale."
        )


def _check_count(path: Path, num_pairs: int) -> None:
    if num_pairs > MAX_PAIRS:
        raise ValueError(
            f"{path} makes {num_pairs:,} pairs, and the limit is {MAX_PAIRS:,}. "
            "Use fewer questions, or shorter rankings."
        )
