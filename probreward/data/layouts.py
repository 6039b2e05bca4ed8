"""Rows to comparisons: TRL's preference layouts, and HH transcripts."""

import logging
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, TypeVar

from probreward.data.messages import (
    Renderer,
    is_transcript,
    merge_prompts,
    opens_conversation,
    transcript_messages,
)
from probreward.data.reasoning import OPEN
from probreward.data.records import Candidate, Comparison, Turns
from probreward.data.sources import Source, read_rows

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

PAIR_COLUMNS = ("prompt", "chosen", "rejected")
OTHER_PROMPT_COLUMNS = (
    *("question", "instruction", "input", "query", "problem", "task"),
    *("context", "history", "messages", "conversation", "conversations"),
)


@dataclass(frozen=True)
class Preferences:
    """The usable comparisons of a source, and an account of the rest.

    Attributes:
        comparisons: In the source's order.
        left_out: How many rows were left out, by reason.
    """

    comparisons: list[Comparison]
    left_out: dict[str, int]


def read_preferences(source: Source, renderer: Renderer, split: str | None = None) -> Preferences:
    comparisons, left_out, columns = [], Counter[str](), set[str]()
    for place, row in read_rows(source, split):
        with located(place):
            fields = normalise_columns(row)
            winner, loser = read_pair(fields, renderer)
        columns.update(fields)
        if winner == loser:
            left_out["identical answers"] += 1
        else:
            comparisons.append(Comparison(winner, loser, place))
    if unused := sorted(columns.difference(PAIR_COLUMNS)):
        logger.warning("Columns not used: %s.", ", ".join(unused))
    if bare := [each.place for each in comparisons if not each.winner.prompt]:
        logger.warning("Pairs without a prompt: %d, the first at %s.", len(bare), bare[0])
    return Preferences(comparisons, dict(left_out))


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where an error in the input is."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


def normalise_columns(row: object) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise ValueError(
            f"found {reprlib.repr(row)} where a row belongs. "
            "Give each row as an object with named columns."
        )
    fields = {str(name).strip().lower(): value for name, value in row.items()}
    if len(fields) < len(row):
        raise ValueError("two column names differ only in case or spaces. Rename one.")
    return fields


def read_pair(fields: Mapping[str, Any], renderer: Renderer) -> tuple[Candidate, Candidate]:
    """Return the chosen and the rejected candidate, which share one prompt."""
    for name in ("chosen", "rejected"):
        if fields.get(name) is None:
            raise ValueError(
                f"`{name}` is missing; the row has {_filled(fields)}. A comparison needs "
                "`chosen` and `rejected`, and `prompt` unless both begin with it."
            )
    prompt, answers = fields.get("prompt"), [fields["chosen"], fields["rejected"]]
    if all(_is_whole_transcript(answer, prompt) for answer in answers):
        answers = [transcript_messages(answer) for answer in answers]
    elif prompt is None and all(isinstance(answer, str) for answer in answers):
        _refuse_unread_prompt(fields)
        cut = _prompt_length(*answers)
        prompt, answers = answers[0][:cut], [answer[cut:] for answer in answers]

    context = renderer.prompt(prompt)
    chosen, rejected = (renderer.completion(prompt, answer) for answer in answers)
    if opens_conversation(chosen) or opens_conversation(rejected):
        cut = _num_prompt_turns(chosen, rejected)
        context = merge_prompts(context, chosen[:cut])
        chosen, rejected = chosen[cut:], rejected[cut:]
        if opens_conversation(chosen) or opens_conversation(rejected):
            raise ValueError(
                "`chosen` and `rejected` answer different prompts. "
                "Make the conversations the same up to the assistant's answer."
            )
    return Candidate(context, chosen), Candidate(context, rejected)


def read_candidate(fields: Mapping[str, Any], renderer: Renderer) -> Candidate:
    """Return the one candidate of a row that is to be scored."""
    if fields.get("prompt") is not None and fields.get("completion") is not None:
        return renderer.candidate(fields["prompt"], fields["completion"])
    if isinstance(fields.get("messages"), str):
        raise ValueError("`messages` is a string. Write it as a list of messages.")
    if fields.get("messages") is not None:
        return renderer.candidate(fields.get("prompt"), fields["messages"])
    raise ValueError(
        f"there is nothing to score; the row has {_filled(fields)}. "
        "Give `prompt` and `completion`, or `messages`, or `chosen` and `rejected`."
    )


def _shared_start(first: Iterable[Item], second: Iterable[Item]) -> list[Item]:
    pairs = zip(first, second, strict=False)
    return [item for item, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _filled(fields: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name}`" for name in fields if fields[name] is not None) or "no values"


def _refuse_unread_prompt(fields: Mapping[str, Any]) -> None:
    """Taking such a row's prompt for implicit would quietly train without one."""
    for name in OTHER_PROMPT_COLUMNS:
        if fields.get(name):
            raise ValueError(
                f"there is no `prompt`, but there is `{name}`. If that is the prompt, "
                "rename it to `prompt`; if not, remove it."
            )


def _is_whole_transcript(answer: Any, prompt: object) -> bool:
    """An answer may begin with "Human:" too. A whole transcript also holds any stated prompt."""
    return is_transcript(answer) and (not isinstance(prompt, str) or prompt.strip() in answer)


def _num_prompt_turns(first: Turns, second: Turns) -> int:
    """Count the shared turns. Shared tool calls stay in the answers, as they do in scoring."""
    cut = len(_shared_start(first, second))
    while cut and first[cut - 1].role in ("assistant", "tool"):
        around = first[cut - 1 : cut + 1] + second[cut : cut + 1]
        if [turn.role for turn in around] == ["assistant"] * 3:  # transcripts have such runs
            break
        cut -= 1
    return cut


def _prompt_length(first: str, second: str) -> int:
    """Find where two texts part, never inside a word or reasoning, leaving both an answer."""
    cut = len(_shared_start(first.rstrip()[:-1], second.rstrip()[:-1]))
    while cut and _in_word(first[cut - 1]) and (_in_word(first[cut]) or _in_word(second[cut])):
        cut -= 1
    return first.rindex(OPEN, 0, cut) if OPEN in first[:cut] else cut


def _in_word(character: str) -> bool:
    # Wide scripts, such as Chinese, put no spaces between words: any place is a boundary.
    spaced = unicodedata.east_asian_width(character) != "W"
    return spaced and (unicodedata.category(character)[0] in "LMN" or character in "'\u2019")
