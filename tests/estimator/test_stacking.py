import pytest
import torch

from probreward.estimator.stacking import stack
from probreward.evaluation.numeric import simulate_pairs
from probreward.tempering.choice import BradleyTerry


def weights_for(columns, focus):
    """Column 0 is the true utility, and the rest are stacked."""
    pairs = simulate_pairs(lambda x: x[:, 0], columns.double(), torch.manual_seed(1))
    return stack(
        torch.stack([pairs.winners, pairs.losers])[..., 1:], pairs.weights, BradleyTerry(), focus
    )[0]


def test_a_sharp_member_is_flattened_and_a_useless_one_dropped():
    truth, useless = torch.randn(2, 2, 20_000, generator=torch.manual_seed(0))
    weights = weights_for(torch.stack([truth, 2 * truth, useless], dim=-1), False)
    assert weights.tolist() == pytest.approx([0.5, 0], abs=0.03)


def test_focus_keeps_errors_in_the_depths_from_flattening_the_top():
    truth = -60 * torch.rand(2, 50_000, generator=torch.manual_seed(0))
    columns = torch.stack([truth, truth * (1 + 0.1 * torch.randn_like(truth))], dim=-1)
    assert weights_for(columns, focus=False) < 0.5
    assert weights_for(columns, focus=True).item() == pytest.approx(1, abs=0.2)
