"""An encoder that reads each text once for all the folds of a benchmark."""

from collections.abc import Sequence
from pathlib import Path

import torch
from common import Row, both_sides

from probreward import RewardConfig
from probreward.data.layouts import read_preferences
from probreward.data.messages import Renderer
from probreward.data.records import Candidate
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.reward.features import layers_to_try
from probreward.reward.fitting import fit_head
from probreward.reward.head import RewardHead
from probreward.reward.report import FitReport


class RememberingEncoder(Encoder):
    """States depend on no label and on no other text, so every fold may share them.

    With a `cache` folder they are kept between runs too. Empty it when the encoding changes.
    """

    def __init__(self, name: str, cache: Path | None = None) -> None:
        super().__init__(RewardConfig(encoder=name))
        self.layers = layers_to_try(self.backbone.num_layers)
        self.folder = cache and cache / name.replace("/", "--")
        self.known: dict[str, tuple[torch.Tensor, ...]] = {}
        for file in sorted(self.folder.glob("*.pt")) if self.folder else ():
            self._learn(*torch.load(file, mmap=True))

    def remember(self, rows: Sequence[Row]) -> None:
        self.encode(candidates_of(rows), self.layers)

    def encode(
        self,
        candidates: Sequence[Candidate],
        layers: Sequence[int],
        mix: torch.Tensor | None = None,
        progress: bool = False,
    ) -> Encoded:
        depth, keys = self.layers.index(layers[-1]) + 1, [*map(repr, candidates)]
        new = {k: c for k, c in zip(keys, candidates, strict=True) if self._depth(k) < depth}
        if new:
            found = [*new], *vars(super().encode([*new.values()], self.layers[:depth])).values()
            self._learn(*found)
            if self.folder:
                self.folder.mkdir(parents=True, exist_ok=True)
                torch.save(found, draft := self.folder / f"{abs(hash((*new, depth)))}.tmp")
                draft.rename(draft.with_suffix(".pt"))
        wanted = [*map(self.layers.index, layers)]
        pools, *rest = zip(*(self.known[key] for key in keys), strict=True)
        encoded = Encoded(torch.stack([each[:, wanted] for each in pools]), *map(torch.stack, rest))
        return encoded if mix is None else encoded.mixed(mix)

    def fit(self, rows: Sequence[Row], **options: object) -> tuple[RewardHead, FitReport]:
        config = RewardConfig(progress=False, **options)
        return fit_head(read_preferences(rows, Renderer()), self, config)

    def _depth(self, key: str) -> int:
        return self.known[key][0].shape[1] if key in self.known else 0

    def _learn(self, keys: list[str], *columns: torch.Tensor) -> None:
        for key, *row in zip(keys, *columns, strict=True):
            if row[0].shape[1] > self._depth(key):
                self.known[key] = tuple(row)


def candidates_of(rows: Sequence[Row]) -> list[Candidate]:
    """The winners, then the losers."""
    return [*map(Renderer().candidate, *both_sides(rows))]
