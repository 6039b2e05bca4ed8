import pytest
import torch

from probreward.estimator.pairs import Pairs
from probreward.reward.layers import choose_band, layers_to_try


@pytest.mark.parametrize(
    ("signal", "thrifty", "expected"),
    [
        ([0] * 3 + [1] + [0] * 8, True, [4]),
        ([0] * 6 + [1] * 6, True, range(7, 13)),
        ([1] * 6 + [1.01] * 6, True, [4, 5, 6]),
        ([1] * 6 + [1.01] * 6, False, range(7, 13)),
    ],
    ids=["low", "high", "high by a hair", "at any cost"],
)
def test_the_layer_that_knows_is_found_and_a_costly_one_must_clearly_win(signal, thrifty, expected):
    states = torch.randn(2, 500, 1, 10, generator=torch.manual_seed(0)).repeat(1, 1, 12, 1)
    states[..., 0] += torch.randn(2, 500, 12) * (torch.tensor(signal) == 0) * 3
    states[0, :, :, 0] += torch.tensor(signal)
    hashes = torch.arange(500).expand(2, -1)
    band = choose_band(12, lambda band: Pairs(*states[:, :, band].mean(dim=2), hashes), thrifty)
    assert band.stop in expected
    assert 0 not in signal[band]


def test_a_deep_model_offers_evenly_spaced_layers():
    assert layers_to_try(3) == [1, 2, 3]
    assert layers_to_try(36) == list(range(3, 37, 3))
