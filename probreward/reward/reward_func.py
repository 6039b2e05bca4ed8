"""The callable that TRL's trainers take as a reward function."""

from collections.abc import Callable, Sequence
from typing import Any

from probreward.data.messages import Text
from probreward.encoding.encoder import TOO_LONG
from probreward.reward.scorer import Scorer


class RewardFunc:
    """Returns one finite reward for each completion.

    Not an `nn.Module`, which TRL would take for a sequence classifier. An answer past the
    length limit gets the reward of an empty one, so that one rollout cannot end a run.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.__name__ = "probreward"  # labels the trainer's logs

    def __call__(
        self,
        prompts: Sequence[Text],
        completions: Sequence[Text],
        log_metric: Callable[[str, float], None] | None = None,
        **_: Any,
    ) -> list[float]:
        encoded = self.scorer.encode(self.scorer.candidates(prompts, completions))
        if log_metric is not None:
            log_metric("probreward/empty", float((encoded.num_tokens == 0).float().mean()))
            log_metric(
                "probreward/too_long", float((encoded.num_tokens == TOO_LONG).float().mean())
            )
        return self.scorer.head.rewards(encoded).tolist()
