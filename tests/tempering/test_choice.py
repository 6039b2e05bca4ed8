import numpy as np
import pytest
import torch

from probreward.tempering.choice import BradleyTerry, Exponential


@pytest.mark.parametrize(
    ("kind", "noise"), [(BradleyTerry, "gumbel"), (Exponential, "exponential")]
)
def test_win_probability_is_that_of_the_noisy_utilities(kind, noise):
    first, second = getattr(np.random.default_rng(0), noise)(scale=0.7, size=(2, 200_000))
    gaps = np.array([-2.0, -0.3, 0.0, 0.5, 1.5])
    observed = (gaps[:, None] + first > second).mean(axis=1)

    predicted = kind(0.7).log_win(torch.from_numpy(gaps)).exp()

    np.testing.assert_allclose(predicted, observed, atol=4 * 0.5 / 200_000**0.5)


@pytest.mark.parametrize("kind", [BradleyTerry, Exponential])
def test_slope_is_the_derivative_even_far_out(kind):
    gap = torch.tensor([-900.0, -1.0, 0.0, 0.2, 900.0], dtype=torch.float64)
    derivative = torch.func.grad(lambda gap: kind(0.7).log_win(gap).exp().sum())(gap)
    torch.testing.assert_close(kind(0.7).log_slope(gap).exp(), derivative)


@pytest.mark.parametrize("choice_noise", [0, -1, float("inf"), float("nan")])
def test_bad_choice_noise_is_refused(choice_noise):
    with pytest.raises(ValueError, match="positive, finite"):
        Exponential(choice_noise)
