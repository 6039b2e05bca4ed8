"""Asking a language model, in both orders, and what the two orders say of it."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

from tqdm.auto import tqdm

from probreward.elicitation.answers import Answer, AnswerLog, Choice
from probreward.elicitation.survey import Case, Survey

MAX_FAILURES_IN_A_ROW = 5
# A judge that ignores the cases agrees with itself half of the time at most.
MIN_SELF_AGREEMENT = 0.6


class NoAnswer(Exception):
    """The judge failed on these prompts, and may do better on the next."""


class Judge(Protocol):
    batch_size: int  # questions at a time

    def __call__(self, prompts: Sequence[str]) -> list[float]:
        """The probability of picking Case A for each prompt. May raise `NoAnswer`."""


@dataclass(frozen=True)
class Consistency:
    """How a model's answers depend on the order of the cases.

    Attributes:
        first_picked: The share of prompts in which it preferred the case shown first.
        first_probability: Its mean probability of picking that case. Both are 0.5 without bias.
        self_agreement: The share of questions in which it preferred one case in both orders.
    """

    first_picked: float
    first_probability: float
    self_agreement: float

    @classmethod
    def of(cls, answers: Sequence[Answer]) -> "Consistency | None":
        """Return None unless a model gave some of the answers."""
        if not (orders := [answer.picks_first for answer in answers if answer.picks_first]):
            return None
        picks = [pick for both in orders for pick in both]
        return cls(
            fmean(0.5 if pick == 0.5 else pick > 0.5 for pick in picks),
            fmean(picks),
            fmean(min(both) < 0.5 < max(both) for both in orders),
        )

    @property
    def warnings(self) -> list[str]:
        if self.self_agreement >= MIN_SELF_AGREEMENT:
            return []
        return [
            f"The model reversed {1 - self.self_agreement:.0%} of its choices when the cases were "
            "swapped, so it hardly judges them. Use a stronger model, or a clearer question."
        ]

    def __str__(self) -> str:
        return (
            f"Position bias: the case shown first was picked {self.first_picked:.1%} of the time, "
            f"with a mean probability of {self.first_probability:.3f} (0.5 is unbiased). "
            f"Self-agreement: {self.self_agreement:.1%} of choices survived a swap of the cases."
        )


def ask_model(log: AnswerLog, judge: Judge, count: int) -> None:
    """Ask until the log holds `count` answers. A question that fails in either order is dropped."""
    survey, number, num_failures = log.header.survey, log.next_number, 0
    with tqdm(total=count, initial=log.num_answered, unit="question", disable=None) as bar:
        while size := min(judge.batch_size, max(count - log.num_answered, 0)):
            numbers, number = range(number, number + size), number + size
            cases = [survey.draw(log.header.seed, each) for each in numbers]
            try:
                picks = judge([prompt(survey, *pair[::way]) for pair in cases for way in (1, -1)])
            except NoAnswer as error:
                bar.write(f"Question {numbers[0]} was not recorded: {error}", file=sys.stderr)
                if (num_failures := num_failures + 1) == MAX_FAILURES_IN_A_ROW:
                    raise OSError(
                        f"The model failed {num_failures} times in a row. Check it, then run the "
                        "same command to carry on."
                    ) from error
                continue
            num_failures = 0
            for each, (a, b), *both in zip(numbers, cases, picks[::2], picks[1::2], strict=True):
                log.add(
                    Answer(each, a, b, _choice(unbiased_probability(*both)), (both[0], both[1]))
                )
            bar.update(len(numbers))


def prompt(survey: Survey, first: Case, second: Case) -> str:
    def values(case: Case) -> str:
        pairs = zip(survey.variables, case, strict=True)
        return "\n".join(f"{variable.name} = {variable.show(value)}" for variable, value in pairs)

    legend = "\n".join(f"{v.name}: {v.description}" for v in survey.variables if v.description)
    cases = f"Case A:\n{values(first)}", f"Case B:\n{values(second)}"
    request = 'Reply with "Case A" or "Case B", and nothing else.'
    return "\n\n".join(filter(None, (survey.question, legend, *cases, request)))


def unbiased_probability(a_first: float, b_first: float) -> float:
    """The probability that a beats b, from those of picking the first case in the two orders.

    If position adds c to the first case's log-odds, they are sigmoid(c + d) and sigmoid(c - d).
    This is sigmoid(d), whatever c is.
    """
    for_a, for_b = math.sqrt(a_first * (1 - b_first)), math.sqrt(b_first * (1 - a_first))
    return 0.5 if for_a == for_b else for_a / (for_a + for_b)


def _choice(probability: float) -> Choice:
    return "tie" if probability == 0.5 else "a" if probability > 0.5 else "b"
