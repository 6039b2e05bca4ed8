"""Fitting a family's members by the likelihood of the choices, each on its own fold's pairs."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor

from probreward.estimator.families import Family
from probreward.estimator.moments import CHUNK_SIZE
from probreward.estimator.pairs import Pairs
from probreward.tempering.choice import ChoiceModel

BATCH_SIZE = 384
STEPS_PER_DRAW = 50
POLISH_ITERATIONS = 30
# In units of choice noise. A pair that every member wins by more has nothing left to teach.
SETTLED_GAP = 15.0


def train_members(
    family: Family, pairs: Pairs, seen: Tensor, choice: ChoiceModel, generator: torch.Generator
) -> None:
    """Find each member's most probable weights. `seen`, shape (members, n), marks its pairs.

    A family that comes with several starts for each member keeps the best of them.
    """
    num_members, seen = len(seen), (seen * pairs.weights.float()).repeat(family.num_starts, 1)

    def loss(batch: Pairs, weights: Tensor) -> Tensor:
        winners, losers = family(torch.cat([batch.winners, batch.losers])).chunk(2, dim=1)
        return family.penalty() - (weights * choice.log_win(winners - losers)).sum()

    def margins() -> Tensor:
        winners, losers = member_utilities(family, pairs)
        return (winners - losers) / choice.choice_noise

    def log_likelihoods() -> Tensor:
        return (seen * choice.log_win(margins() * choice.choice_noise)).sum(dim=1)

    def merit() -> float:
        return float(log_likelihoods().sum() - family.penalty().detach())

    adam = torch.optim.Adam(family.parameters(), betas=(0.9, 0.99), fused=True)
    for first_step in range(0, family.num_steps, STEPS_PER_DRAW):
        # Most pairs are soon settled, so draw the close ones more often and weigh them less.
        doubt = (torch.sigmoid(-margins() / 2) * seen).amax(dim=0).double() + 1e-9
        chances = 0.9 * doubt / doubt.sum() + 0.1 / len(pairs)
        draws = torch.multinomial(chances, STEPS_PER_DRAW * BATCH_SIZE, True, generator=generator)
        for step, rows in enumerate(draws.split(BATCH_SIZE), first_step):
            left = 1 - step / family.num_steps
            adam.param_groups[0]["lr"] = family.learning_rate * min(1, 2 * left)
            adam.zero_grad()
            loss(pairs[rows], seen[:, rows] / (BATCH_SIZE * chances[rows]).float()).backward()
            adam.step()

    if family.num_starts > 1:
        starts = log_likelihoods().view(-1, num_members).argmax(dim=0)
        best = starts * num_members + torch.arange(num_members)
        family.keep(best)
        seen = seen[best]

    unsettled = torch.zeros(len(pairs), dtype=torch.bool)
    for _ in range(family.num_polishes):
        unsettled |= margins().amin(dim=0) < SETTLED_GAP
        before, merit_before = deepcopy(family.state_dict()), merit()
        _polish(family, partial(loss, pairs[unsettled], seen[:, unsettled]))
        if not merit() >= merit_before:  # it upset pairs that it did not see, or overflowed
            unsettled |= margins().amin(dim=0) < SETTLED_GAP
            family.load_state_dict(before)
    family.requires_grad_(False)


def _polish(family: Family, loss_fn: Callable[[], Tensor]) -> None:
    def closure() -> Tensor:
        family.zero_grad()
        (loss := loss_fn()).backward()
        return loss

    torch.optim.LBFGS(
        family.parameters(),
        max_iter=POLISH_ITERATIONS,
        history_size=15,
        line_search_fn="strong_wolfe",
    ).step(closure)


@torch.no_grad()
def member_utilities(family: Family, pairs: Pairs) -> Tensor:
    """Each member's utility of the winners and of the losers, shape (2, members, n)."""
    sides = (pairs.winners, pairs.losers)
    return torch.stack([torch.cat([*map(family, x.split(CHUNK_SIZE))], dim=1) for x in sides])
