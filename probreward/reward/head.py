"""All that a reward model learns: everything but the encoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.encoding.encoder import Encoded, Encoder
from probreward.estimator.estimator import Estimator, Via
from probreward.reward.features import FeatureMap
from probreward.storage import nested, with_prefix
from probreward.tempering.choice import BradleyTerry


@dataclass(frozen=True)
class RewardHead:
    """Rewards from an encoder's states.

    Attributes:
        feature_map: States to features.
        estimator: Features to utilities.
        lowest: The lowest utility of any training answer, which is at most 0.
    """

    feature_map: FeatureMap
    estimator: Estimator
    lowest: float

    @property
    def layers(self) -> list[int]:
        return self.feature_map.layers.tolist()

    def encode(self, encoder: Encoder, candidates: Sequence[Candidate]) -> Encoded:
        return encoder.encode(candidates, self.layers, self.feature_map.mix)

    def rewards(self, encoded: Encoded, via: Via = "head") -> Tensor:
        """The utility, with a floor under it for answers that cannot be read.

        With no token to pool, the head's own value would be arbitrary, and might be high.
        Below the training range rewards bend towards the floor, in order and never reaching it,
        so that a policy gains nothing by falling silent.
        """
        utility = self.estimator.utility(self.feature_map(encoded), via)
        utility = utility.where(encoded.num_tokens > 0, -math.inf)
        depth = 1 - self.lowest
        bent = self.lowest - depth + depth**2 / (depth + self.lowest - utility)
        return utility.where(utility >= self.lowest, bent).float()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            **with_prefix("features", vars(self.feature_map)),
            **with_prefix("estimator", self.estimator.state_dict()),
            "lowest": torch.tensor(self.lowest, dtype=torch.float64),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "RewardHead":
        estimator = Estimator.from_state_dict(nested("estimator", state), BradleyTerry())
        return cls(FeatureMap(**nested("features", state)), estimator, float(state["lowest"]))
