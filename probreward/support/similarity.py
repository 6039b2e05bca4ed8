"""How close an answer stays to its prompt."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from probreward.encoding.encoded import Encoded
from probreward.support.contrast import Parts
from probreward.support.lessons import Examples

# Floors on the spreads of the cosine and of kinship, for prompts that are all alike.
MIN_SPREADS = torch.tensor([0.05, 0.01], dtype=torch.float32)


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

    def products(self, answers: Examples) -> Parts:
        """Where the states of each part agree with the prompt's."""
        parts, prompt = answers.parts, answers.encoded.context - self.centres[1]
        return parts._replace(states=(parts.states - self.centres[0]) * prompt[:, None])
