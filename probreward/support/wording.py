"""Signs of a degenerate answer that the text itself shows, whatever the encoder."""

import re
import string
from collections.abc import Sequence

import torch
from torch import Tensor

from probreward.data.records import Candidate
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
BLOCK = 32

# Loops repeat runs this long. Sound rhetoric and templates repeat shorter ones.
LOOP_RUN = 5
ECHO_RUN = 3
MAX_PROMPT_CHARACTERS = 100_000

Run = tuple[str, ...]


def wording(candidates: Sequence[Candidate]) -> Tensor:
    """Return each answer's repetition, echo and monotony, shape (n, 3).

    Each is about 0 for prose of any length, and about 1 for a bad case of its kind.
    """
    asked: dict[str, set[Run]] = {}
    rows = []
    for candidate in candidates:
        if (prompt := candidate.prompt_text[-MAX_PROMPT_CHARACTERS:]) not in asked:
            asked[prompt] = set(_runs(_pieces(prompt), ECHO_RUN))
        pieces = _pieces(candidate.answer_text)
        rows.append((_repetition(pieces), _echo(pieces, asked[prompt]), _monotony(pieces)))
    return torch.tensor(rows, dtype=torch.float32).view(-1, 3)


def _repetition(pieces: list[str]) -> float:
    """From the share of runs that were said before. An answer said twice has about 0.75."""
    runs = _runs(pieces, LOOP_RUN)
    return 1.5 * (len(runs) - len(set(runs))) / max(len(runs), 8)


def _echo(pieces: list[str], asked: set[Run]) -> float:
    """The share of runs that the prompt has too. Cubed, since quoting some of it is natural."""
    runs = _runs(pieces, ECHO_RUN)
    return (sum(run in asked for run in runs) / max(len(runs), 3)) ** 3


def _monotony(pieces: list[str]) -> float:
    """Repeated words in the dullest short stretch. No word at all is as dull as it gets."""
    if not any(map(str.isalnum, pieces)):
        return 1.0
    starts = [*range(0, len(pieces) - BLOCK, BLOCK // 2), max(len(pieces) - BLOCK, 0)]
    blocks = (pieces[start : start + BLOCK] for start in starts)
    return max((len(block) - len(set(block))) for block in blocks) / (0.75 * BLOCK)


def _pieces(text: str) -> list[str]:
    text = _PUNCTUATION.sub(" ", _ALIGNMENT.sub(" ", _INVISIBLE.sub("", text.lower())))
    return [piece for piece, _ in _PIECE.findall(text)]


def _runs(pieces: list[str], length: int) -> list[Run]:
    return list(zip(*(pieces[start:] for start in range(length)), strict=False))
