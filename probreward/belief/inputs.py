"""Checking the arrays that users pass."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import ks_2samp
from torch import Tensor
from torch.distributions import Distribution

from probreward.belief.space import Space

MAX_DIMENSION = 64
NUM_DRAWS = 5000


def read_array(values: ArrayLike, name: str) -> Tensor:
    try:
        array = values.detach().cpu() if isinstance(values, Tensor) else values
        return torch.tensor(np.ascontiguousarray(array, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` is not a table of numbers ({error}). Give one.") from error


def column_names(table: ArrayLike) -> list[str]:
    """Those of a data frame. An array has none."""
    return [str(name) for name in getattr(table, "columns", [])]


def in_order(table: Any, names: list[str]) -> ArrayLike:
    """Pick a data frame's columns by name, if it has these."""
    own = column_names(table)
    if names and own != names and set(names) <= set(own):
        return table[[table.columns[own.index(name)] for name in names]]
    return table


def read_pairs(winners: ArrayLike, losers: ArrayLike) -> Tensor:
    """Return the winners and the losers, shape (2, n, dim)."""
    first = read_array(winners, "winners")
    second = read_array(in_order(losers, column_names(winners)), "losers")
    if first.shape != second.shape or first.ndim != 2 or not first.shape[1]:
        raise ValueError(
            f"`winners` has the shape {tuple(first.shape)} and `losers` {tuple(second.shape)}. "
            "Give both as (pairs, variables), with the rivals in the same row."
        )
    if first.shape[1] > MAX_DIMENSION:
        raise ValueError(
            f"There are {first.shape[1]} variables, and the limit is {MAX_DIMENSION}. "
            "Give one row for each pair, or fewer variables."
        )
    sides = torch.stack([first, second])
    _refuse(sides, ~sides.isfinite(), "is not finite. Correct or remove that pair.")
    constant = (sides == sides[:1, :1]).flatten(0, 1).all(dim=0)
    if len(first) > 1 and constant.any():
        raise ValueError(
            f"Column {int(constant.nonzero()[0])} is constant, so the comparisons say nothing "
            "about it. Remove it."
        )
    return sides


def read_groups(groups: ArrayLike | None, count: int) -> Tensor:
    """Number each pair's question from 0. By default, every pair is a question of its own."""
    if groups is None:
        return torch.arange(count)
    if (labels := np.asarray(groups)).shape != (count,):
        raise ValueError(
            f"`groups` has the shape {labels.shape}. Give one label for each of the {count} pairs."
        )
    return torch.from_numpy(np.unique(labels.astype(str), return_inverse=True)[1])


def read_space(
    bounds: ArrayLike | None, log_scale: ArrayLike | None, known: Distribution | None, sides: Tensor
) -> Space:
    dim = sides.shape[-1]
    flags = np.zeros(dim, dtype=bool) if log_scale is None else np.asarray(log_scale)
    if flags.shape != (dim,) or flags.dtype != bool:
        raise ValueError(
            f"`log_scale` is {flags.tolist()}. Give True or False for each of the {dim} variables."
        )
    is_log, limits = torch.tensor(flags), _read_bounds(bounds, known, sides)
    _refuse(sides, is_log & (sides <= 0), "has no logarithm. Give that variable a linear scale.")
    limits[is_log] = limits[is_log].clamp(min=0)
    return Space.around(sides.flatten(0, 1), limits, is_log)


def _read_bounds(bounds: ArrayLike | None, known: Distribution | None, sides: Tensor) -> Tensor:
    """Return bounds of shape (dim, 2): those given, or else those of a known lambda."""
    dim = sides.shape[-1]
    if bounds is None:
        support = getattr(known, "support", None)
        support = getattr(support, "base_constraint", support)
        ends = getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)
        bounds = torch.stack([read_array(end, "candidates").expand(dim) for end in ends], dim=1)
    limits = read_array(bounds, "bounds")
    if limits.shape != (dim, 2) or not (limits[:, 0] < limits[:, 1]).all():
        raise ValueError(
            f"`bounds` is {limits.tolist()}. Give one [low, high] for each of the {dim} variables, "
            "with low below high. Either may be infinite."
        )
    outside = (sides < limits[:, 0]) | (sides > limits[:, 1])
    _refuse(sides, outside, "is outside the bounds. Widen them, or remove that pair.")
    return limits


def read_points(x: ArrayLike, dim: int) -> Tensor:
    """Return points of shape (n, dim). A single one may be given as a vector."""
    points = read_array(x, "x")
    points = points.view(-1, dim) if points.ndim == 1 and dim in (1, len(points)) else points
    if points.ndim != 2 or points.shape[1] != dim:
        raise ValueError(f"`x` has the shape {tuple(points.shape)}. Give it as (points, {dim}).")
    if points.isnan().any():
        raise ValueError(f"`x` has NaN in row {int(points.isnan().nonzero()[0, 0])}. Remove it.")
    return points


def draw_candidates(known: Distribution, sides: Tensor, seed: int) -> Tensor:
    """Sample a known lambda. Draws can be modelled and saved, where the object could not."""
    dim = sides.shape[-1]
    if not isinstance(known, Distribution):
        raise ValueError(
            f"`candidates` is a {type(known).__name__}. Give a `torch.distributions` object, "
            "or leave it out to learn it from the pairs."
        )
    if (size := (known.batch_shape + known.event_shape).numel()) != dim:
        raise ValueError(
            f"`candidates` is a distribution of {size} variables, and the pairs have {dim}. "
            "Give the distribution of one candidate."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        draws = known.sample((NUM_DRAWS,)).reshape(-1, dim).double().cpu()
    test = ks_2samp(draws, sides.flatten(0, 1).unique(dim=0), method="asymp")
    if unlike := np.flatnonzero((test.statistic > 0.25) & (test.pvalue < 1e-6)).tolist():
        raise ValueError(
            f"Column {unlike[0]} of the pairs was not drawn from `candidates`. Check its units, "
            "or leave `candidates` out to learn it from the pairs."
        )
    return draws


def _refuse(sides: Tensor, faulty: Tensor, complaint: str) -> None:
    if faulty.any():
        side, row, column = faulty.nonzero()[0].tolist()
        name, value = ("winners", "losers")[side], float(sides[side, row, column])
        raise ValueError(f"{name}[{row}, {column}] = {value} {complaint}")
