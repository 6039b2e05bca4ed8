"""Signs of a degenerate answer that the text itself shows, whatever the encoder."""

import re
import string
from collections.abc import Sequence

import torch
from torch import Tensor

from probreward.data.records import Candidate, Turns
from probreward.support.corruptions import UNSPACED


def _whole_run(characters: str, longest: int) -> re.Pattern[str]:
    return re.compile(f"(?<![{characters}])[{characters}]{{1,{longest}}}(?![{characters}])")


# Table rules, alignment and the punctuation between two words are layout, and say nothing of
# the wording. Only more than any layout needs counts as text.
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufe00-\ufe0f\ufeff]")
_ALIGNMENT = _whole_run(r"-|:=_*# \t", 300)
_PUNCTUATION = _whole_run(
    re.escape(string.punctuation) + r"\s\u2010-\u2027\u3001-\u3011\uff01-\uff0f", 16
)
# Words, cut up if they never end, and runs of one symbol.
_PIECE = re.compile(rf"([{UNSPACED}]|[^\W{UNSPACED}]{{1,12}}|\s{{4}}|([^\w\s])\2{{0,3}})")
_PICTURE = re.compile("[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]")
BLOCK = 32

# Loops repeat runs this long. Sound rhetoric and templates repeat shorter ones.
LOOP_RUN = 5
ECHO_RUN = 3
SAID_RUN = 2
MAX_PROMPT_CHARACTERS = 100_000

Run = tuple[str, ...]


def wording(candidates: Sequence[Candidate]) -> Tensor:
    """Return each answer's repetition, echo, monotony and restating, shape (n, 4).

    Each is about 0 for prose of any length, and about 1 for a bad case of its kind. Restating is
    of the assistant's own earlier turns, and real answers do it to any degree.
    """
    prompts = {prompt: _prompt_runs(prompt) for prompt in {each.prompt for each in candidates}}
    rows = []
    for candidate in candidates:
        pieces, (asked, said) = _pieces(candidate.answer_text), prompts[candidate.prompt]
        # Quoting some of the prompt is natural, while a little restating already shows.
        echo = _share(pieces, ECHO_RUN, asked) ** 3
        restating = _share(pieces, SAID_RUN, said) ** 0.5
        rows.append((_repetition(pieces), echo, _monotony(pieces), restating))
    return torch.tensor(rows, dtype=torch.float32).view(-1, 4)


def _prompt_runs(prompt: Turns) -> tuple[set[Run], set[Run]]:
    """Those of the whole prompt, and those of the assistant's turns in it."""
    asked, said, room = set[Run](), set[Run](), MAX_PROMPT_CHARACTERS
    for role, text in reversed(prompt):
        pieces = _pieces(text[-room:])
        asked.update(_runs(pieces, ECHO_RUN))
        said.update(_runs(pieces, SAID_RUN) if role == "assistant" else ())
        if (room := room - len(text)) <= 0:
            break
    return asked, said


def _repetition(pieces: list[str]) -> float:
    """From the share of runs that were said before. An answer said twice has about 0.75."""
    shortest = 2 if len(pieces) > 3 else 1  # a few words can loop too, and so can one
    runs = _runs(pieces, min(LOOP_RUN, max(len(pieces) // 3, shortest)))
    return 1.5 * (len(runs) - len(set(runs))) / max(len(runs), 4)


def _share(pieces: list[str], length: int, known: set[Run]) -> float:
    runs = _runs(pieces, length)
    return sum(run in known for run in runs) / max(len(runs), 3)


def _monotony(pieces: list[str]) -> float:
    """Repeated words in the dullest short stretch. No word at all is as dull as it gets."""
    if not any(map(str.isalnum, pieces)):
        return 1.0
    # One emoji is as good as another.
    pieces = ["" if _PICTURE.match(piece) else piece for piece in pieces]
    starts = [*range(0, len(pieces) - BLOCK, BLOCK // 2), max(len(pieces) - BLOCK, 0)]
    blocks = (pieces[start : start + BLOCK] for start in starts)
    return max((len(block) - len(set(block))) for block in blocks) / (0.75 * BLOCK)


def _pieces(text: str) -> list[str]:
    text = _PUNCTUATION.sub(" ", _ALIGNMENT.sub(" ", _INVISIBLE.sub("", text.lower())))
    return [piece for piece, _ in _PIECE.findall(text)]


def _runs(pieces: list[str], length: int) -> list[Run]:
    return list(zip(*(pieces[start:] for start in range(length)), strict=False))
