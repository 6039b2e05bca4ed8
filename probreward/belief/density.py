"""`BeliefDensity`: a density over numbers, from comparisons alone."""

import math
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.distributions import Distribution

from probreward.belief.approximation import approximate
from probreward.belief.candidates import CandidateDensity
from probreward.belief.config import BeliefConfig
from probreward.belief.distribution import BeliefDistribution
from probreward.belief.fitting import BeliefReport, Questions, fit_belief, temper
from probreward.belief.inputs import (
    column_names,
    draw_candidates,
    in_order,
    read_groups,
    read_pairs,
    read_points,
    read_space,
)
from probreward.belief.sampling import MAX_PARTICLES, Sampler
from probreward.belief.space import UNBOUNDED, Space
from probreward.belief.target import Target
from probreward.diffusion.mixture import Mixture
from probreward.diffusion.model import DiffusionModel
from probreward.estimator.estimator import Estimator
from probreward.storage import damage_reported, load_folder, nested, save_folder, with_prefix

KIND = "BeliefDensity"
Floats = NDArray[np.float64]

CARD = """\
---
library_name: probreward
---

# A probreward belief

A density over {dim} variables, learned from pairwise comparisons. It predicted {accuracy:.0%} of
held-out choices. The comparisons themselves are not in this folder.

```python
from probreward import BeliefDensity

BeliefDensity.from_pretrained("this/folder").sample(1000)
```
"""


