import torch
from torch.distributions import MultivariateNormal

from probreward.diffusion.gaussian import Gaussian
from probreward.diffusion.ode import exact_divergence


def test_closed_forms_match_torch_and_autograd():
    torch.manual_seed(0)
    factor, x = torch.randn(2, 4, 4, dtype=torch.float64)
    mean, sigma = x.mean(dim=0), torch.tensor(0.7, dtype=torch.float64)
    gaussian = Gaussian.from_moments(mean, factor @ factor.T)
    diffused = MultivariateNormal(mean, factor @ factor.T + sigma**2 * torch.eye(4).double())

    torch.testing.assert_close(gaussian.log_prob(x, sigma), diffused.log_prob(x))
    torch.testing.assert_close(gaussian.log_probs(x, sigma[None])[:, 0], diffused.log_prob(x))
    gradient = torch.func.grad(lambda x: diffused.log_prob(x).sum())(x)
    torch.testing.assert_close(gaussian.score(x, sigma), gradient)
    divergence = exact_divergence(gaussian.score, x, sigma)
    torch.testing.assert_close(gaussian.divergence(x, sigma), divergence)
