"""A belief as a PyTorch distribution."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Size, Tensor
from torch.distributions import Distribution, constraints

from probreward.belief.sampling import MAX_PARTICLES, Sampler
from probreward.diffusion.langevin import LogProbFn

SCALAR = Size()


class BeliefDistribution(Distribution):
    """Events have the shape (dim,) and the user's units. Make one with `as_distribution`.

    Args:
        sampler: Of the belief.
        log_prob_fn: Its normalised log-density in standardised coordinates.
        batch_shape: Of identical copies.
    """

    def __init__(self, sampler: Sampler, log_prob_fn: LogProbFn, batch_shape: Size = SCALAR):
        self._sampler, self._space, self._log_prob_fn = sampler, sampler.space, log_prob_fn
        # Unvalidated, since samplers expect -inf outside the support and not an exception.
        super().__init__(batch_shape, self._space.centre.shape, validate_args=False)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {}

    @property
    def support(self) -> constraints.Constraint:
        ranges = [_range(low, high) for low, high in self._space.bounds.tolist()]
        return constraints.independent(constraints.cat(ranges, dim=-1), 1)

    @property
    def mean(self) -> Tensor:
        return self._draws.mean(dim=0).expand(self._extended_shape())

    @property
    def variance(self) -> Tensor:
        return self._draws.var(dim=0).expand(self._extended_shape())

    def expand(self, batch_shape: Any, _instance: Any = None) -> "BeliefDistribution":
        return BeliefDistribution(self._sampler, self._log_prob_fn, Size(batch_shape))

    def sample(self, sample_shape: Any = SCALAR) -> Tensor:
        """Draw float64 points. Like any distribution's, they follow `torch.manual_seed`."""
        shape = self._extended_shape(sample_shape)
        return self._sampler.sample_x(shape[:-1].numel(), torch.default_generator).view(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        """In nats, on the device and in the precision of `value`. -inf outside the bounds."""
        if value.shape[-1:] != self.event_shape:
            raise ValueError(
                f"`value` has the shape {tuple(value.shape)}. "
                f"Give it as (..., {self.event_shape[0]})."
            )
        x = value.reshape(-1, *self.event_shape).cpu().double()
        inside = self._space.contains(x)
        # Points outside are swapped for a harmless one, so that their gradient is 0 and not NaN.
        centre = self._space.restore(torch.zeros_like(self._space.centre))
        log_prob = self._space.log_prob(self._log_prob_fn, x.where(inside[:, None], centre))
        log_prob = log_prob.where(inside, -math.inf).view(value.shape[:-1])
        shape = torch.broadcast_shapes(log_prob.shape, self.batch_shape)
        return log_prob.expand(shape).to(value.device, torch.result_type(value, 1.0))

    @cached_property
    def _draws(self) -> Tensor:
        return self._sampler.sample_x(MAX_PARTICLES, torch.Generator().manual_seed(0))


def _range(low: float, high: float) -> constraints.Constraint:
    if math.isinf(low):
        return constraints.real if math.isinf(high) else constraints.less_than(high)
    return constraints.greater_than_eq(low) if math.isinf(high) else constraints.interval(low, high)
