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
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.encoding.shared import SharedEncoder
from probreward.reward.features import layers_to_try
from probreward.reward.fitting import cache_root, fit_head
from probreward.reward.head import RewardHead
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
        def reduce(encoded: Encoded) -> Encoded:
            encoded = replace(encoded, pools=encoded.pools[:, :, [*map(self.layers.index, layers)]])
            return encoded if mix is None else encoded.mixed(mix)

        row_of = {each: row for row, each in enumerate(dict.fromkeys(candidates))}
        encoded = self.shared.encode([*row_of], self.layers, reduce)
        return encoded[torch.tensor([row_of[each] for each in candidates], dtype=torch.long)]

    def fit(self, rows: Sequence[Row], **options: object) -> tuple[RewardHead, FitReport]:
        config = RewardConfig(progress=False, cache=False, **options)
        return fit_head(Preferences(rows, Renderer()), self, config)


def candidates_of(rows: Sequence[Row]) -> list[Candidate]:
    """The winners, then the losers."""
    return [*map(Renderer().candidate, *both_sides(rows))]
