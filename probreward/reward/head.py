"""All that a reward model learns: everything but the encoder."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.estimator.estimator import Estimator
from probreward.estimator.posterior import Posterior
from probreward.reward.config import Scoring
from probreward.reward.reader import Reader, Reading
from probreward.storage import flattened, nested, restored, with_prefix
from probreward.support.boundary import Support
from probreward.tempering.choice import BradleyTerry


@dataclass(frozen=True)
class RewardHead:
    """Rewards from an encoder's states.

    Attributes:
        reader: States to features and coordinates.
        estimator: Features to utilities.
        posterior: Features to their uncertainty.
        support: Coordinates to a penalty.
        lowest: The lowest utility of any training answer, which is at most 0.
        length_slope: What the utility gains with log length, between rivals.
        short: A length that few training answers are below. A length-neutral reward makes up for
            nothing less, or a single token would beat every real answer.
        prompts: The hashes of the training prompts, so that an evaluation can set them apart.
    """

    reader: Reader
    estimator: Estimator
    posterior: Posterior
    support: Support
    lowest: float
    length_slope: float
    short: int
    prompts: Tensor

    @property
    def layers(self) -> list[int]:
        return self.reader.feature_map.layers.tolist()

    def rewards(self, reading: Reading, scoring: Scoring = Scoring()) -> Tensor:
        return self.judge(reading, scoring)[0]

    def judge(self, reading: Reading, scoring: Scoring = Scoring()) -> tuple[Tensor, Tensor]:
        """Return the rewards, and which answers are inside the support.

        A reward is the utility less the penalty, with a floor for answers that cannot be read.
        """
        utility = self.estimator.utility(reading.features, scoring.via)
        if scoring.length_neutral:
            lengths = reading.num_tokens.clamp(min=self.short)
            utility -= self.length_slope * self.reader.feature_map.log_length(lengths)
        if scoring.std_penalty:
            utility -= scoring.std_penalty * self.posterior.std(reading.features)
        rarity = self.support.rarity(reading.coordinates, scoring.via)
        utility -= self.support.penalty(utility, rarity)
        is_read = reading.num_tokens > 0
        rewards = self._above_floor(utility.where(is_read, -math.inf)).float()
        return rewards, is_read & (rarity <= self.support.edge)

    def predict(self, reading: Reading, scoring: Scoring) -> Tensor:
        """The reward, its standard deviation and `in_support` as 0 or 1, shape (n, 3)."""
        rewards, inside = self.judge(reading, scoring)
        return torch.stack([rewards, self.posterior.std(reading.features).float(), inside], dim=1)

    def _above_floor(self, utility: Tensor) -> Tensor:
        """Below the training range, bend towards a floor: in order, and never reaching it.

        An empty answer gets the floor itself, so that a policy gains nothing by falling silent.
        """
        depth = 1 - self.lowest
        bent = self.lowest - depth + depth**2 / (depth + self.lowest - utility)
        return utility.where(utility >= self.lowest, bent)

    def state_dict(self) -> dict[str, Tensor]:
        return {
            **flattened("reader", self.reader),
            **with_prefix("estimator", self.estimator.state_dict()),
            **flattened("posterior", self.posterior),
            **flattened("support", self.support),
            "lowest": torch.tensor(self.lowest, dtype=torch.float64),
            "length_slope": torch.tensor(self.length_slope, dtype=torch.float64),
            "short": torch.tensor(self.short),
            "prompts": self.prompts,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "RewardHead":
        return cls(
            restored("reader", Reader, state),
            Estimator.from_state_dict(nested("estimator", state), BradleyTerry()),
            restored("posterior", Posterior, state),
            restored("support", Support, state),
            float(state["lowest"]),
            float(state["length_slope"]),
            int(state["short"]),
            state["prompts"],
        )
