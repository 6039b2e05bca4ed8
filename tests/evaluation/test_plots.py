import io

import numpy as np

from probreward.evaluation.plots import corner_plot, planar_plot


def test_the_corner_plot_shows_names_as_text(belief):
    figure = corner_plot(belief, ["$ per $\\bad", "height"], num_samples=1000)
    figure.savefig(io.BytesIO())
    assert [axes.get_xlabel() for axes in figure.axes] == ["", "$ per $\\bad", "height"]


def test_the_planar_plot_puts_the_moon_where_it_is(belief):
    mesh = planar_plot(belief).axes[0].collections[0]
    peak = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    np.testing.assert_allclose(mesh.get_coordinates()[peak], [-2, 0], atol=0.5)
