"""From the encoder's states to all that the head and the support need to know of an answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.reward.features import FeatureMap
from probreward.storage import nested, with_prefix
from probreward.support.coordinates import NUM_COORDINATES, Coordinates

# Like length, relevance says more than any one dimension of the states. Past this many
# standard deviations it earns nothing more, so that parroting the prompt does not pay.
SIMILARITY_WEIGHT = 3.0
MAX_SIMILARITY = 1.5
# Templated training prompts hardly vary, and a new one would swamp the reward.
MIN_SIMILARITY = -4.0


class Reading(NamedTuple):
    """n answers.

    Attributes:
        features: The head's input, shape (n, dim).
        coordinates: The support's input, shape (n, 7).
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
        edge = -NUM_COORDINATES - 1
        return cls(rows[:, :edge], rows[:, edge:-1], rows[:, -1].long())


@dataclass(frozen=True)
class Reader:
    feature_map: FeatureMap
    coordinates: Coordinates

    def read(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Reading:
        return self(candidates, self.feature_map.encode(encoder, candidates))

    def __call__(self, candidates: Sequence[Candidate], encoded: Encoded) -> Reading:
        similarity = self.coordinates.similarity(encoded)
        features = [
            self.feature_map(encoded.states, encoded.num_tokens),
            SIMILARITY_WEIGHT * similarity.clamp(MIN_SIMILARITY, MAX_SIMILARITY),
        ]
        coordinates = self.coordinates(candidates, encoded, similarity)
        return Reading(torch.cat(features, dim=1), coordinates, encoded.num_tokens)

    def state_dict(self) -> dict[str, Tensor]:
        features = with_prefix("features", vars(self.feature_map))
        return features | with_prefix("coordinates", self.coordinates.state_dict())

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "Reader":
        coordinates = Coordinates.from_state_dict(nested("coordinates", state))
        return cls(FeatureMap(**nested("features", state)), coordinates)
