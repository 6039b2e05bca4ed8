from math import inf

import torch

from probreward.belief.space import Space


def test_the_smooth_clamp_inverts_and_has_its_stated_slope():
    bounds = torch.tensor([[-1, 0.5], [0, inf], [-inf, 2], [-inf, inf]], dtype=torch.float64)
    space = Space(torch.zeros(4).double(), torch.ones(4).double(), bounds)
    y = torch.randn(200, 4, dtype=torch.float64, generator=torch.manual_seed(0))

    assert space.contains(space.restore(space.bound(50 * y))).all()
    torch.testing.assert_close(space.unbound(space.bound(y)), y, atol=1e-6, rtol=0)
    slopes = torch.func.grad(lambda y: space.bound(y).sum())(y)
    torch.testing.assert_close(space.log_slope(y), slopes.log().sum(dim=1), atol=1e-6, rtol=0)
