"""Gaussian mixtures close to a belief, for programs that cannot call PyTorch."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal

from probreward.belief.sampling import Sampler
from probreward.belief.space import UNBOUNDED, Space
from probreward.diffusion.langevin import LogProbFn
from probreward.diffusion.mixture import MAX_POINTS, Mixture


def approximate(sampler: Sampler, log_prob_fn: LogProbFn, seed: int) -> dict[str, Any]:
    """Describe p by a mixture over v, which is x or log x, and by one over probits t:

        v = low + (high - low) Phi(t)

    Gaussians fit a hard edge badly. In t there is none, and a flat belief is N(0, I).

    Args:
        sampler: Of p.
        log_prob_fn: log p, normalised, in standardised coordinates.
        seed: Of the samples and the fits.
    """
    space, generator = sampler.space, torch.Generator().manual_seed(seed)
    z = space.bound(sampler.sample(2 * MAX_POINTS, generator))
    log_probs = log_prob_fn(z) - space.scale.log().sum()
    v, (low, high) = (space.centre + space.scale * each for each in (z, space.limits))
    plain, draws = _fit(v, log_probs, generator, seed)
    outside = (draws != draws.clamp(low, high)).any(dim=1)
    plain["error"]["mass_outside_bounds"] = float(outside.double().mean())

    probit = None
    if (high - low).isfinite().all():
        t = torch.special.ndtri(((v - low) / (high - low)).clamp(1e-12, 1 - 1e-12))
        log_slopes = Normal(0.0, 1.0).log_prob(t) + (high - low).log()
        probit, _ = _fit(t, log_probs + log_slopes.sum(dim=1), generator, seed)
    return {
        "log_scale": space.log_scale.expand_as(low).int().tolist(),
        "low": [end if math.isfinite(end) else None for end in low.tolist()],
        "high": [end if math.isfinite(end) else None for end in high.tolist()],
        **plain,
        "probit": probit,
    }


def divergences(log_ratio: Tensor) -> dict[str, float]:
    """Estimate how far q is from p, given log p - log q at samples of p.

    KL(p || q) = E_p[log p - log q]
    TV(p, q) = E_p[max(0, 1 - q / p)]: the most that they differ on any event's probability
    """
    return {
        "kl_divergence": max(0.0, float(log_ratio.mean())),
        "total_variation": float((-(-log_ratio).expm1()).clamp(min=0).mean()),
    }


def _fit(
    points: Tensor, log_probs: Tensor, generator: torch.Generator, seed: int
) -> tuple[dict[str, Any], Tensor]:
    """Fit half of the points and measure on the rest. Returns draws of the mixture as well."""
    seen, unseen = points.chunk(2)
    frame = Space.around(seen, UNBOUNDED.expand(points.shape[1], 2))
    mixture, _ = Mixture.fit(frame.standardise(seen), seed)
    factors = frame.scale[:, None] * mixture.axes * mixture.variances[:, None].sqrt()
    covariances = factors @ factors.mT
    description = {
        "weights": mixture.log_weights.softmax(dim=0).tolist(),
        "means": frame.restore(mixture.means).tolist(),
        "covariances": ((covariances + covariances.mT) / 2).tolist(),  # Stan checks the symmetry
        "error": divergences(log_probs[len(seen) :] - frame.log_prob(mixture.log_prob, unseen)),
    }
    return description, frame.restore(mixture.sample(len(points), generator))
