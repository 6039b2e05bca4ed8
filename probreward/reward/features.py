"""The head's input: an average of standardised layers, the ends of the text, length and style."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoded import NUM_POOLS, Encoded
from probreward.encoding.encoder import Encoder

# Diffusion noise shrinks each coordinate alike, so a weight gives a group a noise level of its own.
LENGTH_WEIGHT = 4.0
STYLE_WEIGHT = 2.0
ENDS_WEIGHT = 0.8
OUTPUT_WEIGHT = 12.0
NUM_END_AXES = 32
# The mean of few tokens is mostly noise, so it is scaled by this power of the length.
LENGTH_POWER = 0.25
STYLE_TAIL = 0.005  # beyond these quantiles of the training answers, a count earns nothing more
# Floors on the spreads that we divide by. A dimension that never moved in training would
# otherwise magnify rounding errors, or swamp the reward once a policy moves it.
MIN_LOG_LENGTH_SPREAD = 0.25
MIN_STYLE_SPREAD = 0.05
MIN_RELATIVE_SPREAD = 0.1


@dataclass(frozen=True)
class FeatureMap:
    """Turns what the encoder gives into coordinates of about unit variance.

    Attributes:
        layers: The layer numbers that are averaged, shape (k,).
        mix: Their weights in each pool and dimension, shape (NUM_POOLS, k, width).
        centres: The means of that average: of the answer and of its two ends, shape (3, width).
        end_axes: Where the ends of rivals differ most, shape (width, axes).
        end_reach: How far the training answers' ends lie from their centre, at most. Further ones
            are drawn in, since a new kind of prompt can move them far more than any answer did.
        mean_log_length: Of the training answers.
        length_scale: The weight of log length.
        longest: The most tokens of any training answer. More count as that many.
        style: The lowest and highest that count, the mean and the weight, shape (4, styles).
        output: The mean and the weight of a reward model's own, shape (2, 1), or (2, 0) for none.
    """

    layers: Tensor
    mix: Tensor
    centres: Tensor
    end_axes: Tensor
    end_reach: Tensor
    mean_log_length: Tensor
    length_scale: Tensor
    longest: Tensor
    style: Tensor
    output: Tensor

    @classmethod
    def fit(cls, summary: Encoded, layers: Sequence[int], rivals: Tensor) -> "FeatureMap":
        """Standardise a summary of these layers. `rivals` (2, m) may be in either order."""
        weights = 1 / _spread(summary.pools)
        weights /= _spread(summary.mixed(weights).pools)[:, None]
        mixed = summary.mixed(weights).pools
        ends = mixed[:, 1:].sum(dim=1)
        first, second = ends[rivals]
        axes = torch.linalg.eigh((first - second).T @ (first - second)).eigenvectors
        axes = axes[:, -min(NUM_END_AXES, len(axes) // 4) :]
        axes = axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()

        log_length = summary.num_tokens.log()
        low, high = summary.style.quantile(torch.tensor([STYLE_TAIL, 1 - STYLE_TAIL]), dim=0)
        style, output = summary.style.clamp(low, high), summary.output
        style_scale = STYLE_WEIGHT / style.std(dim=0).clamp(min=MIN_STYLE_SPREAD)
        output_terms = torch.stack([output.mean(), OUTPUT_WEIGHT / output.std().clamp(min=1e-3)])
        return cls(
            torch.tensor(layers),
            weights[[0] * (NUM_POOLS - 2) + [1, 2]],
            mixed.mean(dim=0),
            (axes * ENDS_WEIGHT / 2**0.5).contiguous(),  # as it is once saved
            (ends - ends.mean(dim=0)).norm(dim=1).max().clamp(min=1e-6),
            log_length.mean(),
            LENGTH_WEIGHT / log_length.std().clamp(min=MIN_LOG_LENGTH_SPREAD),
            torch.tensor(2**62),
            torch.stack([low, high, style.mean(dim=0), style_scale]),
            output_terms[:, None][:, : int(output.any())],
        )

    def __call__(self, summary: Encoded) -> Tensor:
        """The features of a summary whose layers are mixed."""
        states, first, last = (summary.pools - self.centres).unbind(dim=1)
        log_length = self.log_length(summary.num_tokens)[:, None]
        low, high, mean, scale = self.style
        ends = first + last
        ends = ends / (ends.norm(dim=1, keepdim=True) / self.end_reach).clamp(min=1)
        with torch.autocast(ends.device.type, enabled=False):  # a trainer's
            ends = ends @ self.end_axes
        groups = [
            states * (LENGTH_POWER * log_length).exp(),
            ends,
            (summary.style.clamp(low, high) - mean) * scale,
            self.length_scale * log_length,
            (summary.output[:, None] - self.output[0]) * self.output[1],
        ]
        return torch.cat(groups, dim=1) * (summary.num_tokens > 0)[:, None]  # or nothing was read

    def of_layers(self, summary: Encoded) -> Tensor:
        """The features of a summary whose layers are not mixed yet."""
        return self(summary.mixed(self.mix[[0, -2, -1]]))

    def capped(self, longest: int) -> "FeatureMap":
        return replace(self, longest=torch.tensor(longest))

    def encode(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Encoded:
        return encoder.encode(candidates, self.layers.tolist(), self.mix)

    def log_length(self, num_tokens: Tensor) -> Tensor:
        return num_tokens.clamp(1, int(self.longest)).log() - self.mean_log_length

    @property
    def start(self) -> Tensor | None:
        """The weights that turn features back into a reward model's own output, if there is one."""
        if not self.output.numel():
            return None
        width, num_axes = self.end_axes.shape
        others = width + num_axes + self.style.shape[1] + 1
        return torch.cat([torch.zeros(others), 1 / self.output[1]])


def _spread(states: Tensor) -> Tensor:
    """Each dimension's standard deviation, kept above a share of the typical one's."""
    spread = states.std(dim=0)
    floor = MIN_RELATIVE_SPREAD * spread.median(dim=-1, keepdim=True).values
    return spread.maximum(floor).maximum(1e-4 * states.abs().amax(dim=0)).clamp(min=1e-12)
