"""Laying windows out for the model: end to end where it allows that, or else padded."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from probreward.encoding.windows import Tokens, Window


class Segment(NamedTuple):
    """Tokens `start:stop` of a packed row. They also see the `lead` tokens from `lead_start` on."""

    start: int
    stop: int
    lead_start: int = 0
    lead: int = 0


@dataclass(frozen=True)
class Batch:
    """One input to the model.

    Attributes:
        members: Which windows it holds.
        tokens: Shape (rows, length). A packed batch is one row.
        origins: For each member, where its token 0 lies in the flattened batch: as seen from
            its context, and from its answer. They differ where a lead is shared. Shape (n, 2).
        answers: Where each member's answer starts, and where its window ends, shape (n, 2).
        attended: False at padding, if the batch is padded.
        segments: What attends to what, if the batch is packed.
    """

    members: list[int]
    tokens: Tensor
    origins: NDArray[np.int64]
    answers: NDArray[np.int64]
    attended: Tensor | None = None
    segments: Sequence[Segment] = ()


def packed_batches(
    windows: Sequence[Window], budget: int, share_leads: bool, alone: bool
) -> Iterator[Batch]:
    """Fill rows of up to `budget` tokens. With `share_leads`, a prompt runs once in each.

    With `alone`, a lead is a segment of its own even if nothing shares it, so that half precision
    rounds a window alike in any batch.
    """
    groups: dict[object, list[int]] = defaultdict(list)
    for index, window in enumerate(windows):
        groups[window.tokens[: window.start].tobytes() if share_leads else index].append(index)
    row = _Row()
    for group in groups.values():
        lead = windows[group[0]].start if len(group) > 1 or (share_leads and alone) else 0
        lead_start = None
        for index in group:
            tokens = windows[index].tokens
            # A long lead is kept for its answers, even where they take the row past its budget.
            is_worth_keeping = lead_start is not None and row.size - lead_start < 2 * lead
            needed = len(tokens) - (0 if lead_start is None else lead)
            if row.members and row.size + needed > budget and not is_worth_keeping:
                yield row.batch(windows)
                row, lead_start = _Row(), None
            if lead_start is None:
                lead_start = row.add(tokens[:lead]) if lead else row.size
            start = row.add(tokens[lead:], lead_start, lead)
            row.members.append(index)
            row.origins.append((lead_start, start - lead))
    if row.members:
        yield row.batch(windows)


class _Row:
    def __init__(self) -> None:
        self.size = 0
        self.members: list[int] = []
        self.origins: list[tuple[int, int]] = []
        self.segments: list[Segment] = []
        self.tokens: list[Tokens] = []

    def add(self, tokens: Tokens, lead_start: int = 0, lead: int = 0) -> int:
        start, self.size = self.size, self.size + len(tokens)
        self.tokens.append(tokens)
        self.segments.append(Segment(start, self.size, lead_start, lead))
        return start

    def batch(self, windows: Sequence[Window]) -> Batch:
        tokens = torch.from_numpy(np.concatenate(self.tokens)).long()[None]
        answers = _answers(windows, self.members)
        return Batch(self.members, tokens, np.array(self.origins), answers, segments=self.segments)


def padded_batches(
    windows: Sequence[Window], budget: int, pad_token: int, max_length: int, alone: bool
) -> Iterator[Batch]:
    """Pad windows of like length on the right.

    With `alone`, a window's padding depends on its own length only. Half-precision kernels round
    differently at each length, so the longest neighbour's would make rewards depend on the batch.
    """
    lengths = [len(window.tokens) for window in windows]
    if alone:
        lengths = [min(_round_up(length), max_length) for length in lengths]
    for similar in like_lengths(lengths, budget):
        runs = groupby(similar, lengths.__getitem__) if alone else [(lengths[similar[0]], similar)]
        for length, run in runs:
            members = list(run)
            attended = np.arange(length) < np.array([[len(windows[i].tokens)] for i in members])
            tokens = np.full(attended.shape, pad_token, dtype=np.int64)
            tokens[attended] = np.concatenate([windows[index].tokens for index in members])
            origins = np.outer(range(len(members)), [length, length])
            yield Batch(
                members,
                torch.from_numpy(tokens),
                origins,
                _answers(windows, members),
                torch.from_numpy(attended),
            )


def like_lengths(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group indices for padding, longest first so that memory runs out early or never."""
    order, start = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), 0
    while start < len(order):
        longest, stop, padding = lengths[order[start]], start + 1, 0
        while stop < len(order) and (stop - start + 1) * longest <= budget:
            if (padding := padding + longest - lengths[order[stop]]) > budget // 16:
                break
            stop += 1
        yield order[start:stop]
        start = stop


def spans(starts: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges `start:start + size`, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)


def _answers(windows: Sequence[Window], members: list[int]) -> NDArray[np.int64]:
    return np.array([(windows[index].start, len(windows[index].tokens)) for index in members])


def _round_up(length: int) -> int:
    """Round to a multiple of 16, or of a sixteenth of a long length, at most."""
    step = max(16, 1 << max(0, length.bit_length() - 5))
    return math.ceil(length / step) * step
