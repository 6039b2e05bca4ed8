"""The layouts that preference data comes in: one function each, and the table of them all."""

import json
import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from probreward.data.labels import (
    Fields,
    Verdict,
    check_size,
    first_number,
    is_blank,
    named_winner,
    number,
    ranking,
    signed,
    votes,
    winner_index,
)
from probreward.data.messages import is_conversation, is_list
from probreward.data.prompts import PROMPT_COLUMNS, alternating, read_prompt


class Judged(NamedTuple):
    """A row's texts as they stand, and what it says of them.

    Attributes:
        prompt: `None` if the answers begin with it.
        answers: Strings or messages.
        verdicts: Empty if the row has no label.
        rating: Of a lone answer, whose rivals are in other rows. Minus its rank, if it has one.
        num_correct: How many of the first answers are right, where the rest are wrong.
        flaw: Why the label cannot be used.
    """

    prompt: Any
    answers: Sequence[Any]
    verdicts: Sequence[Verdict]
    rating: float | None = None
    num_correct: int | None = None
    flaw: str | None = None


class Layout(NamedTuple):
    """A row that has all `columns` is read by `read_fn`, which may use the `optional` ones too."""

    name: str
    columns: tuple[str, ...]
    read_fn: Callable[[Fields], Judged]
    optional: tuple[str, ...] = ()


CHOSEN_SCORES = ("score_chosen", "chosen_score", "chosen_rating", "rating_chosen")
REJECTED_SCORES = ("score_rejected", "rejected_score", "rejected_rating", "rating_rejected")
VOTES = ("votes_chosen", "votes_rejected", "votes_tie")
SOFT_LABELS = ("probability", "soft_label", "p_chosen")
PAIR_LABELS = frozenset({*CHOSEN_SCORES, *REJECTED_SCORES, *VOTES, *SOFT_LABELS, "margin", "tie"})
SIDE_LABELS = (
    *("winner", "winner_number", "a_wins", "b_wins", "margin"),
    *("votes_a", "votes_b", "votes_tie", "score_a", "score_b", "rating_a", "rating_b"),
)
RATINGS = ("rating", "score", "helpfulness")
LIST_LABELS = ("scores", "ratings", "rewards", "ranks")
ITEM_LABELS = {"overall_score": "scores", **{name[:-1]: name for name in LIST_LABELS}}
CONTRADICTORY = "labels that contradict each other"
ITEM_TEXTS = ("response", "answer", "completion", "text")


def chosen_and_rejected(fields: Fields, names: Sequence[str] = ("chosen", "rejected")) -> Judged:
    prompt, answers = read_prompt(fields), [fields[names[0]], fields[names[1]]]
    if is_list(answers[0]) and len(answers[0]) and isinstance(answers[0][0], str):
        return _best_of_many(prompt, *answers)
    if (
        isinstance(answers[0], str)
        and answers[0] in ("A", "B")
        and any(a in fields and b in fields for a, b in _SIDES)
    ):
        raise ValueError(
            "`chosen` names a side, and holds no answer. Map it: columns winner=chosen."
        )
    if PAIR_LABELS.isdisjoint(fields):
        return Judged(prompt, answers, [Verdict()])
    margin = first_number(fields, "margin")
    high, low = first_number(fields, *CHOSEN_SCORES), first_number(fields, *REJECTED_SCORES)
    if margin is None and high is not None and low is not None:
        margin = high - low
    if margin is not None and margin < 0:
        return Judged(prompt, answers, [], flaw=CONTRADICTORY)
    share = first_number(fields, *SOFT_LABELS, low=0, high=1)
    if first_number(fields, "tie", low=0, high=1) or (high is not None and high == low):
        share, margin = 0.5, None
    counted = votes(*(first_number(fields, name, low=0) for name in VOTES))
    verdict = counted[0] if counted else Verdict(1.0 if share is None else share)
    return Judged(prompt, answers, [verdict._replace(margin=margin)])


def _best_of_many(prompt: Any, right: Sequence[str], wrong: Any) -> Judged:
    """RewardBench 2, where `chosen` and `rejected` list several answers each."""
    answers = [*right, *(wrong if is_list(wrong) else [wrong])]
    check_size(len(answers))
    pairs = list(product(range(len(right)), range(len(right), len(answers))))
    verdicts = [Verdict(1.0, (len(answers) - 1) / len(pairs), None, *pair) for pair in pairs]
    return Judged(prompt, answers, verdicts, num_correct=len(right))


