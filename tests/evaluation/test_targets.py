import pytest
import torch

from probreward.evaluation.distances import mean_marginal_variation, wasserstein
from probreward.evaluation.targets import further_targets, paper_targets

TARGETS = paper_targets() | further_targets()


@pytest.mark.parametrize("name", [name for name in TARGETS if name != "Skewed 3"])
def test_samples_follow_log_prob(name):
    # Stein's identity: E[(x - mean) * score] = -1 in each coordinate, if p vanishes at the edges.
    torch.manual_seed(0)
    target = TARGETS[name]
    x = target.sample_fn(20_000).requires_grad_()
    (score,) = torch.autograd.grad(target.log_prob_fn(x).sum(), x)
    products = ((x - x.mean(dim=0)) * score).detach()
    assert ((products.mean(dim=0) + 1).abs() < 0.02 + 4 * products.std(dim=0) / 20_000**0.5).all()


def test_distances_of_a_shifted_sample():
    x = torch.rand(400, 2, generator=torch.manual_seed(0)).double().numpy()
    shift = torch.tensor([3.0, 0.0]).numpy()
    assert wasserstein(x, x + shift) == pytest.approx(3)
    assert mean_marginal_variation(x, x + shift) == pytest.approx(0.5)
