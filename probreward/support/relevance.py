"""How close an answer stays to its prompt, and the contrast with answers to other prompts."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus

from probreward.encoding.encoded import Encoded
from probreward.support.contrast import evidence

# Floors on the spreads of the cosine and of kinship, for prompts that are all alike.
MIN_SPREADS = torch.tensor([0.05, 0.01])
INVERSE_PENALTY = 0.3


@dataclass(frozen=True)
class Similarity:
    """Two standardised likenesses of an answer to its prompt: of their states, and their words.

    Attributes:
        centres: The mean states of answers and of prompts, shape (2, width).
        whitening: Damps the directions in which all answers vary, shape (width, width).
        mean: Of the likenesses, shape (2,).
        spread: Their standard deviations, shape (2,).
    """

    centres: Tensor
    whitening: Tensor
    mean: Tensor
    spread: Tensor

    @classmethod
    def fit(cls, real: Encoded) -> "Similarity":
        states = real.states
        variances, axes = torch.linalg.eigh(states.T.cov())
        whitening = axes / (variances + variances.mean() + 1e-6).sqrt()
        centres = torch.stack([states.mean(dim=0), real.context.mean(dim=0)])
        raw = cls(centres, whitening, torch.zeros(2), torch.ones(2))(real)
        return cls(centres, whitening, raw.mean(dim=0), raw.std(dim=0).maximum(MIN_SPREADS))

    def __call__(self, encoded: Encoded) -> Tensor:
        sides = torch.stack([encoded.states, encoded.context]) - self.centres[:, None]
        answer, prompt = sides.double() @ self.whitening.double()
        cosine = cosine_similarity(answer, prompt, eps=1e-3).float()
        return (torch.stack([cosine, encoded.kinship], dim=1) - self.mean) / self.spread


@dataclass(frozen=True)
class Straying:
    """The evidence that an answer belongs to another prompt. It is 1 for a typical such answer.

    A logistic regression on the likenesses, whose weights vary with length: a short reply
    need share nothing with its prompt.

    Attributes:
        log_lengths: The lowest, the middle and the highest that are told apart, shape (3,).
        weights: Of the terms, and then the intercept, shape (6,).
        scale: Of the result.
    """

    log_lengths: Tensor
    weights: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, similarity: Tensor, num_tokens: Tensor, off_topic: Tensor) -> "Straying":
        """Fit answers, of which the mask `off_topic` marks those moved to another prompt."""
        from sklearn.linear_model import LogisticRegression  # slow to import; scoring does without

        log_lengths = num_tokens.log().quantile(torch.tensor([0.02, 0.5, 0.9]))
        terms = _terms(similarity, num_tokens, log_lengths)
        found = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced").fit(terms, off_topic)
        weights = torch.tensor([*found.coef_[0], *found.intercept_], dtype=torch.float32)
        unscaled = cls(log_lengths, weights, torch.tensor(1.0))(similarity, num_tokens)
        return cls(log_lengths, weights, 1 / unscaled[off_topic].median())

    def __call__(self, similarity: Tensor, num_tokens: Tensor) -> Tensor:
        terms = _terms(similarity, num_tokens, self.log_lengths)
        log_odds = (terms * self.weights[:-1]).sum(dim=1) + self.weights[-1]
        return self.scale * softplus(log_odds) * evidence(num_tokens.clamp(min=0))


def _terms(similarity: Tensor, num_tokens: Tensor, log_lengths: Tensor) -> Tensor:
    low, middle, high = log_lengths
    length = (num_tokens.clamp(min=1).log().clamp(low, high) - middle)[:, None]
    return torch.cat([similarity, similarity * length, length], dim=1)
