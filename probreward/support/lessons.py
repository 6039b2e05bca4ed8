"""Spoiled copies of training answers, from which the contrasts learn."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoded import NUM_PARTS, Encoded
from probreward.support import corruptions
from probreward.support.contrast import UNSEEN, Contrast, Parts
from probreward.support.corruptions import Rewrite, as_tail, draw_material

# How many examples of each are encoded.
LESSONS: dict[str, list[Rewrite]] = {
    "disorder": [corruptions.shuffled_words, corruptions.word_salad] * 48,
    "gibberish": [corruptions.gibberish] * 32,
    "empty talk": [corruptions.empty_talk] * 32,
    "filler": [as_tail(corruptions.empty_talk)] * 32,
    "off topic": [corruptions.off_topic] * 128,
    "digression": [as_tail(corruptions.off_topic)] * 64,
    "restyled": [corruptions.restyled] * 80,
}


class Examples(NamedTuple):
    """Encoded answers. `folds` are as in `Parts`."""

    candidates: Sequence[Candidate]
    encoded: Encoded
    folds: Tensor

    @classmethod
    def unseen(cls, candidates: Sequence[Candidate], encoded: Encoded) -> "Examples":
        return cls(candidates, encoded, torch.full((len(candidates),), UNSEEN))

    @property
    def parts(self) -> Parts:
        return Parts(self.encoded.parts, self.encoded.part_sizes, self.folds)


def spoil(
    real: Examples, encode_fn: Callable[[Sequence[Candidate]], Encoded], seed: int
) -> Examples:
    """Rewrite some training answers, in the order of `LESSONS`."""
    generator, pool = Random(seed), real.candidates
    rewrites = [rewrite for lesson in LESSONS.values() for rewrite in lesson]
    sources = generator.choices(range(len(pool)), k=len(rewrites))
    rewritten = [
        pool[row].with_answer(rewrite(draw_material(pool[row], pool, generator)))
        for row, rewrite in zip(sources, rewrites, strict=True)
    ]
    return Examples(rewritten, encode_fn(rewritten), real.folds[sources])


def of_kind(*kinds: str) -> Tensor:
    """A mask over what `spoil` returns."""
    return torch.tensor([kind in kinds for kind, lesson in LESSONS.items() for _ in lesson])


def teach(real: Parts, spoiled: Parts, *masks: Tensor) -> Contrast:
    """Fit a contrast with a direction for each mask."""
    first_half = torch.arange(NUM_PARTS) < NUM_PARTS // 2
    may_be_sound = of_kind("filler", "digression")[:, None] & first_half
    spoiled = spoiled._replace(sizes=spoiled.sizes * ~may_be_sound)
    restyled, *kinds = (
        Parts(*(each[mask] for each in spoiled)) for mask in (of_kind("restyled"), *masks)
    )
    return Contrast.fit(real, restyled, kinds)
