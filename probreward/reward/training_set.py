"""Reading the training answers, and fitting the reader on the way."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from operator import add

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from probreward.data.records import Candidate, Comparison
from probreward.data.splits import as_hashes, candidate_digest
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import CHUNK_SIZE
from probreward.encoding.shared import SharedEncoder
from probreward.estimator.moments import FoldMoments
from probreward.estimator.pairs import NUM_FOLDS
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap, choose_band, layers_to_try
from probreward.reward.reader import Reader, Reading
from probreward.reward.survey import Survey
from probreward.support.contrast import Examples
from probreward.support.coordinates import Coordinates
from probreward.team import ALONE

# Pairs stay in memory up to this many features, or this many pairs of a very wide encoder.
# All pairs reach the Gaussian part, through their moments.
MAX_KEPT_FEATURES = 40_000_000
MIN_KEPT_PAIRS = 20_000
CHANGED = "The data changed while it was being read. Train again, on a copy if need be."


@dataclass(frozen=True)
class TrainingSet:
    """The answers of some comparisons, as a reader that was fitted on them sees them.

    Attributes:
        reader: That reader.
        moments: Of all the pairs.
        rows: The m pairs that are kept, shape (m,).
        real: Their distinct answers, with coordinates from contrasts that did not see them.
        ids: The rows of their winners and losers in `real`, shape (2, m).
        spoiled: Spoiled copies of some answers.
    """

    reader: Reader
    moments: FoldMoments
    rows: Tensor
    real: Reading
    ids: Tensor
    spoiled: Reading


def read_training_set(
    comparisons: Iterable[Comparison], survey: Survey, shared: SharedEncoder, config: RewardConfig
) -> TrainingSet:
    """Fit the reader on the survey's sample, then read the rest, no higher than its layers."""
    sample, sample_ids = _distinct(survey.sample)
    reader, sample_rows, spoiled = _fit_reader(sample, sample_ids, survey, shared, config)
    keys, rows = [*map(candidate_digest, sample)], survey.order[: len(survey.sample)]
    # Named after what decides the reader, and not after its weights, which rounding may change.
    origin = b"".join([*keys, survey.hashes[:, rows].numpy().tobytes()])
    purpose = f"readings {reader.feature_map.layers.tolist()} {config.seed}"
    cache = shared.cache(f"{purpose} {hashlib.sha256(origin).hexdigest()}", sample_rows.shape[1])
    cache.hold(keys, sample_rows.numpy())

    kept_rows = survey.order[: max(MAX_KEPT_FEATURES // cache.width, MIN_KEPT_PAIRS)].sort().values
    kept, ids = np.unique(survey.answers[:, kept_rows.numpy()], return_inverse=True)
    table, longest = torch.empty(len(kept), cache.width), 1
    nothing = Reading.from_rows(table[:0]).features
    moments = FoldMoments.of(survey.pairs(slice(0), nothing, nothing))
    team, read_fn = shared.team, lambda some: reader.read(shared.encoder, some).rows()
    for index, (span, chunk) in enumerate(_chunks(comparisons, len(survey.order), shared.progress)):
        candidates, chunk_ids = _distinct(chunk)
        hashes = as_hashes(b"".join(map(candidate_digest, candidates)))
        if not np.array_equal(hashes[chunk_ids], survey.answers[:, span]):
            raise ValueError(CHANGED)
        values = shared.rows(cache, candidates, read_fn)
        reading = Reading.from_rows(values)
        _refuse_unread(reading.num_tokens, chunk_ids, chunk, shared)
        longest = max(longest, int(reading.num_tokens.max()))
        places = np.searchsorted(kept, hashes).clip(max=len(kept) - 1)
        is_kept = kept[places] == hashes
        table[places[is_kept]] = values[is_kept]
        mine = torch.arange(len(chunk))[(team.rank + index) % team.size :: team.size]
        moments += FoldMoments.of(
            survey.pairs(span.start + mine, *reading.features[chunk_ids[:, mine]])
        )

    reader = replace(reader, feature_map=reader.feature_map.capped(longest))
    total = reduce(add, team.each(lambda: moments))
    kept_ids = torch.from_numpy(ids.reshape(2, -1))
    return TrainingSet(
        reader, total, kept_rows, Reading.from_rows(table), kept_ids, reader(*spoiled)
    )


def _fit_reader(
    sample: Sequence[Candidate],
    ids: Tensor,
    survey: Survey,
    shared: SharedEncoder,
    config: RewardConfig,
) -> tuple[Reader, Tensor, tuple[list[Candidate], Encoded]]:
    """Return the reader, its held-out rows for the sample, and spoiled answers."""
    num_layers, rows = shared.encoder.backbone.num_layers, survey.order[: ids.shape[1]]
    layers = config.layers or layers_to_try(num_layers)
    if layers[-1] > num_layers:
        raise ValueError(f"layers is {layers}, but the encoder has {num_layers}. Use lower ones.")

    def fit_features(means: Encoded) -> tuple[FeatureMap, slice]:
        _refuse_unread(means.num_tokens, ids, survey.sample, shared)
        band = slice(None)
        if config.layers is None:
            band = choose_band(means.pools, means.num_tokens, lambda x: survey.pairs(rows, *x[ids]))
        return FeatureMap.fit(means.pools[:, band], means.num_tokens, layers[band]), band

    def fit_coordinates(encoded: Encoded) -> tuple[Reader, Tensor, tuple[list[Candidate], Encoded]]:
        folds = torch.zeros(len(sample), dtype=torch.long)
        folds[ids] = survey.hashes[:, rows] % NUM_FOLDS
        encode_fn = partial(
            shared.encode,
            layers=layers[band],
            reduce_fn=lambda each: each.mixed(feature_map.mix),
            team=ALONE,
        )
        coordinates, held_out, spoiled, spoiled_encoded = Coordinates.fit(
            sample, Examples(encoded, folds), encode_fn, config.seed
        )
        reader = Reader(feature_map, coordinates)
        reading = reader(sample, encoded)._replace(coordinates=held_out)
        return reader, reading.rows(), (spoiled, spoiled_encoded)

    means = shared.encode(sample, layers, lambda each: replace(each, pools=each.states))
    feature_map, band = shared.team.once(partial(fit_features, means))
    del means
    mixed = shared.encode(sample, layers, lambda each: each.mixed(feature_map.mix, band))
    return shared.team.once(partial(fit_coordinates, mixed))


def _distinct(comparisons: Sequence[Comparison]) -> tuple[list[Candidate], Tensor]:
    """Each answer once, with rivals side by side, and their rows, shape (2, n)."""
    row_of: dict[Candidate, int] = {}
    ids = [row_of.setdefault(side, len(row_of)) for each in comparisons for side in each[:2]]
    return list(row_of), torch.tensor(ids).view(-1, 2).T


def _chunks(
    comparisons: Iterable[Comparison], total: int, progress: bool
) -> Iterator[tuple[slice, list[Comparison]]]:
    remaining, start = iter(comparisons), 0
    with tqdm(total=total, desc="Reading", unit="pair", disable=not progress, delay=2) as bar:
        while chunk := list(islice(remaining, CHUNK_SIZE)):
            yield slice(start, start + len(chunk)), chunk
            start += len(chunk)
            bar.update(len(chunk))
    if start != total:
        raise ValueError(CHANGED)


def _refuse_unread(
    num_tokens: Tensor, ids: Tensor, comparisons: Sequence[Comparison], shared: SharedEncoder
) -> None:
    """Catch what a rough length let through: a few characters that make very many tokens."""
    if unread := (num_tokens[ids] < 1).any(dim=0).nonzero()[:, 0].tolist():
        raise ValueError(f"{comparisons[unread[0]].place}: {shared.encoder.describe_limit()}")
