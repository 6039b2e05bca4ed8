import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from probreward.diffusion.mixture import Mixture


def test_a_fitted_mixture_has_the_true_density_score_and_samples_under_diffusion():
    generator = torch.manual_seed(0)
    means = torch.tensor([[-2.0, 0.0], [2.0, 1.0]], dtype=torch.float64)
    covariances = torch.tensor([[[0.3, 0.2], [0.2, 0.3]], [[0.2, 0.0], [0.0, 0.5]]]).double()

    def diffused(sigma):
        parts = MultivariateNormal(means, covariances + sigma**2 * torch.eye(2))
        return MixtureSameFamily(Categorical(torch.tensor([0.3, 0.7]).double()), parts)

    mixture, _ = Mixture.fit(diffused(0).sample((5000,)), seed=0)
    x = mixture.sample(5000, generator, sigma=0.5)

    assert len(mixture.means) == 2
    assert (mixture.log_prob(x, 0.5) - diffused(0.5).log_prob(x)).abs().mean() < 0.05
    gradient = torch.func.grad(lambda x: mixture.log_prob(x, 0.5).sum())(x)
    torch.testing.assert_close(mixture.score(x, 0.5), gradient)
    torch.testing.assert_close(x.var(dim=0), diffused(0.5).variance, rtol=0.07, atol=0)
