"""The models that an evaluation can compare: ours, and any Hugging Face sequence classifier."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.data.splits import Hashes
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoder import Encoder
from probreward.encoding.hardware import float32_by_default
from probreward.metrics import Floats
from probreward.reward.model import RewardModel
from probreward.reward.scorer import in_chunks
from probreward.storage import MANIFEST
from probreward.team import ALONE, Team

ModelSource = RewardModel | str | os.PathLike[str]

# An outside model reads as much at once as it can, up to this.
OUTSIDE_WINDOW = 16384


class Scores(NamedTuple):
    rewards: Floats
    outside_support: Floats


@dataclass(frozen=True)
class Contender:
    """A way to score candidates.

    Attributes:
        rows_fn: From candidates to their rewards and whether each is outside the support.
        encoder: What it reads with.
        is_calibrated: Whether its rewards are in nats. If not, a temperature is fitted.
        prompts: The hashes of those it is known to have trained on.
    """

    rows_fn: Callable[[list[Candidate]], Tensor]
    encoder: Encoder
    is_calibrated: bool
    prompts: Hashes = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    @float32_by_default()
    def of(cls, model: ModelSource, **options: Any) -> "Contender":
        """`options` are those of `RewardModel.from_pretrained`."""
        if not isinstance(model, RewardModel):
            if not (Path(model).expanduser() / MANIFEST).exists():
                return cls._outside(os.fspath(model), options)
            model = RewardModel.from_pretrained(model, **options)
        scorer = model.scorer

        def rows(candidates: list[Candidate]) -> Tensor:
            rewards, inside = scorer.head.judge(scorer.read(candidates))
            return torch.stack([rewards, ~inside], dim=1)

        return cls(rows, scorer.encoder, True, scorer.head.prompts.numpy())

    @classmethod
    def _outside(cls, name: str, options: dict[str, Any]) -> "Contender":
        given = {key: value for key, value in options.items() if value is not None}
        config = replace(EncoderConfig(**given), encoder=name, window_tokens=OUTSIDE_WINDOW)
        encoder = Encoder(config, max_labels=2)
        if not encoder.backbone.has_output:
            raise ValueError(
                f"{name} is no reward model. Give a folder that `probreward train` wrote, "
                "or a sequence classifier with one or two outputs."
            )

        def rows(candidates: list[Candidate]) -> Tensor:
            output = encoder.encode(candidates, [1]).output
            return torch.stack([output, torch.zeros_like(output)], dim=1)

        return cls(rows, encoder, False)

    def score(self, candidates: Sequence[Candidate], team: Team = ALONE) -> Scores:
        return Scores(*in_chunks(self.rows_fn, candidates, team).double().numpy().T)
