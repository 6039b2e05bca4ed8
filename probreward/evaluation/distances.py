"""Distances between two sets of samples, each of shape (n, dim)."""

import numpy as np
import ot
from scipy.spatial.distance import cdist

from probreward.metrics import Floats

NUM_BINS = 40


def wasserstein(first: Floats, second: Floats) -> float:
    """The exact Wasserstein-1 distance."""
    return float(ot.emd2([], [], cdist(first, second), numItermax=10**8))


def mean_marginal_variation(first: Floats, second: Floats) -> float:
    """MMTV: the total variation between binned marginals, averaged over dimensions."""
    distances = []
    for sides in zip(first.T, second.T, strict=True):
        edges = np.histogram_bin_edges(np.concatenate(sides), NUM_BINS)
        shares = [np.histogram(side, edges)[0] / len(side) for side in sides]
        distances.append(np.abs(shares[0] - shares[1]).sum() / 2)
    return float(np.mean(distances))
