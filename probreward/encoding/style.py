"""How an answer is written, in counts that a mean of hidden states blurs."""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from probreward.data.records import Candidate

NUM_STYLES = 11
_SENTENCE_END = re.compile(r"[.!?]\s|[\u3002\uff01\uff1f]|\n\n")
_NUMBER = re.compile(r"\d+")
_MARKS = ("\n\r", ",\uff0c", "?\uff1f", "!\uff01")


def styles(candidates: Sequence[Candidate], num_tokens: Tensor) -> Tensor:
    """Shape (n, NUM_STYLES). Zero for an answer that is not read."""
    rows = [
        _style(candidate.answer_text, count) if count > 0 else [0.0] * NUM_STYLES
        for candidate, count in zip(candidates, num_tokens.tolist(), strict=True)
    ]
    return torch.tensor(rows, dtype=torch.float32).view(-1, NUM_STYLES)


def _style(text: str, num_tokens: int) -> list[float]:
    words = text.lower().split() or [""]
    num_distinct, size = len(set(words)), max(len(text), 1)
    counts = [len(_SENTENCE_END.findall(text)), len(_NUMBER.findall(text))]
    counts += [sum(map(text.count, marks)) for marks in _MARKS]
    return [
        *map(math.log, (size, size / len(words), num_tokens / len(words), num_distinct)),
        num_distinct / len(words),
        *map(math.log1p, counts),
    ]
