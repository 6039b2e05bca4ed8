"""Pictures of a belief."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from probreward.belief.density import BeliefDensity, Floats

NUM_BINS = 40
GRID_SIZE = 150


def corner_plot(
    belief: BeliefDensity, names: Sequence[str] | None = None, num_samples: int = 20_000
) -> Figure:
    """Draw each variable's marginal, and below those each pair's, over the candidates' range."""
    labels, samples = _labels(names, belief), belief.sample(num_samples, seed=0)
    return corner_plot_of(samples, labels, belief.log_scale, belief.candidate_range)


def corner_plot_of(
    samples: Floats, labels: Sequence[str], log_scale: NDArray[np.bool_], ranges: Floats
) -> Figure:
    """Draw samples, shape (n, dim), on axes that span at least `ranges`, shape (dim, 2)."""
    dim = len(labels)
    # Bins span the samples and not the axes, so that a narrow belief keeps its detail.
    edges = [
        (np.geomspace if is_log else np.linspace)(values.min(), values.max(), NUM_BINS + 1)
        for values, is_log in zip(samples.T, log_scale, strict=True)
    ]
    spans = [
        (min(low, e[0]), max(high, e[-1])) for (low, high), e in zip(ranges, edges, strict=True)
    ]
    figure = Figure(figsize=(min(2 + 1.6 * dim, 6 + 0.8 * dim),) * 2, layout="constrained")
    grid = figure.add_gridspec(dim, dim)
    for row, column in np.transpose(np.tril_indices(dim)).tolist():
        axes = figure.add_subplot(grid[row, column])
        _set_axis(axes, "x", labels[column], spans[column], log_scale[column])
        if column == row:
            axes.hist(samples[:, row], edges[row].tolist(), histtype="stepfilled")
            axes.set_yticks([])
        else:
            _set_axis(axes, "y", labels[row], spans[row], log_scale[row])
            _draw_joint(axes, samples[:, [column, row]], [edges[column], edges[row]])
        axes.label_outer()
    return figure


def _set_axis(axes: Axes, side: str, label: str, span: tuple[float, float], is_log: bool) -> None:
    axes.set(**{f"{side}scale": "log" if is_log else "linear", f"{side}lim": span})
    axis, decades = getattr(axes, f"{side}axis"), is_log and np.log10(span[1] / span[0])
    axis.set_label_text(textwrap.fill(label, 22, max_lines=3), parse_math=False)
    if decades < 1:
        axis.set_major_locator(MaxNLocator(3))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 3) if decades < 2.5 else (1,), numticks=4))
    axis.set_major_formatter("{x:g}")
    axis.set_tick_params(labelsize=8)
    axis.set_minor_locator(NullLocator())


def _draw_joint(axes: Axes, points: Floats, edges: list[Floats]) -> None:
    counts = np.histogramdd(points, edges)[0]
    bins = np.column_stack([*map(np.digitize, points.T, edges)])
    widths = bins.std(axis=0) * len(points) ** (-1 / 6)  # Scott's rule
    mesh = axes.pcolormesh(*edges, gaussian_filter(counts, widths).T, cmap="Blues", vmin=0)
    axes.set_facecolor(mesh.cmap(0.0))


def planar_plot(belief: BeliefDensity, names: Sequence[str] | None = None) -> Figure:
    """Draw the belief, the winners' density and the tempering field, over the candidates' range."""
    if belief.dim != 2:
        raise ValueError(f"The belief has {belief.dim} variables, not two. Use `corner_plot`.")
    labels = _labels(names, belief)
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


def _labels(names: Sequence[str] | None, belief: BeliefDensity) -> Sequence[str]:
    dim = belief.dim
    if names is not None and len(names) != dim:
        raise ValueError(f"There are {len(names)} names for {dim} variables. Give one for each.")
    return names or belief.names or [f"x{index + 1}" for index in range(dim)]
