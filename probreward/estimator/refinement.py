"""Refining the tempered head by the choices: an ensemble, as far as held-out pairs support it."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from probreward.estimator.choice_training import member_utilities, train_members
from probreward.estimator.families import FAMILIES, Family, Linear, Mixture, Network
from probreward.estimator.pairs import Pairs, split_folds
from probreward.estimator.stacking import stack
from probreward.storage import nested, with_prefix
from probreward.tempering.choice import ChoiceModel

# Nonlinear families are tried only with this many independent groups for each dimension.
GROUPS_PER_DIMENSION = 10
MIXTURE_SIZES = (1, 2, 4, 8)


@dataclass(frozen=True)
class Refinement:
    """u = head_weight * G(h) + a weighted sum of families, each the mean of its members.

    Attributes:
        head_weight: Of the tempered head.
        families: By name, such as "mixture-4", with their weights.
    """

    head_weight: float
    families: dict[str, tuple[float, Family]]

    def __call__(self, head_utility: Tensor, x: Tensor) -> Tensor:
        terms = (weight * family(x.double()).mean(0) for weight, family in self.families.values())
        return sum(terms, self.head_weight * head_utility)

    @property
    def weights(self) -> dict[str, float]:
        return {"head": self.head_weight, **{k: weight for k, (weight, _) in self.families.items()}}

    def state_dict(self) -> dict[str, Tensor]:
        weights = {k: torch.tensor(v, dtype=torch.float64) for k, v in self.weights.items()}
        state = with_prefix("weight", weights)
        for name, (_, family) in self.families.items():
            state |= with_prefix(name, family.values.state_dict())
        return state

    @classmethod
    def from_state_dict(cls, state: dict[str, Tensor]) -> "Refinement":
        weights = {name: float(weight) for name, weight in sorted(nested("weight", state).items())}
        head_weight, families = weights.pop("head"), {}
        for name, weight in weights.items():
            family = FAMILIES[name.partition("-")[0]](**nested(name, state))
            families[name] = weight, family.requires_grad_(False)
        return cls(head_weight, families)


class Refiner:
    """Trains the families, and holds their out-of-fold utilities beside the head's.

    Args:
        pairs: All pairs.
        rows: The m pairs that were held out from the head.
        head_utility: Its out-of-fold G(h) for their winners and losers, shape (2, m).
        choice: The likelihood.
        for_density: See `fit_estimator`.
    """

    def __init__(
        self,
        pairs: Pairs,
        rows: Tensor,
        head_utility: Tensor,
        choice: ChoiceModel,
        for_density: bool,
    ) -> None:
        self.pairs = replace(pairs, winners=pairs.winners.float(), losers=pairs.losers.float())
        self.pair_weights = pairs.weights[rows]
        self.rows, self.choice, self.for_density = rows, choice, for_density
        folds = split_folds(pairs.hashes, enough_groups=math.inf)
        self.unseen = torch.stack([fold.held_out for fold in folds])[:, rows]
        self.seen = torch.stack([fold.training for fold in folds])
        self.families: dict[str, Family] = {}
        self.utilities = {"head": head_utility - _typical_best(head_utility.flatten())}

    def refine(self, sigma: float, seed: int) -> Refinement | None:
        """Return the ensemble, if it gains more held-out nats than it has weights."""
        self._train_all(sigma, torch.Generator().manual_seed(seed))
        weights, loss = stack(self._stacked(), self.pair_weights, self.choice, self.for_density)
        if loss + len(weights) > self._loss("head"):
            return None
        head_weight, *rest = weights.tolist()
        weighed = sorted(zip(self.families, rest, strict=True))
        kept = {name: (weight, self.families[name].double()) for name, weight in weighed if weight}
        return Refinement(head_weight, kept)

    def gaps(self, fit_on: Tensor, apply_to: Tensor) -> Tensor:
        """The ensemble's u(winner) - u(loser) for some held-out pairs, weighed on others."""
        utilities = self._stacked()
        weights, _ = stack(
            utilities[:, fit_on], self.pair_weights[fit_on], self.choice, self.for_density
        )
        return (utilities[0, apply_to] - utilities[1, apply_to]) @ weights

    def _train(self, name: str, family: Family, generator: torch.Generator) -> None:
        train_members(family.float(), self.pairs, self.seen, self.choice, generator)
        utilities = member_utilities(family, self.pairs[self.rows]).double()
        utilities -= _typical_best(utilities.transpose(0, 1).flatten(1))[:, None]
        self.families[name], self.utilities[name] = family, (utilities * self.unseen).sum(dim=1)

    def _train_all(self, sigma: float, generator: torch.Generator) -> None:
        num_members, dim = len(self.seen), self.pairs.winners.shape[1]
        # The ridge penalty that the head's noise level amounts to.
        ridge = float(self.pairs.weights.sum()) * (sigma / self.choice.choice_noise) ** 2 / 2
        self._train("linear", Linear.start(num_members, dim, ridge), generator)
        if len(self.pairs.groups.unique()) < GROUPS_PER_DIMENSION * dim:
            return
        self._train("network-a", Network.start(num_members, dim, generator), generator)
        if self.for_density or self._loss("network-a") < self._loss("head"):
            self._train("network-b", Network.start(num_members, dim, generator), generator)
        if self.for_density:
            self._train_mixtures(generator)

    def _train_mixtures(self, generator: torch.Generator) -> None:
        winners, losses = [self.pairs.winners[mask] for mask in self.seen], [math.inf]
        fewest_points = min(len(each[:2000].unique(dim=0)) for each in winners)
        for size in MIXTURE_SIZES:
            num_weights = size * self.pairs.winners.shape[1] ** 2 / 2
            if size > fewest_points or (size > 1 and num_weights > len(self.pairs)):
                break
            self._train(f"mixture-{size}", Mixture.start(winners, size, generator), generator)
            losses.append(self._loss(f"mixture-{size}"))
            if losses[-1] > 1.02 * losses[-2]:  # two parts may be no help where four are
                break

    def _loss(self, name: str) -> float:
        return stack(
            self.utilities[name][..., None], self.pair_weights, self.choice, self.for_density
        )[1]

    def _stacked(self) -> Tensor:
        return torch.stack(list(self.utilities.values()), dim=-1)


def _typical_best(utility: Tensor) -> Tensor:
    """The mean utility along the last axis, with candidates weighted by exp(utility)."""
    return (utility.softmax(dim=-1) * utility).sum(dim=-1)
