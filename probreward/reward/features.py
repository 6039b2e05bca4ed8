"""The head's input: an average of standardised layers, and the answer's log length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from probreward.encoding.encoder import Encoded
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
        length_scale: The weight of log length.
        centre: The mean that is subtracted, shape (width + 1,).
    """

    layers: Tensor
    mix: Tensor
    length_scale: Tensor
    centre: Tensor

    @classmethod
    def fit(cls, encoded: Encoded, layers: Sequence[int]) -> "FeatureMap":
        """Standardise unmixed states of these layers. No label is used."""
        weights = 1 / _spread(encoded.states)
        mixed = (encoded.states * weights).sum(dim=1)
        scale, log_length = 1 / _spread(mixed), encoded.num_tokens.float().log()
        length_scale = LENGTH_WEIGHT / log_length.std().clamp(min=MIN_LOG_LENGTH_SPREAD)
        centre = torch.cat([mixed.mean(dim=0) * scale, log_length.mean()[None] * length_scale])
        return cls(torch.tensor(layers), weights * scale, length_scale, centre)

    def __call__(self, encoded: Encoded) -> Tensor:
        states = encoded.states
        mixed = states if states.ndim == 2 else (states * self.mix).sum(dim=1)
        log_length = encoded.num_tokens.clamp(min=1).float().log()
        return torch.cat([mixed, self.length_scale * log_length[:, None]], dim=1) - self.centre


def layers_to_try(num_layers: int) -> list[int]:
    """Every layer of a small model, or evenly spaced ones of a deep model."""
    count = min(num_layers, MAX_LAYERS_TRIED)
    return [int(layer) for layer in np.arange(1, count + 1) * num_layers // count]


def choose_band(encoded: Encoded, layers: Sequence[int], hashes: Tensor) -> slice:
    """Choose the run of layers whose average best predicts held-out pairs.

    The top layer is found first, each with the upper half of those below it, and then how far
    down the run goes. `encoded` holds the winners and then the losers.
    """
    losses: dict[tuple[int, int], float] = {}

    def loss(band: tuple[int, int]) -> float:
        if band not in losses:
            part = Encoded(encoded.states[:, slice(*band)], encoded.num_tokens)
            winners, losers = FeatureMap.fit(part, layers[slice(*band)])(part).chunk(2)
            losses[band] = CrossValidation(Pairs(winners, losers, hashes)).linear().loss
        return losses[band]

    _, top = min(((top // 2, top) for top in range(1, len(layers) + 1)), key=loss)
    return slice(*min([(top // 2, top), (0, top), (top - 1, top)], key=loss))


def _spread(states: Tensor) -> Tensor:
    """Each dimension's standard deviation, kept above a share of the typical one's."""
    spread = states.std(dim=0)
    floor = MIN_RELATIVE_SPREAD * spread.median(dim=-1, keepdim=True).values
    return spread.maximum(floor).maximum(1e-4 * states.abs().amax(dim=0)).clamp(min=1e-12)
