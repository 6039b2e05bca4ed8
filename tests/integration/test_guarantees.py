"""Faults that users of other reward models report, where no one module's tests show them."""

import numpy as np
import pytest
import torch

from probreward import RewardModel
from probreward.data.messages import Renderer
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoder import Encoder
from tests import tiny

PROMPTS, CHOSEN, _ = tiny.columns(tiny.preferences(300, seed=1))


@pytest.mark.parametrize("model_type", ["llama", "bloom"], ids=["packed", "padded"])
@pytest.mark.parametrize(
    "tokens",
    [{"bare": True, "pad_token_id": None}, {"pad_token_id": 2}],
    ids=["no pad", "pad is EOS"],
)
def test_the_pad_token_and_the_rest_of_the_call_do_not_matter(rows, tmp_path, model_type, tokens):
    encoder = tiny.save_model(tmp_path, model_type, **tokens)
    model = RewardModel.fit(
        rows[:200], encoder=encoder, layers=[2], residual=False, method="score", progress=False
    )
    reward_func, answers = (
        model.as_reward_func(allow_unlearned=True),
        [a * (1 + i) for i, a in enumerate(CHOSEN[:8])],
    )
    alone = [reward_func(["question"], [answer])[0] for answer in answers]
    np.testing.assert_allclose(reward_func(["question"] * 8, answers), alone, atol=0.005)


def test_half_precision_rounds_an_answer_alike_alone_and_in_its_group(policy):
    encoder = Encoder(EncoderConfig(encoder=policy, precision="bfloat16"))
    exact = Encoder(EncoderConfig(encoder=policy, precision="float32"))
    group = [Renderer().candidate("question " * 40, answer) for answer in CHOSEN[:8]]
    alone = torch.cat([encoder.encode([each], [3]).states for each in group])
    together, truth = (each.encode(group, [3]).states for each in (encoder, exact))
    assert (together - alone).norm() < 0.5 * (together - truth).norm()


def test_half_precision_makes_no_ties(model_folder, monkeypatch):
    monkeypatch.setattr("probreward.reward.fingerprint.TOLERANCE", 1.0)
    rewards = RewardModel.from_pretrained(model_folder, precision="bfloat16").reward(
        PROMPTS, CHOSEN
    )
    assert len(set(rewards)) == len(PROMPTS)


def test_the_policys_token_ids_are_not_read(model):
    reward_func = model.as_reward_func()
    with_ids = reward_func(prompts=["question"], completions=["kind"], completion_ids=[[10**9]])
    assert with_ids == model.reward("question", "kind").tolist()
