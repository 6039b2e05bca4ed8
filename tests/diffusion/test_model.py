import torch
from torch.distributions import Gamma

from probreward.diffusion import mixture
from probreward.diffusion.model import DiffusionModel


def test_score_matching_learns_the_skew_that_one_gaussian_misses(monkeypatch):
    monkeypatch.setattr(mixture, "SIZES", (1,))
    generator, truth = torch.manual_seed(0), Gamma(torch.tensor(4.0).double(), 2.0)
    model, x = DiffusionModel.fit(truth.sample((10_000, 1)) - 2, seed=0), truth.sample((1000, 1))

    def error(log_prob):
        return (log_prob - truth.log_prob(x[:, 0])).abs().mean()

    assert error(model.log_prob(x - 2)) < 0.5 * error(model.mixture.log_prob(x - 2))
    assert 0.6 < model.sample(4000, generator).pow(3).mean() < 1.3  # 1 for this gamma
