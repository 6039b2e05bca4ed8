"""Reading the training answers, and fitting the reader on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import torch
from torch import Tensor

from probreward.data.records import Candidate, Comparison
from probreward.encoding.encoded import TOO_LONG
from probreward.encoding.encoder import CHUNK_SIZE, Encoder
from probreward.estimator.pairs import NUM_FOLDS
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap, choose_band, layers_to_try
from probreward.reward.reader import Reader, Reading
from probreward.support.contrast import Examples
from probreward.support.coordinates import Coordinates

# The reader is fitted on this many pairs. The rest never run above the chosen layers.
NUM_LAYER_PAIRS = 4096


@dataclass(frozen=True)
class TrainingSet:
    """The answers of n comparisons, as a reader that was fitted on them sees them.

    Attributes:
        reader: That reader.
        real: Each distinct answer, with coordinates from contrasts that did not see it.
        ids: The rows of the winners and of the losers in `real`, shape (2, n).
        spoiled: Spoiled copies of some answers.
    """

    reader: Reader
    real: Reading
    ids: Tensor
    spoiled: Reading


def keep_readable(
    comparisons: Sequence[Comparison], encoder: Encoder
) -> tuple[list[Comparison], int]:
    """Return the pairs of which both answers have tokens, and the length of the longest answer.

    An answer past the limit is refused here, before any time is spent on encoding.
    """
    num_tokens = encoder.count_tokens(_candidates(comparisons)).view(2, len(comparisons))
    if too_long := (num_tokens == TOO_LONG).any(dim=0).nonzero()[:, 0].tolist():
        raise ValueError(f"{comparisons[too_long[0]].place}: {encoder.describe_limit()}")
    readable = (num_tokens > 0).all(dim=0)
    longest = max(num_tokens[:, readable].flatten().tolist(), default=0)
    return list(compress(comparisons, readable.tolist())), longest


def read_training_set(
    comparisons: Sequence[Comparison],
    hashes: Tensor,
    longest: int,
    encoder: Encoder,
    config: RewardConfig,
) -> TrainingSet:
    """Fit the reader on a sample of the pairs, then read what is left."""
    layers = config.layers or layers_to_try(encoder.backbone.num_layers)
    if layers[-1] > (num_layers := encoder.backbone.num_layers):
        raise ValueError(f"layers is {layers}, but the encoder has {num_layers}. Use lower ones.")
    generator = torch.Generator().manual_seed(config.seed)
    rows = torch.randperm(len(comparisons), generator=generator)[:NUM_LAYER_PAIRS]
    sampled = _candidates([comparisons[row] for row in rows.tolist()])
    candidates = _candidates(comparisons)
    distinct = list(dict.fromkeys(sampled + candidates))
    row_of = {candidate: row for row, candidate in enumerate(distinct)}
    ids = torch.tensor([row_of[candidate] for candidate in candidates]).view(2, -1)
    sample, rest = distinct[: len(set(sampled))], distinct[len(set(sampled)) :]

    encoded, band = encoder.encode(sample, layers, progress=config.progress), slice(None)
    states = encoded.states
    if config.layers is None:
        band = choose_band(states, encoded.num_tokens, ids[:, rows], hashes[:, rows])
    feature_map = FeatureMap.fit(states[:, band], encoded.num_tokens, layers[band], longest)
    encoded = encoded.mixed(feature_map.mix, band)

    folds = torch.zeros(len(sample), dtype=torch.long)
    folds[ids[:, rows]] = hashes[:, rows] % NUM_FOLDS
    encode_fn = partial(feature_map.encode, encoder, progress=config.progress)
    coordinates, held_out, spoiled, spoiled_encoded = Coordinates.fit(
        sample, Examples(encoded, folds), encode_fn, config.seed
    )
    reader = Reader(feature_map, coordinates)

    readings = [reader(sample, encoded)._replace(coordinates=held_out)]
    for start in range(0, len(rest), CHUNK_SIZE):
        chunk = rest[start : start + CHUNK_SIZE]
        readings.append(reader(chunk, encode_fn(chunk)))
    real = Reading(*map(torch.cat, zip(*readings, strict=True)))
    return TrainingSet(reader, real, ids, reader(spoiled, spoiled_encoded))


def _candidates(comparisons: Sequence[Comparison]) -> list[Candidate]:
    """The winners, then the losers."""
    return [each.winner for each in comparisons] + [each.loser for each in comparisons]
