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


class Comparison(NamedTuple):
    """Two candidates for one prompt, and where they were read, for error messages."""

    winner: Candidate
    loser: Candidate
    place: str
