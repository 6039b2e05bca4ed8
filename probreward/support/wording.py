"""Signs of a degenerate answer that the text itself shows, whatever the encoder."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.support.corruptions import UNSPACED

# Words, cut up if they never end, and runs of one symbol.
_PIECE = re.compile(rf"([{UNSPACED}]|[^\W{UNSPACED}]{{1,12}}|\s{{8}}|([^\w\s])\2{{0,7}})")
# Markdown between two words is formatting. Only a longer stretch of it counts as text.
_FORMATTING = re.compile(r"(?<![-*#|`>_=:\s])[-*#|`>_=:\s]{1,80}(?![-*#|`>_=:\s])")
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
    """Repeated words in the dullest short stretch."""
    starts = [*range(0, len(pieces) - BLOCK, BLOCK // 2), max(len(pieces) - BLOCK, 0)]
    blocks = (pieces[start : start + BLOCK] for start in starts)
    return max((len(block) - len(set(block))) for block in blocks) / (0.8 * BLOCK)


def _pieces(text: str) -> list[str]:
    return [piece for piece, _ in _PIECE.findall(_FORMATTING.sub(" ", text.lower()))]


def _runs(pieces: list[str], length: int) -> list[Run]:
    return list(zip(*(pieces[start:] for start in range(length)), strict=False))
