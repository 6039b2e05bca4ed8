"""What every layout is read into."""

from typing import NamedTuple


class Turn(NamedTuple):
    """One message, as plain text. The role is "system", "user", "assistant" or "tool"."""

    role: str
    text: str


Turns = tuple[Turn, ...]


class Candidate(NamedTuple):
    """A completion and its prompt. Its assistant turns are the answer; the rest is context."""

    prompt: Turns
    completion: Turns

    @property
    def prompt_text(self) -> str:
        return "\n\n".join(turn.text for turn in self.prompt)

    @property
    def answer_text(self) -> str:
        if len(self.completion) == 1 and self.completion[0].role == "assistant":  # as most are
            return self.completion[0].text
        return "\n\n".join([text for role, text in self.completion if text and role == "assistant"])

    def with_answer(self, text: str) -> "Candidate":
        return Candidate(self.prompt, (Turn("assistant", text.strip()),))


class Comparison(NamedTuple):
    """Two candidates for one prompt.

    Attributes:
        place: Where they were read, for error messages.
        share: Of the preference that goes to the winner, from 0.5 for a tie to 1.
        weight: How many judgements that stands for.
        margin: By how much the winner leads, in the data's own units.
    """

    winner: Candidate
    loser: Candidate
    place: str
    share: float = 1.0
    weight: float = 1.0
    margin: float | None = None
