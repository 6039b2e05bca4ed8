import pytest
import torch
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal

from probreward.diffusion.langevin import sample_annealed_langevin


def test_separate_modes_get_their_weights_and_their_widths():
    generator = torch.manual_seed(0)
    means, scales = torch.tensor([[-2.0, 0.0], [2.0, 0.0]]), torch.tensor([[0.3, 0.3], [0.1, 0.2]])
    target = MixtureSameFamily(
        Categorical(torch.tensor([0.2, 0.8])), Independent(Normal(means, scales), 1)
    )
    start = Independent(Normal(torch.zeros(2), 2.0), 1)

    x = sample_annealed_langevin(target.log_prob, start.log_prob, start.sample((8000,)), generator)

    right = x[:, 0] > 0
    assert right.float().mean() == pytest.approx(0.8, abs=0.03)
    torch.testing.assert_close(
        torch.stack([x[~right].std(0), x[right].std(0)]), scales, rtol=0.07, atol=0
    )
    assert len(x.unique(dim=0)) > 0.99 * len(x)
