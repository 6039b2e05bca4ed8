import pickle

import numpy as np
import pytest
import torch

from probreward import RewardModel
from tests import tiny


def test_the_callable_gives_the_models_rewards_even_pickled_or_under_autocast(model):
    prompts, completions, _ = tiny.columns(tiny.preferences(8, seed=2))
    reward_func = pickle.loads(pickle.dumps(model.as_reward_func()))
    with torch.autocast("cpu", torch.float16):
        rewards = reward_func(prompts=prompts, completions=completions, completion_ids=[], topic=[])
    assert rewards == model.reward(prompts, completions).tolist()
    assert not isinstance(reward_func, torch.nn.Module)


def test_a_rollout_that_cannot_be_read_gets_the_floor_but_such_a_prompt_is_an_error(model, caplog):
    broken = [tiny.assistant("kind", tool_calls=[{"no name": 1}])]
    reward_func = model.as_reward_func()
    assert reward_func(["question"], [broken]) == reward_func(["question"], [""])
    assert "is not a tool call" in caplog.text
    with pytest.raises(ValueError, match="is not a tool call"):
        reward_func([broken], ["kind"])


def test_an_overlong_rollout_gets_the_floor_and_is_logged(model):
    logged, completions = {}, ["kind " * 40_000, "", "", "it is very rude"]
    rewards = model.as_reward_func()(["question"] * 4, completions, log_metric=logged.__setitem__)
    assert rewards[0] == rewards[1] < rewards[3]
    assert logged.pop("probreward/std") > 0
    assert logged == {
        "probreward/too_long": 0.25,
        "probreward/empty": 0.5,
        "probreward/outside_support": 0.75,
    }


def test_the_callable_takes_the_options_of_reward(model):
    texts, options = (["question"], ["a kind answer"]), {"std_penalty": 2, "length_neutral": True}
    found = model.as_reward_func(**options)(*texts)
    assert found == model.reward(*texts, **options).tolist() != model.reward(*texts).tolist()


@pytest.mark.parametrize("seed", range(2))
def test_a_model_of_random_labels_is_refused_unless_allowed(encoder, seed):
    rows = tiny.preferences(400, seed, utility_fn=lambda answer: 0.0)
    model = RewardModel.fit(rows, encoder=encoder, progress=False)
    with pytest.raises(ValueError, match=r"Nothing was learned.*allow_unlearned=True"):
        model.as_reward_func()
    assert np.isfinite(model.as_reward_func(allow_unlearned=True)(["question"], ["kind"])).all()
