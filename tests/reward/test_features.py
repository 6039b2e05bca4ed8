import torch

from probreward.encoding.encoded import Encoded
from probreward.reward.features import FeatureMap

RIVALS = torch.arange(200).view(2, -1)


def summary(pools, style=0.0, num_tokens=5, output=0.0):
    ones = torch.ones(len(pools))
    return Encoded(pools, ones, (num_tokens * ones).long(), output * ones, (style * ones)[:, None])


def test_what_never_moved_in_training_cannot_swamp_the_rest():
    pools = torch.randn(200, 3, 2, 12, generator=torch.manual_seed(0))
    pools[..., 0] = 7.0
    feature_map = FeatureMap.fit(summary(pools), [1, 2], RIVALS)
    assert feature_map.of_layers(summary(pools + 0.01, style=100.0, num_tokens=6)).abs().max() < 6
    assert not feature_map.of_layers(summary(0 * pools, num_tokens=0)).any()
    assert feature_map.start is None


def test_the_ends_keep_what_tells_rivals_apart_and_not_what_they_share():
    pools = torch.randn(200, 3, 1, 12, generator=torch.manual_seed(0))
    pools[100:, 1:, :, 3:] = pools[:100, 1:, :, 3:]
    axes = FeatureMap.fit(summary(pools), [1], RIVALS).end_axes
    assert axes[3:].abs().max() < 1e-4 < axes[:3].norm(dim=0).min()


def test_ends_far_from_the_training_answers_are_drawn_in():
    pools = torch.randn(200, 3, 1, 12, generator=torch.manual_seed(0))
    feature_map = FeatureMap.fit(summary(pools), [1], RIVALS)
    pools[:, 1:] += 1000
    assert feature_map.of_layers(summary(pools)).abs().max() < 6


def test_the_start_gives_a_reward_models_output_back():
    encoded = summary(torch.randn(200, 3, 1, 12), output=torch.linspace(-5, 5, 200))
    feature_map = FeatureMap.fit(encoded, [1], RIVALS)
    torch.testing.assert_close(feature_map.of_layers(encoded) @ feature_map.start, encoded.output)
