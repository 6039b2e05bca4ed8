import pickle

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from probreward import RewardModel, evaluate
from probreward.data.messages import Renderer
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoder import Encoder
from probreward.evaluation.simulated import simulate_comparisons
from probreward.reward import adapting
from tests import tiny

QUICK = {"residual": False, "method": "score", "progress": False}
NEW = tiny.preferences(400, seed=1)
PROMPTS, CHOSEN, _ = tiny.columns(NEW)


def test_an_adapted_encoder_learns_more_and_is_saved_with_its_model(rows, encoder, tmp_path):
    adapted = RewardModel.fit(
        rows, encoder=encoder, lora_rank=4, lora_epochs=3, lora_learning_rate=3e-3, **QUICK
    )
    adapted.save_pretrained(tmp_path)

    frozen = RewardModel.fit(rows, encoder=encoder, lora_rank=4, lora_learning_rate=1e-9, **QUICK)
    assert evaluate([adapted, frozen], NEW, num_probed=0).metrics["differences"][0]["log_loss"] < 0
    assert (adapted.report.num_pairs, adapted.report.num_adapter_pairs) == (240, 960)
    assert evaluate(adapted, rows, num_probed=0).metrics["num_seen_pairs"] == 1200
    rewards = adapted.reward(PROMPTS, CHOSEN)
    np.testing.assert_allclose(
        RewardModel.from_pretrained(tmp_path).reward(PROMPTS, CHOSEN), rewards, atol=1e-4
    )
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(adapted.as_reward_func()))(PROMPTS, CHOSEN), rewards, atol=1e-4
    )


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_a_killed_run_resumes_and_the_merged_adapter_is_the_trained_one(
    rows, tmp_path, monkeypatch, model_type
):
    options = {
        "encoder": tiny.save_model(tmp_path / "e", model_type),
        "lora_rank": 2,
        "layers": [2],
        "device": "cpu",
    }
    options |= {
        "precision": "float32",
        "lora_learning_rate": 0.01,
        "cache_dir": str(tmp_path),
        **QUICK,
    }
    steps, update = [], adapting.Adapting._update

    def counted(self, rate):
        steps.append(self)
        if len(steps) == 13 + 6:
            raise KeyboardInterrupt
        update(self, rate)

    monkeypatch.setattr(adapting.Adapting, "_update", counted)
    monkeypatch.setattr(adapting, "CHECKPOINT_SECONDS", 0)
    unbroken = RewardModel.fit(rows[:500], cache=False, **options)
    with pytest.raises(KeyboardInterrupt):
        RewardModel.fit(rows[:500], **options)
    resumed = RewardModel.fit(rows[:500], **options)

    assert len(steps) == 2 * 13 + 1
    torch.testing.assert_close(resumed.scorer.encoder.adapter, unbroken.scorer.encoder.adapter)
    texts = resumed.scorer.candidates(PROMPTS[:5], CHOSEN[:5])
    frozen = Encoder(EncoderConfig(encoder=options["encoder"], device="cpu", precision="float32"))
    merged, trained, before = (
        e.encode(texts, [2]).states for e in (resumed.scorer.encoder, steps[-1].encoder, frozen)
    )
    assert (merged - trained).norm() < 1e-3 * (merged - before).norm()


def test_too_few_pairs_to_adapt_on_are_refused(rows, encoder):
    with pytest.raises(ValueError, match="Leave `lora_rank` unset"):
        RewardModel.fit(rows[:100], encoder=encoder, lora_rank=2)


def test_a_reward_model_as_the_encoder_keeps_its_reward_from_100_labels(tmp_path):
    folder = tiny.save_model(
        tmp_path / "e",
        "llama",
        auto_class=AutoModelForSequenceClassification,
        num_labels=1,
        initializer_range=0.3,
    )
    existing = Encoder(EncoderConfig(encoder=folder))

    def own(answers):
        return existing.encode(
            [Renderer().candidate("question", a) for a in answers], [1]
        ).output.numpy()

    utilities = dict(zip(CHOSEN, own(CHOSEN).tolist(), strict=True))
    labels = simulate_comparisons(
        ["question"] * 100,
        np.reshape(CHOSEN[:200], (100, 2)).tolist(),
        np.random.default_rng(0),
        utilities.get,
    )
    RewardModel.fit(labels, encoder=folder, **QUICK).save_pretrained(tmp_path / "m")
    model = RewardModel.from_pretrained(tmp_path / "m")

    reward, _, inside = model.predict("question", CHOSEN[200:])
    assert np.corrcoef(reward[inside], own(CHOSEN[200:])[inside])[0, 1] > 0.999
    assert "the head added nothing clear" in str(model.report)
    assert not RewardModel.fit(
        labels, encoder=folder, start_from_output=False, **QUICK
    ).scorer.encoder.backbone.has_output


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_answers_to_one_prompt_are_divided_and_counted_in_any_mode(encoder, mode):
    generator = np.random.default_rng(0)
    pairs = [generator.choice(CHOSEN[:150], 2, replace=False).tolist() for _ in range(700)]
    rows = simulate_comparisons(["question"] * 700, pairs, generator, tiny.utility)
    with mode():
        report = RewardModel.fit(
            rows, encoder=encoder, lora_rank=1, lora_epochs=0.1, **QUICK
        ).report
    assert 140 <= report.num_pairs < 200
    assert report.num_pairs + report.num_adapter_pairs + sum(report.left_out.values()) == 700
