"""All that a reward model learns: everything but the encoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoder import Encoded, Encoder
from probreward.estimator.estimator import Estimator, Via
from probreward.reward.features import FeatureMap
from probreward.storage import nested, with_prefix


@dataclass(frozen=True)
class RewardHead:
    """Rewards from an encoder's states.

    Attributes:
        feature_map: States to features.
        estimator: Features to utilities.
        floor: The reward of an answer that cannot be read, below any in the training set.
            With no token to pool, the head's own value would be arbitrary, and might be high.
    """

    feature_map: FeatureMap
    estimator: Estimator
    floor: float

    @property
    def layers(self) -> list[int]:
        return self.feature_map.layers.tolist()

    def encode(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Encoded:
        return encoder.encode(candidates, self.layers, self.feature_map.mix)

    def rewards(self, encoded: Encoded, via: Via = "head") -> Tensor:
        utility = self.estimator.utility(self.feature_map(encoded), via)
        return utility.where(encoded.num_tokens > 0, self.floor).float()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            **with_prefix("features", vars(self.feature_map)),
            **with_prefix("estimator", self.estimator.state_dict()),
            "floor": torch.tensor(self.floor, dtype=torch.float64),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "RewardHead":
        estimator = Estimator.from_state_dict(nested("estimator", state))
        return cls(FeatureMap(**nested("features", state)), estimator, float(state["floor"]))
