"""A Gaussian mixture under diffusion, in closed form."""

import math
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.diffusion.gaussian import Sigma

SIZES = (1, 2, 4, 8, 16)
MAX_POINTS = 5000


def affordable_parts(num_points: int, dim: int) -> float:
    return num_points / (5 * (dim + 1))


@dataclass(frozen=True)
class Mixture:
    """k parts by their principal axes.

    Attributes:
        log_weights: Shape (k,).
        means: Shape (k, dim).
        variances: Along each part's axes, shape (k, dim).
        axes: Orthonormal columns, shape (k, dim, dim).
    """

    log_weights: Tensor
    means: Tensor
    variances: Tensor
    axes: Tensor

    @classmethod
    def fit(cls, x: Tensor, seed: int, max_parts: float = math.inf) -> tuple["Mixture", float]:
        """Fit points of about unit scale, doubling the parts for as long as that lowers the BIC.

        Returns:
            The mixture, and its mean log-density less the BIC's charge for its parameters.
        """
        from sklearn.exceptions import ConvergenceWarning  # slow to import; scoring does without
        from sklearn.mixture import GaussianMixture

        points = x[:: math.ceil(len(x) / MAX_POINTS)].double().numpy()
        fits: list[tuple[float, GaussianMixture]] = []
        for size in SIZES:
            if size > max(1, min(max_parts, affordable_parts(*points.shape))):
                break
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                found = GaussianMixture(size, random_state=seed % 2**32, tol=3e-3).fit(points)
            fits.append((-found.bic(points) / (2 * len(points)), found))
            if len(fits) > 2 and fits[-1][0] < max(merit for merit, _ in fits[:-1]):
                break
        merit, best = max(fits, key=lambda fit: fit[0])
        variances, axes = torch.linalg.eigh(torch.from_numpy(best.covariances_))
        weights, means = torch.from_numpy(best.weights_), torch.from_numpy(best.means_)
        return cls(weights.log(), means, variances, axes), merit

    def log_prob(self, x: Tensor, sigma: Sigma = 0.0) -> Tensor:
        return self._parts(x, sigma)[0].logsumexp(dim=0)

    def score(self, x: Tensor, sigma: Sigma = 0.0) -> Tensor:
        log_probs, pulls = self._parts(x, sigma)
        return -((log_probs.softmax(dim=0)[..., None] * pulls) @ self.axes.mT).sum(dim=0)

    def sample(self, count: int, generator: torch.Generator, sigma: float = 0.0) -> Tensor:
        parts = torch.multinomial(self.log_weights.exp(), count, True, generator=generator)
        x = torch.randn(count, self.means.shape[1], generator=generator, dtype=self.means.dtype)
        for part, (mean, axes) in enumerate(zip(self.means, self.axes, strict=True)):
            spread = (self.variances[part] + sigma**2).sqrt()
            x[parts == part] = mean + (x[parts == part] * spread) @ axes.T
        return x

    def _parts(self, x: Tensor, sigma: Sigma) -> tuple[Tensor, Tensor]:
        """Each part's weighted log-density (k, n), and minus its score on its axes (k, n, dim)."""
        offsets = (x - self.means[:, None]) @ self.axes
        spreads = self.variances[:, None] + sigma**2
        log_probs = -(offsets.square() / spreads + (math.tau * spreads).log()).sum(dim=-1) / 2
        return self.log_weights[:, None] + log_probs, offsets / spreads
