"""Choosing the encoder's layers on held-out pairs."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from torch import Tensor

from probreward.estimator.pairs import Pairs
from probreward.estimator.selection import CrossValidation, Trial

MAX_LAYERS_TRIED = 12
# A top layer above the middle, and above this one, must add this share to the information gain.
CHEAP_LAYERS = 5
MIN_GAIN = 0.1


def layers_to_try(num_layers: int) -> list[int]:
    """Every layer of a small model, or evenly spaced ones of a deep model."""
    count = min(num_layers, MAX_LAYERS_TRIED)
    return [int(layer) for layer in np.arange(1, count + 1) * num_layers // count]


def choose_band(count: int, pairs_fn: Callable[[slice], Pairs], thrifty: bool = True) -> slice:
    """Choose a run among `count` layers. `pairs_fn` gives the pairs' features for any run.

    The top layer is found first, each with the upper half of those below it, and then how far
    down the run goes. Every layer costs time in each call, so if `thrifty`, one above the middle
    must clearly beat those up to it.
    """

    @cache
    def tried(bottom: int, top: int) -> tuple[Trial, Tensor, float]:
        validation = CrossValidation(pairs_fn(slice(bottom, top)))
        return (
            validation.linear(),
            validation.groups,
            math.log(2) * float(validation.weights.mean()),
        )

    def loss(top: int) -> float:
        return tried(top // 2, top)[0].loss

    # The lowest layers hardly see word order, and the support is drawn on the same states.
    lowest, middle = math.ceil(count / 3), min(count, max(math.ceil(count / 2), CHEAP_LAYERS))
    quick, best = (min(range(lowest, highest + 1), key=loss) for highest in (middle, count))
    (cheaper, groups, coin_loss), (better, *_) = tried(quick // 2, quick), tried(best // 2, best)
    is_worth_it = cheaper.loss - better.loss > MIN_GAIN * (coin_loss - cheaper.loss)
    top = best if not thrifty or (is_worth_it and better.clearly_beats(cheaper, groups)) else quick
    return slice(min((top // 2, 0, top - 1), key=lambda bottom: tried(bottom, top)[0].loss), top)
