"""Pictures of a belief."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from probreward.belief.density import BeliefDensity

NUM_BINS = 40
GRID_SIZE = 150


def corner_plot(
    belief: BeliefDensity, names: Sequence[str] | None = None, num_samples: int = 20_000
) -> Figure:
    """Draw each variable's marginal, and below those each pair's."""
    labels, samples = _labels(names, belief.dim), belief.sample(num_samples, seed=0)
    figure = Figure(figsize=(1 + 1.8 * belief.dim,) * 2, layout="constrained")
    grid = figure.subplots(belief.dim, belief.dim, sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        if column > row:
            axes.remove()
            continue
        if column == row:
            axes.hist(samples[:, row], NUM_BINS)
            axes.set_yticks([])
        else:
            axes.hist2d(samples[:, column], samples[:, row], NUM_BINS, cmap="Blues")
            axes.set_ylabel(labels[row], parse_math=False)
        axes.set_xlabel(labels[column], parse_math=False)
        axes.label_outer()
    return figure


def planar_plot(belief: BeliefDensity, names: Sequence[str] | None = None) -> Figure:
    """Draw the belief, the winners' density and the tempering field, over the candidates' range."""
    if belief.dim != 2:
        raise ValueError(f"The belief has {belief.dim} variables, not two. Use `corner_plot`.")
    labels = _labels(names, 2)
    across, up = (
        np.linspace(low, high, GRID_SIZE + 2)[1:-1] for low, high in belief.candidate_range
    )
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    panels = [
        ("Belief", np.exp(belief.log_prob(points)), None),
        ("Winner density", np.exp(belief.winner_log_prob(points)), None),
        ("Tempering field", belief.tempering(points), LogNorm()),
    ]
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (title, values, norm) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        mesh = axes.pcolormesh(across, up, values.reshape(GRID_SIZE, -1), norm=norm)
        figure.colorbar(mesh, ax=axes)
        axes.set_title(title)
        axes.set_xlabel(labels[0], parse_math=False)
        axes.set_ylabel(labels[1], parse_math=False)
        axes.label_outer()
    return figure


def _labels(names: Sequence[str] | None, dim: int) -> Sequence[str]:
    if names is not None and len(names) != dim:
        raise ValueError(f"There are {len(names)} names for {dim} variables. Give one for each.")
    return names or [f"x{index + 1}" for index in range(dim)]
