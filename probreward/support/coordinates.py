"""Seven summary coordinates of an answer, in which the support is drawn.

Each is near 0 for a real answer and near 1 for a degenerate one. Length is not among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoded import Encoded
from probreward.storage import nested, with_prefix
from probreward.support import corruptions
from probreward.support.contrast import Contrast, Examples
from probreward.support.corruptions import Rewrite, draw_material
from probreward.support.relevance import Similarity, Straying
from probreward.support.wording import wording

NUM_COORDINATES = 7
# How many examples of each are encoded. The first three teach one contrast each.
LESSONS: dict[str, list[Rewrite]] = {
    "disorder": [corruptions.shuffled_words, corruptions.word_salad] * 48,
    "gibberish": [corruptions.gibberish] * 32,
    "empty talk": [corruptions.empty_talk] * 64,
    "off topic": [corruptions.off_topic] * 128,
    "restyled": [corruptions.restyled] * 80,
}


@dataclass(frozen=True)
class Coordinates:
    contrast: Contrast
    similarity: Similarity
    straying: Straying

    @classmethod
    def fit(
        cls,
        candidates: Sequence[Candidate],
        real: Examples,
        encode_fn: Callable[[Sequence[Candidate]], Encoded],
        seed: int,
    ) -> tuple["Coordinates", Tensor, list[Candidate], Encoded]:
        """Learn from real answers, and from spoiled copies of some.

        Returns:
            The fit, the real answers' held-out coordinates, and the spoiled answers with
            their encoding.
        """
        generator = Random(seed)
        rewrites = [rewrite for lesson in LESSONS.values() for rewrite in lesson]
        sources = generator.choices(range(len(candidates)), k=len(rewrites))
        rewritten = [
            candidates[row].with_answer(
                rewrite(draw_material(candidates[row], candidates, generator))
            )
            for row, rewrite in zip(sources, rewrites, strict=True)
        ]
        encoded, folds = encode_fn(rewritten), real.folds[sources]
        rows = torch.arange(len(rewrites)).split([*map(len, LESSONS.values())])
        *spoiled, off_topic, restyled = (Examples(encoded[each], folds[each]) for each in rows)

        contrast, held_out = Contrast.fit(real, restyled, spoiled)
        similarity, both = Similarity.fit(real.encoded), (real.encoded, off_topic.encoded)
        straying = Straying.fit(
            torch.cat([*map(similarity, both)]),
            torch.cat([each.num_tokens for each in both]).clamp(min=1),
            torch.arange(len(candidates) + len(off_topic.folds)) >= len(candidates),
        )
        fitted = cls(contrast, similarity, straying)
        values = fitted(candidates, real.encoded, similarity(real.encoded))
        values[:, 3:6] = held_out
        num_spoiled = len(rewrites) - len(restyled.folds)
        return fitted, values, rewritten[:num_spoiled], encoded[:num_spoiled]

    def __call__(
        self, candidates: Sequence[Candidate], encoded: Encoded, similarity: Tensor
    ) -> Tensor:
        """Repetition, echo, monotony, disorder, gibberish, empty talk and straying: (n, 7)."""
        straying = self.straying(similarity, encoded.num_tokens)[:, None]
        # An answer past the limit may be of any size, and is not read here either.
        lengths = encoded.num_tokens.tolist()
        read = [c if n > 0 else Candidate((), ()) for c, n in zip(candidates, lengths, strict=True)]
        return torch.cat([wording(read), self.contrast(encoded), straying], dim=1)

    def state_dict(self) -> dict[str, Tensor]:
        parts = (with_prefix(name, vars(part)) for name, part in vars(self).items())
        return {key: value for part in parts for key, value in part.items()}

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "Coordinates":
        return cls(
            Contrast(**nested("contrast", state)),
            Similarity(**nested("similarity", state)),
            Straying(**nested("straying", state)),
        )
