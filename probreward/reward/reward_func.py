"""The callable that trainers take as a reward function."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from probreward.data.messages import Text
from probreward.data.records import Candidate
from probreward.encoding.encoded import TOO_LONG
from probreward.reward.config import Scoring
from probreward.reward.reader import Reading
from probreward.reward.scorer import Scorer

logger = logging.getLogger(__name__)


class Score(NamedTuple):
    """A rollout's reward, and what a trainer should log of it. The last three are 0 or 1."""

    reward: float
    std: float
    outside_support: float
    empty: float
    too_long: float


def logged_means(scores: Sequence[Score]) -> dict[str, float]:
    columns = zip(Score._fields[1:], [*zip(*scores, strict=True)][1:], strict=False)
    return {f"probreward/{name}": sum(values) / len(values) for name, values in columns}


class RewardFunc:
    """Returns one finite reward for each completion, and runs no collective.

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
        scores = self.scores(self.scorer.candidates(prompts, completions, self.candidate))
        if log_metric is not None:
            for name, mean in logged_means(scores).items():
                log_metric(name, mean)
        return [score.reward for score in scores]

    def candidate(self, prompt: Text, completion: Text) -> Candidate:
        """A prompt that cannot be read is the user's to fix. Such a rollout counts as empty."""
        renderer = self.scorer.renderer
        try:
            return renderer.candidate(prompt, completion)
        except (ValueError, RecursionError) as error:
            context = renderer.prompt(prompt)
            logger.warning("A rollout gets the lowest reward, since %s", error)
            return Candidate(context, ())

    def scores(self, candidates: Sequence[Candidate]) -> list[Score]:
        rows = self.scorer.apply(self._columns, candidates, refuse_long=False).tolist()
        scores = [Score(*row) for row in rows]
        if num_long := sum(score.too_long for score in scores):
            logger.warning("%d of %d rollouts are past the length limit.", num_long, len(scores))
        return scores

    def _columns(self, reading: Reading) -> Tensor:
        reward, std, in_support = self.scorer.head.predict(reading, self.scoring).T
        lengths = reading.num_tokens
        return torch.stack([reward, std, 1 - in_support, lengths == 0, lengths == TOO_LONG], dim=1)
