"""`RewardModel`: calibrated log-density rewards for text."""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from probreward.data.sources import Source
from probreward.encoding.config import EncoderConfig, PrecisionSetting
from probreward.encoding.encoder import Encoder
from probreward.encoding.hardware import float32_by_default
from probreward.estimator.estimator import Via
from probreward.reward.card import model_card
from probreward.reward.config import RewardConfig, Scoring
from probreward.reward.fingerprint import record_fingerprint
from probreward.reward.head import RewardHead
from probreward.reward.pipeline import fit_reward
from probreward.reward.report import NOTHING_LEARNED, FitReport
from probreward.reward.reward_func import RewardFunc
from probreward.reward.scorer import Scorer, Texts
from probreward.storage import damage_reported, load_folder, nested, save_folder, with_prefix
from probreward.team import ALONE, launched_team

KIND = "RewardModel"
# What a reward depends on. The device and the batch size belong to the machine.
SAVED_SETTINGS = (
    "encoder",
    "revision",
    "start_from_output",
    "window_tokens",
    "max_answer_tokens",
    "precision",
)


class Prediction(NamedTuple):
    """What a model says of n answers.

    Attributes:
        reward: In nats.
        std: The posterior standard deviation of the utility. That of the difference between two
            answers to one prompt is about `hypot(std_a, std_b)`.
        in_support: False where the reward is penalised, and for an empty answer.
    """

    reward: NDArray[np.float32]
    std: NDArray[np.float32]
    in_support: NDArray[np.bool_]