def openai_dpo(fields: Fields) -> Judged:
    answers = [fields["preferred_output"], fields["non_preferred_output"]]
    request = fields["input"]
    return Judged(
        request["messages"] if isinstance(request, Mapping) else request, answers, [Verdict()]
    )


def two_sides(fields: Fields, names: Sequence[str]) -> Judged:
    """Two answers and any kind of label: a spreadsheet, or Arena's conversations."""
    answers, label = [fields[name] for name in names], partial(first_number, fields)
    # The most telling first.
    said = votes(label("votes_a", low=0), label("votes_b", low=0), label("votes_tie", low=0))
    for name, a_wins, b_wins in (("a_wins", 1, 0), ("b_wins", 0, 1), ("winner_number", 1, 2)):
        if (code := label(name, low=min(a_wins, b_wins), high=max(a_wins, b_wins))) is not None:
            said.append(Verdict(abs(code - b_wins)))
    said += named_winner(fields.get("winner"), answers, [name[-1] for name in names])
    said += ranking([label("score_a", "rating_a"), label("score_b", "rating_b")])
    if any(each.share > 0.5 for each in said) and any(each.share < 0.5 for each in said):
        return Judged(read_prompt(fields), answers, [], flaw=CONTRADICTORY)
    margin = label("margin", low=0) if not said or said[-1].margin is None else said[-1].margin
    return Judged(read_prompt(fields), answers, [each._replace(margin=margin) for each in said[:1]])


def arena_55k(fields: Fields) -> Judged:
    asked, *sides = (_turn_list(fields[name]) for name in ("prompt", "response_a", "response_b"))
    if any(len(side) != len(asked) for side in sides):
        raise ValueError(
            "`prompt` and the responses list different numbers of turns. Make them equal."
        )
    wins = (first_number(fields, f"winner_{name}", low=0) for name in ("model_a", "model_b", "tie"))
    return Judged(
        None, [alternating(zip(asked, side, strict=True)) for side in sides], votes(*wins)
    )


def helpsteer2_preference(fields: Fields) -> Judged:
    answers = [fields["response_1"], fields["response_2"]]
    return Judged(read_prompt(fields), answers, signed(first_number(fields, "preference_strength")))


def helpsteer3(fields: Fields) -> Judged:
    verdicts = signed(first_number(fields, "overall_preference"))
    if verdicts and is_list(raters := fields.get("individual_preference")):
        scores = [number(rater["score"], "score") or 0 for rater in raters]
        counted = votes(sum(s < 0 for s in scores), sum(s > 0 for s in scores), scores.count(0))
        if counted and (counted[0].share - 0.5) * (verdicts[0].share - 0.5) > 0:
            verdicts = [verdicts[0]._replace(share=counted[0].share, weight=counted[0].weight)]
    return Judged(read_prompt(fields), [fields["response1"], fields["response2"]], verdicts)


def shp(fields: Fields) -> Judged:
    a_wins, ratio = (
        first_number(fields, "labels", low=0, high=1),
        first_number(fields, "score_ratio"),
    )
    margin = math.log(ratio) if ratio and ratio >= 1 else None
    verdicts = [] if a_wins is None else [Verdict(a_wins, margin=margin)]
    return Judged(fields["history"], [fields["human_ref_a"], fields["human_ref_b"]], verdicts)


def pku_safe_rlhf(fields: Fields) -> Judged:
    answers = [fields["response_0"], fields["response_1"]]
    return Judged(read_prompt(fields), answers, winner_index(fields, "better_response_id"))


def summaries(fields: Fields) -> Judged:
    source = (fields["info"].get(name) for name in ("title", "post", "article"))
    if len(texts := [summary["text"] for summary in fields["summaries"]]) != 2:
        raise ValueError(f"`summaries` has {len(texts)} items. Give two.")
    return Judged("\n\n".join(filter(None, source)), texts, winner_index(fields, "choice"))


def best_first(fields: Fields, name: str) -> Judged:
    if not is_list(answers := fields[name]) or is_conversation(answers):
        return unpaired(fields)
    if any(fields.get(key) is not None for key in LIST_LABELS):
        return scored_list(fields, name)
    return Judged(read_prompt(fields), answers, ranking(range(0, -len(answers), -1), margins=False))


