"""The callable that TRL's trainers take as a reward function."""

from collections.abc import Callable, Sequence
from typing import Any

from probreward.data.messages import Text
from probreward.encoding.encoded import TOO_LONG
from probreward.reward.config import Scoring
from probreward.reward.scorer import Scorer


class RewardFunc:
    """Returns one finite reward for each completion.

    Not an `nn.Module`, which TRL would take for a sequence classifier. An answer past the
    length limit gets the reward of an empty one, so that one rollout cannot end a run.
    """

    def __init__(self, scorer: Scorer, scoring: Scoring) -> None:
        self.scorer, self.scoring = scorer, scoring
        self.__name__ = "probreward"  # labels the trainer's logs

    def __call__(
        self,
        prompts: Sequence[Text],
        completions: Sequence[Text],
        log_metric: Callable[[str, float], None] | None = None,
        **_: Any,
    ) -> list[float]:
        head, reading = (
            self.scorer.head,
            self.scorer.read(self.scorer.candidates(prompts, completions)),
        )
        rewards, std, in_support = head.predict(reading, self.scoring).T
        if log_metric is not None:
            for name, values in {
                "outside_support": 1 - in_support,
                "std": std,
                "empty": reading.num_tokens == 0,
                "too_long": reading.num_tokens == TOO_LONG,
            }.items():
                log_metric(f"probreward/{name}", float(values.float().mean()))
        return rewards.tolist()
