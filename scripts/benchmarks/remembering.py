"""An encoder that reads each text once for all the folds and runs of a benchmark."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import torch
from common import Row, both_sides

from probreward import RewardConfig
from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from probreward.data.records import Candidate
from probreward.data.splits import candidate_digest
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.encoding.shared import SharedEncoder
from probreward.reward.head import RewardHead
from probreward.reward.layers import layers_to_try
from probreward.reward.pipeline import cache_root, fit_reward
from probreward.reward.report import FitReport


class RememberingEncoder(Encoder):
    """Scoring too goes through the feature cache. States depend on no label and no other text."""

    def __init__(self, name: str) -> None:
        super().__init__(config := RewardConfig(encoder=name))
        plain = copy(self)
        plain.__class__ = Encoder
        self.shared = SharedEncoder(plain, cache_root(config))
        self.layers = layers_to_try(self.backbone.num_layers)

    def encode(
        self,
        candidates: Sequence[Candidate],
        layers: Sequence[int],
        mix: torch.Tensor | None = None,
    ) -> Encoded:
        row_of = {each: row for row, each in enumerate(dict.fromkeys(candidates))}
        # Every layer, unless most of these are new, as hacks are: those run no higher than needed.
        known = self.shared.cache_of_layers(self.layers).places
        is_new = sum(candidate_digest(each) in known for each in row_of) < len(row_of) / 2
        stored = list(layers) if is_new else self.layers

        def reduce(encoded: Encoded) -> Encoded:
            encoded = replace(encoded, pools=encoded.pools[:, :, [*map(stored.index, layers)]])
            return encoded if mix is None else encoded.mixed(mix)

        encoded = self.shared.encode([*row_of], stored, reduce)
        return encoded[torch.tensor([row_of[each] for each in candidates], dtype=torch.long)]

    def fit(self, rows: Sequence[Row], **options: object) -> tuple[RewardHead, FitReport]:
        config = RewardConfig(progress=False, cache=False, **options)
        return fit_reward(Preferences(rows, Renderer()), self, config)[:2]


def candidates_of(rows: Sequence[Row]) -> list[Candidate]:
    """The winners, then the losers."""
    return [*map(Renderer().candidate, *both_sides(rows))]
