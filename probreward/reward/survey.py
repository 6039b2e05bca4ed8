"""A first pass over the comparisons, which keeps their hashes and labels but little text."""

import heapq
import logging
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from probreward.data.preferences import EMPTY, Preferences, describe_left_out
from probreward.data.records import Comparison
from probreward.data.splits import Hashes, Unit, as_hashes, digest, group_hashes
from probreward.encoding.encoded import TOO_LONG
from probreward.encoding.encoder import Encoder
from probreward.estimator.pairs import Pairs, split_folds

logger = logging.getLogger(__name__)

SAMPLE_SIZE = 4096
EMPHASIS_RANGE = (0.25, 3.0)  # of a margin, over the mean one


@dataclass(frozen=True)
class Survey:
    """n comparisons.

    Attributes:
        prompts: The hash of each one's prompt, shape (n,).
        answers: Those of the winners and of the losers, shape (2, n).
        hashes: As in `Pairs`.
        unit: What those keep together.
        shares: As in `Comparison`, shape (n,).
        weights: As in `Pairs`, with a mean of 1.
        emphasis: As in `Pairs`.
        order: The rows, shuffled by their texts and the seed.
        sample: The first few in that order, whole.
        left_out: How many were, by reason.
    """

    prompts: Hashes
    answers: Hashes
    hashes: Tensor
    unit: Unit
    shares: Tensor
    weights: Tensor
    emphasis: Tensor
    order: Tensor
    sample: list[Comparison]
    left_out: dict[str, int]

    def pairs(self, rows: Tensor | slice, winners: Tensor, losers: Tensor) -> Pairs:
        """These rows with their features. A soft label adds a reversed pair, after all the rest."""
        pairs = Pairs(
            winners, losers, self.hashes[:, rows], self.weights[rows], self.emphasis[rows]
        )
        return pairs.shared_out(self.shares[rows])


def readable(preferences: Preferences, encoder: Encoder) -> Iterator[Comparison]:
    """Yield the pairs of which both answers have tokens, and refuse an answer past the limit."""
    for comparison in preferences:
        lengths = encoder.rough_length(comparison.winner), encoder.rough_length(comparison.loser)
        if TOO_LONG in lengths:
            raise ValueError(f"{comparison.place}: {encoder.describe_limit()}")
        if 0 in lengths:
            preferences.account.left_out[EMPTY] += 1
        else:
            yield comparison


def take_survey(preferences: Preferences, encoder: Encoder, seed: int) -> Survey:
    """Read everything once, so that bad input is refused before any time goes into encoding."""
    digests, labels, draws = bytearray(), array("d"), array("q")
    sample: list[tuple[int, int, Comparison]] = []
    num_bare, first_bare = 0, ""
    for row, each in enumerate(readable(preferences, encoder)):
        prompt = digest(each.winner.prompt)
        winner, loser = (
            digest(each.winner.completion, prompt),
            digest(each.loser.completion, prompt),
        )
        digests += prompt + winner + loser
        labels.extend((each.share, each.weight, math.nan if each.margin is None else each.margin))
        draws.append(draw := hash((int.from_bytes(winner) ^ int.from_bytes(loser), seed)))
        add_fn = heapq.heappush if len(sample) < SAMPLE_SIZE else heapq.heappushpop
        add_fn(sample, (-draw, -row, each))
        if not each.winner.prompt:
            num_bare, first_bare = num_bare + 1, first_bare or each.place

    account = preferences.account
    if not sample:
        raise account.nothing_found()
    if account.unused_columns:
        logger.warning("Columns not used: %s.", ", ".join(sorted(account.unused_columns)))
    if num_bare:
        logger.warning("Pairs without a prompt: %d, the first at %s.", num_bare, first_bare)

    table = as_hashes(digests).reshape(-1, 3).T
    hashes, unit = group_hashes(table[0], table[1:], seed)
    try:
        split_folds(torch.from_numpy(hashes))
    except ValueError as error:
        raise ValueError(" ".join([*describe_left_out(account.left_out), str(error)])) from None
    shares, weights, margins = torch.from_numpy(np.frombuffer(labels).reshape(-1, 3)).T
    emphasis = (margins / margins.nanmean()).clamp(*EMPHASIS_RANGE).nan_to_num(1.0)
    return Survey(
        *(table[0], table[1:], torch.from_numpy(hashes), unit),
        *(shares, weights / weights.mean(), emphasis / emphasis.mean()),
        torch.from_numpy(np.argsort(draws, kind="stable")),
        [each for _, _, each in sorted(sample, reverse=True)],
        dict(account.left_out),
    )
