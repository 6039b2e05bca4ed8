"""The head's input: an average of standardised layers, and the answer's log length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.estimator.pairs import Pairs
from probreward.estimator.selection import CrossValidation

MAX_LAYERS_TRIED = 12
# Diffusion noise shrinks each coordinate alike, and length says more than any one of the rest.
LENGTH_WEIGHT = 4.0
# Floors on the spreads that we divide by. A dimension that never moved in training would
# otherwise magnify rounding errors, or swamp the reward once a policy moves it.
MIN_LOG_LENGTH_SPREAD = 0.25
MIN_RELATIVE_SPREAD = 0.1


@dataclass(frozen=True)
class FeatureMap:
    """Turns what the encoder gives into width + 1 coordinates of about unit variance.

    Attributes:
        layers: The layer numbers that are averaged, shape (k,).
        mix: Their weights in each dimension, shape (k, width).
        centre: The mean of that average, shape (width,).
        mean_log_length: Of the training answers.
        length_scale: The weight of log length.
        longest: The most tokens of any training answer. More count as that many.
    """

    layers: Tensor
    mix: Tensor
    centre: Tensor
    mean_log_length: Tensor
    length_scale: Tensor
    longest: Tensor

    @classmethod
    def fit(cls, states: Tensor, num_tokens: Tensor, layers: Sequence[int]) -> "FeatureMap":
        """Standardise these layers' states, shape (n, k, width). No label is used."""
        weights = 1 / _spread(states)
        mixed = (states * weights).sum(dim=1)
        scale, log_length = 1 / _spread(mixed), num_tokens.log()
        return cls(
            torch.tensor(layers),
            weights * scale,
            mixed.mean(dim=0) * scale,
            log_length.mean(),
            LENGTH_WEIGHT / log_length.std().clamp(min=MIN_LOG_LENGTH_SPREAD),
            torch.tensor(2**62),
        )

    def capped(self, longest: int) -> "FeatureMap":
        return replace(self, longest=torch.tensor(longest))

    def encode(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Encoded:
        return encoder.encode(candidates, self.layers.tolist(), self.mix)

    def log_length(self, num_tokens: Tensor) -> Tensor:
        return num_tokens.clamp(1, int(self.longest)).log() - self.mean_log_length

    def __call__(self, mixed_states: Tensor, num_tokens: Tensor) -> Tensor:
        length = self.length_scale * self.log_length(num_tokens)
        return torch.cat([mixed_states - self.centre, length[:, None]], dim=1)


def layers_to_try(num_layers: int) -> list[int]:
    """Every layer of a small model, or evenly spaced ones of a deep model."""
    count = min(num_layers, MAX_LAYERS_TRIED)
    return [int(layer) for layer in np.arange(1, count + 1) * num_layers // count]


def choose_band(states: Tensor, num_tokens: Tensor, pairs_fn: Callable[[Tensor], Pairs]) -> slice:
    """Choose the run of layers whose average best predicts held-out pairs.

    The top layer is found first, each with the upper half of those below it, and then how far
    down the run goes. `pairs_fn` pairs the answers' features up.
    """
    # The lowest layers hardly see word order, and the support is drawn on the same states.
    tops = range(math.ceil(states.shape[1] / 3), states.shape[1] + 1)
    losses: dict[tuple[int, int], float] = {}

    def loss(band: tuple[int, int]) -> float:
        if band not in losses:
            part = states[:, slice(*band)]
            feature_map = FeatureMap.fit(part, num_tokens, range(*band))
            features = feature_map((part * feature_map.mix).sum(dim=1), num_tokens)
            losses[band] = CrossValidation(pairs_fn(features)).linear().loss
        return losses[band]

    _, top = min(((top // 2, top) for top in tops), key=loss)
    return slice(*min([(top // 2, top), (0, top), (top - 1, top)], key=loss))


def _spread(states: Tensor) -> Tensor:
    """Each dimension's standard deviation, kept above a share of the typical one's."""
    spread = states.std(dim=0)
    floor = MIN_RELATIVE_SPREAD * spread.median(dim=-1, keepdim=True).values
    return spread.maximum(floor).maximum(1e-4 * states.abs().amax(dim=0)).clamp(min=1e-12)