class BeliefDensity:
    """An annotator's belief p. Make one with `fit` or `from_pretrained`.

    Points are arrays of shape (n, dim), in the user's own units.

    Attributes:
        config: The options of the fit.
        report: What held-out pairs said of it.
        names: The columns, if it was fitted on data frames. Later frames are read by name.
        held_out_margins: For each pair, the log-odds that a fit without it gave the winner, or
            NaN if it was never held out. They are not saved.
    """

    def __init__(
        self,
        sampler: Sampler,
        log_normaliser: float,
        config: BeliefConfig,
        report: BeliefReport,
        names: list[str],
    ) -> None:
        self.config, self.report, self.names = config, report, names
        self.held_out_margins: Floats = np.empty(0)
        self._sampler, self._target, self._space = sampler, sampler.target, sampler.space
        self._log_normaliser = log_normaliser
        self._generator = torch.Generator().manual_seed(config.seed + 1)

    @classmethod
    def fit(
        cls,
        winners: ArrayLike,
        losers: ArrayLike,
        bounds: ArrayLike | None = None,
        choice_noise: float = BeliefConfig.choice_noise,
        seed: int = 0,
        *,
        candidates: Distribution | None = None,
        groups: ArrayLike | None = None,
        log_scale: ArrayLike | None = None,
        **options: Any,
    ) -> "BeliefDensity":
        """Fit a belief to comparisons.

        Args:
            winners: The point that was judged more plausible in each pair, shape (n, dim).
            losers: Its rival, same shape.
            bounds: The lowest and highest value of each variable, shape (dim, 2).
            choice_noise: See `BeliefConfig`.
            seed: See `BeliefConfig`.
            candidates: The density lambda that the points were drawn from, if it is known.
            groups: A label for each pair. Pairs from one ranking share one, and are held out
                together.
            log_scale: For each variable, whether the annotator judges the density of its
                logarithm. Points, bounds and results stay in the user's units.
            **options: The other fields of `BeliefConfig`.
        """
        config = BeliefConfig(choice_noise=choice_noise, seed=seed, **options)
        sides = read_pairs(winners, losers)
        draws = None if candidates is None else draw_candidates(candidates, sides, config.seed)
        questions = Questions.of(sides, read_groups(groups, sides.shape[1]), config.seed)
        space = read_space(bounds, log_scale, candidates, sides)
        sampler, report, margins = fit_belief(sides, questions, space, draws, config)
        log_normaliser = sampler.log_normaliser(config.seed)
        belief = cls(sampler, log_normaliser, config, report, column_names(winners))
        belief.held_out_margins = margins.numpy()
        return belief

    def with_tempering(self, tempering: Literal["field", "constant", "none"]) -> "BeliefDensity":
        """Return the belief that the same score head gives under another tempering."""
        config = replace(self.config, tempering=tempering)
        sampler, samples = temper(self._target, self._space, config)
        report = replace(self.report, edge_mass=self._target.candidates.share_beyond(samples))
        return type(self)(sampler, sampler.log_normaliser(config.seed), config, report, self.names)

    @property
    def dim(self) -> int:
        return len(self._space.centre)

    @property
    def bounds(self) -> Floats:
        """Shape (dim, 2), infinite where there is none."""
        return self._space.bounds.numpy().copy()

    @property
    def log_scale(self) -> NDArray[np.bool_]:
        """Which variables were judged on a log scale, shape (dim,)."""
        return self._space.log_scale.expand(self.dim).numpy().copy()

    @property
    def candidate_range(self) -> Floats:
        """The box that the candidates came from, shape (dim, 2)."""
        return self._space.restore(self._target.candidates.box).T.numpy()

    def sample(
        self, n: int, via: Literal["langevin", "diffusion"] = "langevin", seed: int | None = None
    ) -> Floats:
        """Draw n points, by annealed Langevin or from a diffusion model of its samples.

        Without a `seed`, each call continues one sequence that the fit's seed began.
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n is {n!r}. Give a whole number of samples.")
        generator = self._generator if seed is None else torch.Generator().manual_seed(int(seed))
        if via == "langevin":
            return self._sampler.sample_x(int(n), generator).numpy()
        if via != "diffusion":
            raise ValueError(f'via is {via!r}. Use "langevin" or "diffusion".')
        frame, model = self._diffusion
        y = frame.restore(model.sample(max(int(n), 1), generator))[:n]
        return self._space.restore(self._space.bound(y)).numpy()

    def log_prob(self, x: ArrayLike, via: Literal["direct", "ode"] = "direct") -> Floats:
        """Return the normalised log-density in nats, which is -inf outside the bounds.

        `via="ode"` gives that of the diffusion model, by the probability-flow ODE.
        """
        if via not in ("direct", "ode"):
            raise ValueError(f'via is {via!r}. Use "direct" or "ode".')
        log_prob_fn = self._direct_log_prob if via == "direct" else self._ode_log_prob
        return self._inside(partial(self._space.log_prob, log_prob_fn), x, -math.inf)

    def score(self, x: ArrayLike) -> Floats:
        """Return the gradient of `log_prob`, shape (n, dim). It is zero outside the bounds."""
        gradient_fn = torch.func.grad(lambda z: self._target.log_prob(z).sum())
        return self._inside(partial(self._space.score, gradient_fn), x, outside=0.0)

    def winner_log_prob(self, x: ArrayLike) -> Floats:
        """Return the winners' log-density, log 2 + log lambda + log F."""
        log_prob_fn = partial(self._space.log_prob, self._target.winner_log_prob)
        return self._inside(log_prob_fn, x, outside=-math.inf)

    def winner_score(self, x: ArrayLike) -> Floats:
        """Return the gradient of the winners' log-density. It is zero outside the bounds."""
        return self._inside(partial(self._space.score, self._target.winner_score), x, outside=0.0)

    def tempering(self, x: ArrayLike) -> Floats:
        """Return tau: score = tau (winner score - grad log lambda). NaN outside the bounds."""
        return self._inside(partial(self._space.evaluate, self._target.tempering), x, math.nan)

    def as_distribution(self) -> Distribution:
        """Return the belief as a PyTorch distribution, whose `log_prob` is differentiable."""
        return BeliefDistribution(self._sampler, self._direct_log_prob)

    def as_gaussian_mixture(self) -> dict[str, Any]:
        """Return a Gaussian mixture close to the belief, and its error, ready for `json.dump`.

        It is a density of each variable on its own scale: of log x, where `log_scale` is 1.
        Under `probit` is a second one, which keeps to the bounds.
        """
        mixture = approximate(self._sampler, self._direct_log_prob, self.config.seed)
        return {"names": self.names, **mixture}

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the belief to a folder. If that fails, a belief that was there is still whole."""
        content = {
            "config": asdict(self.config),
            "report": asdict(self.report),
            "names": self.names,
            "constant_tau": self._target.constant_tau,
            "log_normaliser": self._log_normaliser,
        }
        tensors = {
            **with_prefix("estimator", self._target.estimator.state_dict()),
            **with_prefix("candidates", self._target.candidates.state_dict()),
            **with_prefix("space", vars(self._space)),
            **with_prefix("start", vars(self._sampler.start)),
        }
        card = CARD.format(dim=self.dim, accuracy=self.report.accuracy)
        save_folder(Path(folder).expanduser(), KIND, content, tensors, card)

    @classmethod
    def from_pretrained(cls, folder: str | os.PathLike[str]) -> "BeliefDensity":
        path = Path(folder).expanduser()
        manifest, tensors = load_folder(path, KIND)
        with damage_reported(path):
            config, report = BeliefConfig(**manifest["config"]), BeliefReport(**manifest["report"])
            target = Target(
                Estimator.from_state_dict(nested("estimator", tensors), config.choice),
                CandidateDensity.from_state_dict(nested("candidates", tensors)),
                report.trust,
                manifest["constant_tau"],
            )
            space, start = Space(**nested("space", tensors)), Mixture(**nested("start", tensors))
            sampler = Sampler(target, space, start)
            return cls(sampler, manifest["log_normaliser"], config, report, manifest["names"])

    @cached_property
    def _diffusion(self) -> tuple[Space, DiffusionModel]:
        """A model of standardised samples of y. It trains at first use, the same every time."""
        y = self._sampler.sample(MAX_PARTICLES, torch.Generator().manual_seed(self.config.seed))
        frame = Space.around(y, UNBOUNDED.expand(self.dim, 2))
        return frame, DiffusionModel.fit(frame.standardise(y), self.config.seed)

    def _direct_log_prob(self, z: Tensor) -> Tensor:
        return self._target.log_prob(z) - self._log_normaliser

    def _ode_log_prob(self, z: Tensor) -> Tensor:
        # A bound itself is at infinity in y, where the model has seen nothing.
        low, high = self._space.limits
        (frame, model), y = self._diffusion, self._space.unbound(z.clamp(low + 1e-3, high - 1e-3))
        return frame.log_prob(model.log_prob, y) - self._space.log_slope(y)

    def _inside(
        self, compute_fn: Callable[[Tensor], Tensor], x: ArrayLike, outside: float
    ) -> Floats:
        """Compute something of the points that lie within the bounds."""
        points = read_points(in_order(x, self.names), self.dim)
        inside = self._space.contains(points)
        values = torch.cat([compute_fn(chunk) for chunk in points[inside].split(MAX_PARTICLES)])
        result = values.new_full((len(points), *values.shape[1:]), outside)
        result[inside] = values
        return result.numpy()
