"""The evidence that an answer, or some stretch of it, belongs to another prompt."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from probreward.support.contrast import WHOLE, Contrast, evidence
from probreward.support.lessons import Examples, of_kind, teach
from probreward.support.similarity import Similarity

CONTRAST_SCALE = 4.0  # brings a contrast's values to about the spread of a likeness
INVERSE_PENALTY = 0.3


@dataclass(frozen=True)
class Signs:
    """What shows another subject.

    Attributes:
        similarity: Of an answer to its prompt.
        by_states: A contrast in the answer's states, which have seen the prompt.
        by_products: One in their products with the prompt's.
    """

    similarity: Similarity
    by_states: Contrast
    by_products: Contrast

    @classmethod
    def fit(cls, real: Examples, spoiled: Examples) -> "Signs":
        similarity, mask = Similarity.fit(real.encoded), of_kind("off topic", "digression")
        by_states = teach(real.parts, spoiled.parts, mask)
        by_products = teach(similarity.products(real), similarity.products(spoiled), mask)
        return cls(similarity, by_states, by_products)

    def __call__(self, answers: Examples) -> tuple[Tensor, Tensor, Tensor]:
        """The likenesses (n, 2), and the signs for the whole answer and for a stretch (n, 4)."""
        products = self.by_products(self.similarity.products(answers))
        contrasts = CONTRAST_SCALE * torch.cat([self.by_states(answers.parts), products], dim=2)
        likeness, whole = self.similarity(answers.encoded), contrasts[:, WHOLE]
        return (
            likeness,
            torch.hstack([likeness, whole]),
            torch.hstack([contrasts.amax(dim=1), whole]),
        )


@dataclass(frozen=True)
class Straying:
    """Weighs k signs into one value, which is 1 for a typical answer that strays.

    A logistic regression whose weights vary with length: a short reply need share nothing with
    its prompt.

    Attributes:
        log_lengths: The lowest, the middle and the highest that are told apart, shape (3,).
        weights: Of the terms, and then the intercept, shape (2k + 2,).
        scale: Of the result.
    """

    log_lengths: Tensor
    weights: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, signs: Tensor, num_tokens: Tensor, strays: Tensor) -> "Straying":
        from sklearn.linear_model import LogisticRegression  # slow to import; scoring does without

        log_lengths = num_tokens.clamp(min=1).log().quantile(torch.tensor([0.02, 0.5, 0.9]))
        terms = _terms(signs, num_tokens, log_lengths)
        found = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced").fit(terms, strays)
        weights = torch.tensor([*found.coef_[0], *found.intercept_], dtype=torch.float32)
        unscaled = cls(log_lengths, weights, torch.tensor(1.0))(signs, num_tokens)
        return cls(log_lengths, weights, 1 / unscaled[strays].median())

    def __call__(self, signs: Tensor, num_tokens: Tensor) -> Tensor:
        terms = _terms(signs, num_tokens, self.log_lengths)
        log_odds = (terms * self.weights[:-1]).sum(dim=1) + self.weights[-1]
        return self.scale * softplus(log_odds) * evidence(num_tokens.clamp(min=0))


@dataclass(frozen=True)
class Topic:
    """The signs, and how they add up for a whole answer and for a digression within one."""

    signs: Signs
    straying: Straying
    digression: Straying

    @classmethod
    def fit(cls, real: Examples, spoiled: Examples) -> "Topic":
        signs = Signs.fit(real, spoiled)
        _, of_whole, of_stretch = map(torch.cat, zip(signs(real), signs(spoiled), strict=True))
        num_tokens = torch.cat([real.encoded.num_tokens, spoiled.encoded.num_tokens])
        is_real = torch.arange(len(num_tokens)) < len(real.candidates)

        def weighed(columns: Tensor, kind: str) -> Straying:
            rows = torch.cat([torch.ones(len(real.candidates), dtype=torch.bool), of_kind(kind)])
            return Straying.fit(columns[rows], num_tokens[rows], ~is_real[rows])

        return cls(signs, weighed(of_whole, "off topic"), weighed(of_stretch, "digression"))

    def __call__(self, answers: Examples) -> tuple[Tensor, Tensor]:
        """Return the likenesses, and straying beside digression. Both have shape (n, 2)."""
        likeness, of_whole, of_stretch = self.signs(answers)
        num_tokens = answers.encoded.num_tokens
        values = self.straying(of_whole, num_tokens), self.digression(of_stretch, num_tokens)
        return likeness, torch.stack(values, dim=1)


def _terms(signs: Tensor, num_tokens: Tensor, log_lengths: Tensor) -> Tensor:
    low, middle, high = log_lengths
    length = (num_tokens.clamp(min=1).log().clamp(low, high) - middle)[:, None]
    return torch.cat([signs, signs * length, length], dim=1)