class RewardModel:
    """An annotator's density over answers. Make one with `fit` or `from_pretrained`.

    Prompts and completions are lists of equal length, of strings or of message lists.

    Attributes:
        report: Held-out figures from the fit.
    """

    def __init__(self, scorer: Scorer, report: FitReport) -> None:
        self.scorer = scorer
        self.report = report

    @classmethod
    @float32_by_default()
    @torch.inference_mode(False)  # training needs gradients, whatever the caller has set
    def fit(cls, data: Source, config: RewardConfig | None = None, **options: Any) -> "RewardModel":
        """Fit a model on comparisons.

        Args:
            data: A file, a folder, a Hub id or a `Dataset`, a list of those, or a list of dicts.
                Most have the columns `prompt`, `chosen` and `rejected`.
            config: The options, all at once.
            **options: Fields of `RewardConfig`, such as `encoder` and `seed`. They override it.
        """
        config = replace(config or RewardConfig(), **options)
        renderer = Renderer(config.keep_reasoning)
        preferences = Preferences(data, renderer, config)
        next(preferences.contests(), None)  # a wrong path or layout need not wait for a download
        team, encoder = launched_team() if config.distributed else ALONE, Encoder(config)
        head, report, encoder = fit_reward(preferences, encoder, config, team)
        encoder.backbone.drop_layers_above(head.layers[-1])
        fingerprint, encoder = record_fingerprint(head, encoder)
        # The same in every process, so that any or all of them may save the model.
        return cls(Scorer(renderer, encoder, head, team.once(lambda: fingerprint)), report)

    def reward(
        self, prompts: Texts, completions: Texts, via: Via = "head", **options: Any
    ) -> NDArray[np.float32]:
        """Return log p/lambda in nats, less a penalty for answers outside the support.

        Only differences between answers to one prompt have a meaning.

        Args:
            prompts: One for each completion, or one string for all.
            completions: The answers.
            via: "ode" reaches the same quantity by integrating the probability-flow ODE.
            **options: `std_penalty` subtracts that many posterior standard deviations.
                `length_neutral=True` subtracts what log length explains.
        """
        rewards_fn = partial(self.scorer.head.rewards, scoring=Scoring(via, **options))
        return self.scorer.apply(rewards_fn, self.scorer.candidates(prompts, completions)).numpy()

    def predict(self, prompts: Texts, completions: Texts, **options: Any) -> Prediction:
        """Return rewards with their uncertainty and support. Options are those of `reward`."""
        predict_fn = partial(self.scorer.head.predict, scoring=Scoring(**options))
        columns = self.scorer.apply(predict_fn, self.scorer.candidates(prompts, completions))
        reward, std, in_support = columns.T.contiguous().numpy()
        return Prediction(reward, std, in_support > 0)

    def win_probability(self, prompts: Texts, a: Texts, b: Texts) -> NDArray[np.float32]:
        """Return the probability that the annotator prefers a to b: sigmoid(r_a - r_b)."""
        first, second = self.reward(prompts, a), self.reward(prompts, b)
        if len(first) != len(second):
            raise ValueError(f"a has {len(first)} answers and b has {len(second)}. Give as many.")
        probability: NDArray[np.float32] = expit(first - second)
        return probability

    def features(self, prompts: Texts, completions: Texts) -> NDArray[np.float32]:
        """Return the standardised features x that the head reads, shape (n, dim)."""
        return self._of_features(lambda x: x, prompts, completions)

    def log_prob(self, prompts: Texts, completions: Texts) -> NDArray[np.float32]:
        """Return log p(x) over features, pooled over prompts. A diagnostic, not a reward."""
        return self._of_features(self.scorer.head.estimator.log_prob, prompts, completions)

    def score(self, prompts: Texts, completions: Texts) -> NDArray[np.float32]:
        """Return the gradient of `log_prob` in the features, shape (n, dim)."""
        return self._of_features(self.scorer.head.estimator.score, prompts, completions)

    def winner_score(self, prompts: Texts, completions: Texts) -> NDArray[np.float32]:
        """Return the gradient of the winners' log-density in the features, shape (n, dim)."""
        return self._of_features(self.scorer.head.estimator.winner_score, prompts, completions)

    def tempering(self, prompts: Texts, completions: Texts) -> NDArray[np.float32]:
        """Return the field tau: score = grad log lambda + tau (winner score - grad log lambda)."""
        return self._of_features(self.scorer.head.estimator.tempering, prompts, completions)

    def as_reward_func(self, allow_unlearned: bool = False, **options: Any) -> RewardFunc:
        """Return a reward function for TRL: `GRPOTrainer(reward_funcs=model.as_reward_func())`.

        Args:
            allow_unlearned: Go ahead with a model that did no better than chance.
            **options: Those of `reward`.
        """
        if not (self.report.learned or allow_unlearned):
            raise ValueError(
                f"{NOTHING_LEARNED} GRPO standardises rewards, so it would scale this model's "
                "noise up into a signal. To use it all the same, pass allow_unlearned=True."
            )
        return RewardFunc(self.scorer, Scoring(**options))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a folder. If that fails, a model that was there is still whole."""
        encoder = self.scorer.encoder
        config = replace(encoder.config, window_tokens=encoder.window_tokens)
        content = {
            "encoder": {name: getattr(config, name) for name in SAVED_SETTINGS},
            "keep_reasoning": self.scorer.renderer.keep_reasoning,
            "fingerprint": self.scorer.fingerprint,
            "report": asdict(self.report),
        }
        tensors = self.scorer.head.state_dict() | with_prefix("adapter", encoder.adapter)
        card = model_card(config, self.report)
        save_folder(Path(folder).expanduser(), KIND, content, tensors, card)

    @classmethod
    def from_pretrained(
        cls,
        folder: str | os.PathLike[str],
        *,
        encoder: str | os.PathLike[str] | None = None,
        device: str | None = None,
        precision: PrecisionSetting | None = None,
        batch_tokens: int | None = None,
        max_answer_tokens: int | None = None,
    ) -> "RewardModel":
        """Load a model, and check that its encoder still gives the same rewards.

        `encoder` is where the same encoder is now, if it has moved. `RewardConfig` describes
        the other arguments. The precision and the limit default to those of the fit.
        """
        path = Path(folder).expanduser()
        manifest, tensors = load_folder(path, KIND)
        with damage_reported(path):
            saved = EncoderConfig(**{name: manifest["encoder"][name] for name in SAVED_SETTINGS})
            renderer, head = (
                Renderer(manifest["keep_reasoning"]),
                RewardHead.from_state_dict(tensors),
            )
            report, fingerprint = FitReport.from_dict(manifest["report"]), manifest["fingerprint"]
        config = replace(
            saved,
            encoder=os.fspath(encoder or saved.encoder),
            max_answer_tokens=max_answer_tokens or saved.max_answer_tokens,
            device=device,
            precision=precision or saved.precision,
            batch_tokens=batch_tokens,
        )
        scorer = Scorer.load(renderer, config, head, fingerprint, nested("adapter", tensors))
        if scorer.encoder.window_tokens != saved.window_tokens:  # which short texts cannot show
            raise ValueError(
                f"The encoder {config.encoder} has changed since this model was fitted: it reads "
                f"{scorer.encoder.window_tokens} tokens at once, and read {saved.window_tokens}. "
                "Restore the original encoder and its tokenizer, or train again."
            )
        return cls(scorer, report)

    def _of_features(
        self, compute_fn: Callable[[Tensor], Tensor], prompts: Texts, completions: Texts
    ) -> NDArray[np.float32]:
        scorer = self.scorer
        return scorer.apply(
            lambda reading: compute_fn(reading.features).float(),
            scorer.candidates(prompts, completions),
        ).numpy()
