"""How much of a nonlinear utility score matching recovers, beside Bradley-Terry training."""

import math
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from common import print_header, print_row, timed
from jsonargparse import auto_cli
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from probreward.estimator.fitting import fit_estimator
from probreward.estimator.pairs import Pairs
from probreward.evaluation.numeric import simulate_pairs, wavy_utility
from probreward.tempering.choice import BradleyTerry

UtilityFn = Callable[[Tensor], Tensor]


def information_gain(utility_fn: UtilityFn, pairs: Pairs) -> float:
    with torch.no_grad():
        margins = utility_fn(pairs.winners) - utility_fn(pairs.losers)
    return math.log(2) + float(logsigmoid(margins).mean())


def train_bradley_terry(pairs: Pairs) -> UtilityFn:
    """A network like the residual, trained on the choices. Held-out pairs pick its best epoch."""
    held_out, training = pairs[: len(pairs) // 5], pairs[len(pairs) // 5 :]
    best_gain, best = -math.inf, None
    for rate, decay in ((1e-3, 0.1), (3e-3, 0.1), (3e-3, 1.0)):
        network = nn.Sequential(
            nn.Linear(pairs.winners.shape[1], 8),
            *(nn.Linear(8, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 1)),
        )
        optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
        for _ in range(60):
            for rows in torch.randperm(len(training)).split(256):
                batch = training[rows]
                optimizer.zero_grad()
                (-logsigmoid(network(batch.winners) - network(batch.losers))).mean().backward()
                optimizer.step()
            if (gain := information_gain(network, held_out)) > best_gain:
                best_gain, best = gain, deepcopy(network)
    return best


def main(dims: tuple[int, ...] = (8, 64, 384), num_pairs: int = 20_000, seeds: int = 3) -> None:
    """Print each method's share of the true utility's information gain: mean (range), seconds.

    Args:
        dims: The numbers of Gaussian features. The utility reads three of them.
        num_pairs: Training pairs.
        seeds: Repeats, each with new pairs.
    """
    methods: dict[str, Callable[[Pairs], UtilityFn]] = {
        "Gaussian part alone": lambda pairs: (
            fit_estimator(pairs, BradleyTerry(), max_rounds=0, refine=False).estimator.utility
        ),
        "With the residual": lambda pairs: (
            fit_estimator(pairs, BradleyTerry(), refine=False).estimator.utility
        ),
        "Bradley-Terry network": train_bradley_terry,
    }
    print_header("Features", *methods)
    for dim in dims:
        results = []
        for seed in range(seeds):
            generator = torch.manual_seed(seed)
            training, test = (
                simulate_pairs(wavy_utility, torch.randn(2, count, dim), generator)
                for count in (num_pairs, 50_000)
            )
            fitted = [timed(fit_fn, training) for fit_fn in methods.values()]
            truth = information_gain(wavy_utility, test)
            results.append(
                [(information_gain(fn, test) / truth, seconds) for fn, seconds in fitted]
            )
        cells = [
            f"{share.mean():.0%} ({share.min():.0%} to {share.max():.0%}), {seconds.mean():.0f} s"
            for share, seconds in np.array(results).transpose(1, 2, 0)
        ]
        print_row(dim, *cells)


if __name__ == "__main__":
    auto_cli(main)
