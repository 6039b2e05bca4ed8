import torch

from probreward.estimator.pairs import Pairs
from probreward.reward.features import FeatureMap, choose_band, layers_to_try


def test_held_out_pairs_find_the_layer_that_knows():
    torch.manual_seed(0)
    states = torch.randn(1000, 6, 10)
    states[:500, 2, 0] += 1
    ids, hashes = torch.arange(1000).view(2, -1), torch.arange(500).expand(2, -1)
    assert choose_band(
        states, torch.randint(1, 50, (1000,)), lambda x: Pairs(*x[ids], hashes)
    ) == slice(2, 3)


def test_a_dimension_that_never_moved_cannot_swamp_the_rest():
    states = torch.randn(200, 2, 10, generator=torch.manual_seed(0))
    states[..., 0] = 7.0
    feature_map = FeatureMap.fit(states, torch.full((200,), 5), [1, 2])

    moved = feature_map(((states + 0.01) * feature_map.mix).sum(dim=1), torch.full((200,), 6))

    assert moved.abs().max() < 5


def test_a_deep_model_offers_evenly_spaced_layers():
    assert layers_to_try(3) == [1, 2, 3]
    assert layers_to_try(36) == list(range(3, 37, 3))
