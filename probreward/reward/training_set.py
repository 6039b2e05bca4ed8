"""The second pass over the comparisons, which reads every answer and keeps a bounded part."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from probreward.data.records import Comparison
from probreward.data.splits import as_hashes, candidate_digest
from probreward.encoding.encoder import CHUNK_SIZE
from probreward.encoding.shared import SharedEncoder
from probreward.estimator.moments import FoldMoments
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap
from probreward.reward.reader import Reader, Reading
from probreward.reward.sample import distinct_answers, fit_reader, refuse_unread
from probreward.reward.survey import Survey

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
    comparisons: Iterable[Comparison],
    feature_map: FeatureMap,
    survey: Survey,
    shared: SharedEncoder,
    config: RewardConfig,
) -> TrainingSet:
    """Fit the reader on the survey's sample, then read the rest, no higher than its layers."""
    reader, sample, sample_rows, spoiled = fit_reader(feature_map, survey, shared, config)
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
        candidates, chunk_ids = distinct_answers(chunk)
        hashes = as_hashes(b"".join(map(candidate_digest, candidates)))
        if not np.array_equal(hashes[chunk_ids], survey.answers[:, span]):
            raise ValueError(CHANGED)
        values = shared.rows(cache, candidates, read_fn)
        reading = Reading.from_rows(values)
        refuse_unread(reading.num_tokens, chunk_ids, chunk, shared)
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
    return TrainingSet(reader, total, kept_rows, Reading.from_rows(table), kept_ids, spoiled)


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