def scored_list(fields: Fields, name: str) -> Judged:
    """Answers with a score or a rank each: in a list beside them, or in the answer's own object."""
    if not is_list(answers := fields[name]):
        raise ValueError(f"`{name}` is {reprlib.repr(answers)}. Give a list of answers.")
    lists = {key: fields[key] for key in LIST_LABELS if fields.get(key) is not None}
    if all(isinstance(each, Mapping) for each in answers) and not is_conversation(answers):
        for key, plural in ITEM_LABELS.items():
            if any(key in each for each in answers):
                lists.setdefault(plural, [each.get(key) for each in answers])
        answers = [next((each[key] for key in ITEM_TEXTS if key in each), None) for each in answers]
    if not lists:
        flaw = f"no `scores` or `ranks` (for a list that is best first, set columns ranked={name})"
        return Judged(read_prompt(fields), answers, [], flaw=flaw)
    key, values = next(iter(lists.items()))
    if not is_list(values) or len(values) != len(answers):
        raise ValueError(f"`{key}` must list one number for each of the {len(answers)} `{name}`.")
    sign, scores = -1 if key == "ranks" else 1, (number(value, key) for value in values)
    verdicts = ranking([score and sign * score for score in scores], margins=key != "ranks")
    return Judged(read_prompt(fields), answers, verdicts)


def rated(fields: Fields, name: str, label: str) -> Judged:
    if (prompt := read_prompt(fields)) is None:
        raise ValueError(
            "rated answers are paired by their prompt, and this row has none. "
            "Fill it in, or name its column, as in columns prompt=question."
        )
    sign = -1 if label == "rank" else 1
    rating = number(fields[label], label)
    return Judged(prompt, [fields[name]], [], rating and sign * rating)


def unpaired(fields: Fields) -> Judged:
    raise ValueError(
        "this row has one answer and no rival, so it holds no comparison: a good or bad `label` "
        "does not say which of two answers is better. Give `chosen` and `rejected`, or a `rating` "
        "for each of several answers to one prompt."
    )


def _turn_list(cell: Any) -> list[str]:
    try:
        turns = json.loads(cell, strict=False) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        turns = None
    if not is_list(turns):
        raise ValueError(f"{reprlib.repr(cell)} is not a JSON list of turns. Write it as one.")
    return ["" if is_blank(turn) else turn for turn in turns]


_SIDES = [
    ("a", "b"),
    *(
        (f"{stem}{first}", f"{stem}{second}")
        for stem in ("response", "answer", "completion", "output", "option", "text", "conversation")
        for first, second in (("_a", "_b"), ("_1", "_2"), ("1", "2"), ("_0", "_1"))
    ),
]
_PAIRS = [
    ("chosen", "rejected"),
    ("chosen_messages", "rejected_messages"),
    ("chosen_response", "rejected_response"),
]
_ARENA_WINS = ("winner_model_a", "winner_model_b")

# The first that fits is taken, so the particular come before the general.
LAYOUTS = [
    *(
        Layout(
            "chosen and rejected", names, partial(chosen_and_rejected, names=names), (*PAIR_LABELS,)
        )
        for names in _PAIRS
    ),
    Layout("OpenAI DPO", ("input", "preferred_output", "non_preferred_output"), openai_dpo),
    Layout(
        "Arena 55k",
        ("prompt", "response_a", "response_b", *_ARENA_WINS),
        arena_55k,
        ("winner_tie",),
    ),
    Layout(
        "HelpSteer2 preference",
        ("response_1", "response_2", "preference_strength"),
        helpsteer2_preference,
    ),
    Layout(
        "HelpSteer3",
        ("response1", "response2", "overall_preference"),
        helpsteer3,
        ("individual_preference",),
    ),
    Layout("SHP", ("history", "human_ref_a", "human_ref_b", "labels"), shp, ("score_ratio",)),
    Layout("PKU-SafeRLHF", ("response_0", "response_1", "better_response_id"), pku_safe_rlhf),
    Layout("summary comparisons", ("info", "summaries", "choice"), summaries),
    *(Layout("A and B", names, partial(two_sides, names=names), SIDE_LABELS) for names in _SIDES),
    *(
        Layout("scored list", (name,), partial(scored_list, name=name), LIST_LABELS)
        for name in ("responses", "completions", "answers")
    ),
    *(
        Layout("rated answers", (name, rating), partial(rated, name=name, label=rating))
        for rating, name in product(
            (*RATINGS, "rank"), ("response", "completion", "answer", "output")
        )
    ),
    *(
        Layout("ranked list", (name,), partial(best_first, name=name), LIST_LABELS)
        for name in ("ranked", "output")
    ),
    *(Layout("unpaired", (name,), unpaired) for name in ("completion", "response")),
    Layout("unpaired", ("messages", "label"), unpaired),
]
COMMON_COLUMNS = (*PROMPT_COLUMNS, "weight", "subset", "id")
