"""Recovering known densities: the table of Mikkola, Acerbi and Klami (2026), and beyond it."""

import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from common import print_header, print_row
from jsonargparse import auto_cli
from threadpoolctl import threadpool_limits

from probreward import BeliefDensity
from probreward.evaluation.distances import mean_marginal_variation, wasserstein
from probreward.evaluation.targets import (
    PAPER_CHOICE,
    KnownBelief,
    further_targets,
    gaussian,
    paper_targets,
)
from probreward.tempering.choice import ChoiceModel, Exponential

# W1 and MMTV in the paper's Table 1, in the order of `paper_targets`.
PAPER = np.array(
    [
        [0.37, 0.44, 0.39, 1.40, 1.09, 1.28, 1.33, 5.00],
        [0.22, 0.14, 0.26, 0.44, 0.22, 0.16, 0.26, 0.13],
    ]
).T
NUM_COMPARED = 3000
# The same variance as the paper's Gumbel noise.
EXPONENTIAL = Exponential(1.0)
Part = Literal["table", "ablation", "shapes", "pairs", "dimension", "noise"]


def errors(samples: Any, target: KnownBelief) -> list[float]:
    ours, truth = np.asarray(samples[:NUM_COMPARED]), target.sample_fn(NUM_COMPARED).numpy()
    return [wasserstein(ours, truth), mean_marginal_variation(ours, truth)]


def fit(
    target: KnownBelief,
    seed: int,
    per_dim: int = 1000,
    choice: ChoiceModel = PAPER_CHOICE,
    **options: Any,
) -> BeliefDensity:
    torch.manual_seed(seed)
    pairs = target.compare(per_dim * target.dim, choice)
    return BeliefDensity.fit(pairs.winners, pairs.losers, target.bounds, seed=seed, **options)


def run(target: KnownBelief, seeds: int, **settings: Any) -> np.ndarray:
    """Mean W1, MMTV, and CPU seconds to fit and draw 4,000 samples."""
    results = []
    for seed in range(seeds):
        start = time.process_time()
        samples = fit(target, seed, **settings).sample(4000)
        seconds = time.process_time() - start
        results.append([*errors(samples, target), seconds])
    return np.mean(results, axis=0)


def cell(figures: Any) -> str:
    return f"{figures[0]:.2f} / {figures[1]:.2f}"


def unfitted(target: KnownBelief) -> list[str]:
    """The errors of the candidates themselves, and of a second true sample."""
    draws = target.candidates.sample((NUM_COMPARED,)), target.sample_fn(NUM_COMPARED)
    return [cell(errors(each, target)) for each in draws]


def over_paper(results: Any) -> str:
    return cell(np.exp(np.log(np.array(results)[:, :2] / PAPER).mean(axis=0)))


def table(seeds: int) -> None:
    print_header("Target", "Paper", "probreward", "Seconds")
    results = []
    for (name, target), paper in zip(paper_targets().items(), PAPER, strict=True):
        results.append(run(target, seeds))
        print_row(name, cell(paper), cell(results[-1]), f"{results[-1][2]:.0f}")
    print_row("Geometric mean over the paper's", "", over_paper(results), "")


def ablation(seeds: int) -> None:
    print_header('method="score"', "Field", "Constant", "None", "Seconds to fit")
    results = []
    for name, target in paper_targets().items():
        found, seconds = [], 0.0
        for seed in range(seeds):
            start = time.process_time()
            field = fit(target, seed, method="score")
            seconds += (time.process_time() - start) / seeds
            beliefs = field, field.with_tempering("constant"), field.with_tempering("none")
            found.append([errors(each.sample(NUM_COMPARED), target) for each in beliefs])
        results.append(np.mean(found, axis=0))
        print_row(name, *map(cell, results[-1]), f"{seconds:.0f}")
    print_row("Geometric mean over the paper's", *map(over_paper, np.swapaxes(results, 0, 1)), "")


def against_candidates(targets: dict[str, KnownBelief], seeds: int) -> None:
    print_header("Target", "probreward", "Candidates", "True samples", "Seconds")
    for name, target in targets.items():
        result = run(target, seeds)
        print_row(name, cell(result), *unfitted(target), f"{result[2]:.0f}")


def pairs(seeds: int) -> None:
    counts = 25, 100, 10_000
    print_header("Target", "Candidates", *(f"{count:,} d pairs" for count in counts))
    for name in ("Onemoon", "Mixture 4"):
        target = paper_targets()[name]
        cells = [cell(run(target, seeds, per_dim=count)) for count in counts]
        print_row(name, unfitted(target)[0], *cells)


def noise(seeds: int) -> None:
    print_header("Exponential annotator", "Fitted as exponential", "Fitted as Bradley-Terry")
    for name in ("Onemoon", "Gaussian 4"):
        target = paper_targets()[name]
        right = run(target, seeds, choice=EXPONENTIAL, choice_model="exponential", choice_noise=1.0)
        print_row(name, cell(right), cell(run(target, seeds, choice=EXPONENTIAL)))


PARTS: dict[str, Callable[[int], None]] = {
    "table": table,
    "ablation": ablation,
    "shapes": lambda seeds: against_candidates(further_targets(), seeds),
    "pairs": pairs,
    "dimension": lambda seeds: against_candidates(
        {f"Gaussian {dim}": gaussian(dim) for dim in (8, 32, 64)}, seeds
    ),
    "noise": noise,
}


def main(parts: tuple[Part, ...] = ("table", "ablation"), seeds: int = 3) -> None:
    """Print W1 / MMTV, as means over seeds, on one core.

    Args:
        parts: What to run. The default is the paper's table with its ablations.
        seeds: Repeats, each with new pairs.
    """
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for part in parts:
            PARTS[part](seeds)


if __name__ == "__main__":
    auto_cli(main)
