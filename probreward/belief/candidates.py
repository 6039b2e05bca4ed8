"""The candidate density lambda, and where it ends. Comparisons say nothing beyond that."""

from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.diffusion.mixture import Mixture, affordable_parts
from probreward.storage import nested, with_prefix


@dataclass(frozen=True)
class CandidateDensity:
    """Uniform on a box or a Gaussian mixture, whichever has the better BIC.

    Attributes:
        box: The lower and the upper ends of the candidates' range, shape (2, dim).
        mixture: None if lambda is uniform.
        lowest_log_prob: Of any candidate.
    """

    box: Tensor
    mixture: Mixture | None
    lowest_log_prob: float

    @classmethod
    def fit(cls, z: Tensor, limits: Tensor, seed: int) -> "CandidateDensity":
        """Fit standardised candidates z, which lie within `limits`, shape (2, dim)."""
        max_parts, z = affordable_parts(*z.unique(dim=0).shape), _dither(z, limits, seed)
        box = torch.stack(z.aminmax(dim=0))
        # A limit that the candidates all but reach is where their range ends.
        near = (limits - box).abs() < 10 * (box[1] - box[0]) / len(z)
        box = limits.where(near, box)
        mixture, merit = Mixture.fit(z, seed, max_parts)
        if _uniform_log_prob(box) >= merit:
            return cls(box, None, float(_uniform_log_prob(box)))
        return cls(box, mixture, float(mixture.log_prob(z).min()))

    def log_prob(self, z: Tensor) -> Tensor:
        """log lambda. A uniform one goes on beyond its box, where `excess` takes over."""
        if self.mixture is None:
            return _uniform_log_prob(self.box).expand(len(z))
        return self.mixture.log_prob(z)

    def excess(self, z: Tensor) -> Tensor:
        """Zero among the candidates, and rising at least quadratically beyond them."""
        outside_box = 4 * (z - z.clamp(*self.box))
        too_rare = (self.lowest_log_prob - self.log_prob(z)).clamp(min=0)
        return outside_box.square().sum(dim=1) + too_rare.square()

    def share_beyond(self, z: Tensor) -> float:
        return float((self.excess(z) > 0).double().mean())

    def state_dict(self) -> dict[str, Tensor]:
        return {
            "box": self.box,
            "lowest_log_prob": torch.tensor(self.lowest_log_prob, dtype=torch.float64),
            **with_prefix("mixture", vars(self.mixture) if self.mixture else {}),
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "CandidateDensity":
        parts = nested("mixture", state)
        return cls(
            state["box"], Mixture(**parts) if parts else None, float(state["lowest_log_prob"])
        )


def _dither(z: Tensor, limits: Tensor, seed: int) -> Tensor:
    """Spread each value halfway to its neighbours, or whole numbers would be fitted as spikes."""
    generator, columns = torch.Generator().manual_seed(seed), []
    for column, (low, high) in zip(z.T, limits.T, strict=True):
        values, cell = column.unique(return_inverse=True)
        padded = torch.cat([2 * values[:1] - values[1], values, 2 * values[-1:] - values[-2]])
        edges = ((padded[:-1] + padded[1:]) / 2).clamp(low, high)
        shares = torch.rand(len(z), generator=generator, dtype=z.dtype)
        columns.append(edges[cell].lerp(edges[cell + 1], shares))
    return torch.stack(columns, dim=1)


def _uniform_log_prob(box: Tensor) -> Tensor:
    return -(box[1] - box[0]).log().sum()
