"""From the encoder's states to all that the head and the support need to know of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoder import Encoder
from probreward.reward.features import FeatureMap
from probreward.support.coordinates import NAMES, Coordinates
from probreward.support.lessons import Examples

# Like length, each of these says more than any one dimension of the states.
RELATION_WEIGHTS = torch.tensor([3.0, 3.0, 12.0], dtype=torch.float32)
COORDINATE_WEIGHT = 15.0
COORDINATE_RANGE = (-0.2, 0.5)  # beyond it, the support's penalty speaks
# Past this many standard deviations a likeness earns nothing more, so parroting does not pay.
MAX_SIMILARITY = 1.5
# Templated training prompts hardly vary, and a new one would swamp the reward.
MIN_SIMILARITY = -4.0


class Reading(NamedTuple):
    """n answers.

    Attributes:
        features: The head's input, shape (n, dim).
        coordinates: The support's input, shape (n, len(NAMES)).
        num_tokens: As in `Encoded`.
    """

    features: Tensor
    coordinates: Tensor
    num_tokens: Tensor

    def rows(self) -> Tensor:
        """All of it in one table."""
        return torch.column_stack(self)

    @classmethod
    def from_rows(cls, rows: Tensor) -> "Reading":
        edge = -len(NAMES) - 1
        return cls(rows[:, :edge], rows[:, edge:-1], rows[:, -1].long())


@dataclass(frozen=True)
class Reader:
    feature_map: FeatureMap
    coordinates: Coordinates

    def read(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Reading:
        return self(Examples.unseen(candidates, self.feature_map.encode(encoder, candidates)))

    def __call__(self, answers: Examples) -> Reading:
        coordinates, relations = self.coordinates(answers)
        features = [
            self.feature_map(answers.encoded.summary()),
            RELATION_WEIGHTS * relations.clamp(MIN_SIMILARITY, MAX_SIMILARITY),
            COORDINATE_WEIGHT * coordinates.clamp(*COORDINATE_RANGE),
        ]
        return Reading(torch.cat(features, dim=1), coordinates, answers.encoded.num_tokens)
