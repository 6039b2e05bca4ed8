import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit
from transformers import AutoModelForSequenceClassification

from probreward import RewardConfig, RewardModel
from probreward.evaluation.simulated import simulate_comparisons
from probreward.reward import fingerprint, survey
from tests import tiny
from tests.tiny import assistant, user

PROMPTS, CHOSEN, REJECTED = tiny.columns(tiny.preferences(400, seed=1))


def fit(rows, encoder, **options):
    return RewardModel.fit(
        rows, encoder=encoder, progress=False, **({"residual": False, "method": "score"} | options)
    )


def test_reward_gaps_are_the_annotators_in_nats(model):
    gaps = model.reward(PROMPTS, CHOSEN) - model.reward(PROMPTS, REJECTED)
    truth = [tiny.utility(a) - tiny.utility(b) for a, b in zip(CHOSEN, REJECTED, strict=True)]
    assert gaps.dtype == np.float32
    assert np.corrcoef(gaps, truth)[0, 1] > 0.75
    assert gaps @ truth / (gaps @ gaps) == pytest.approx(1, abs=0.2)
    np.testing.assert_array_equal(model.win_probability(PROMPTS, CHOSEN, REJECTED), expit(gaps))


def test_the_report_foretells_new_pairs_and_beats_length(model):
    probabilities, report = model.win_probability(PROMPTS, CHOSEN, REJECTED), model.report
    assert -np.log(probabilities).mean() == pytest.approx(report.held_out.log_loss.value, abs=0.07)
    assert report.held_out.log_loss.high < report.length_baseline.log_loss.low
    assert report.num_held_out == report.num_pairs == 1200


def test_the_mean_of_exp_reward_over_training_candidates_is_one(model, rows):
    prompts, chosen, rejected = tiny.columns(rows)
    assert np.exp(model.reward(prompts * 2, chosen + rejected)).mean() == pytest.approx(1, abs=0.03)


def test_inside_the_support_the_reward_is_the_utility_and_outside_it_is_lower(model):
    answers = [*CHOSEN, "kind " * 30, "clear kind " * 9, "x7$k q9@ ]]z 0_w ~p%"]
    prompts = [*PROMPTS, *PROMPTS[:3]]
    reward, std, inside = model.predict(prompts, answers)
    features = torch.from_numpy(model.features(prompts, answers))
    utility = model.scorer.head.estimator.utility(features).float().numpy()

    np.testing.assert_array_equal(reward, model.reward(prompts, answers))
    np.testing.assert_allclose(reward[inside], utility[inside], atol=0.01)
    assert (reward.dtype, std.dtype, inside.dtype) == (np.float32, np.float32, bool)
    assert inside[:-3].mean() > 0.95
    assert not inside[-3:].any()
    assert reward[-3:].max() < np.quantile(reward[:-3], 0.05)
    assert utility[-3:].max() > np.quantile(reward[:-3], 0.95)


def test_intervals_cover_the_annotators_gaps(model):
    first, second = (model.predict(PROMPTS, answers) for answers in (CHOSEN, REJECTED))
    truth = [tiny.utility(a) - tiny.utility(b) for a, b in zip(CHOSEN, REJECTED, strict=True)]
    errors = (first.reward - second.reward - truth) / np.hypot(first.std, second.std)
    # Each answer is in one pair, so the std allows for a hidden taste that this annotator lacks.
    assert 0.4 < errors.std() < 1.1


def test_a_multiple_of_the_std_can_be_subtracted(model):
    reward, std, inside = model.predict(PROMPTS, CHOSEN)
    cautious, usual = model.reward(PROMPTS, CHOSEN, std_penalty=0.5), inside & (reward > -3)
    np.testing.assert_allclose(cautious[usual], (reward - 0.5 * std)[usual], atol=1e-5)
    with pytest.raises(ValueError, match="from 0 up"):
        model.reward(PROMPTS, CHOSEN, std_penalty=-1)


def test_length_is_reported_capped_and_can_be_taken_out(encoder):
    def wordy(answer):
        return tiny.utility(answer) + 4 * np.log(len(answer.split()))

    model = fit(tiny.preferences(1000, utility_fn=wordy), encoder)
    lengths = np.log([len(answer.split()) for answer in CHOSEN])
    default, neutral = (model.reward(PROMPTS, CHOSEN, length_neutral=on) for on in (False, True))

    assert np.corrcoef(default, lengths)[0, 1] ** 2 == pytest.approx(
        model.report.length_share, abs=0.15
    )
    assert model.report.length_slope == pytest.approx(4, rel=0.3)
    assert abs(np.polyfit(lengths, neutral, 1)[0]) < 0.25 * np.polyfit(lengths, default, 1)[0]
    assert model.reward("question", "a", length_neutral=True) < np.median(neutral)
    counts = torch.tensor([8, 9, 10, 1000])
    shorter, *longest = model.scorer.head.reader.feature_map.log_length(counts).tolist()
    assert shorter < min(longest) == max(longest)


def test_the_ode_reaches_the_same_rewards(model):
    by_ode, by_head = (model.reward(PROMPTS, CHOSEN, via) for via in ("ode", "head"))
    assert 0 < np.abs(by_ode - by_head).max() < 0.01
    with pytest.raises(ValueError, match='Use "head"'):
        model.reward(PROMPTS, CHOSEN, via="sde")


def test_the_score_is_the_gradient_of_log_prob(model):
    x = torch.from_numpy(model.features(PROMPTS[:3], CHOSEN[:3])).double()
    step, log_prob = 1e-4 * torch.eye(x.shape[1]), model.scorer.head.estimator.log_prob
    gradient = torch.stack([(log_prob(row + step) - log_prob(row - step)) / 2e-4 for row in x])

    np.testing.assert_allclose(model.score(PROMPTS[:3], CHOSEN[:3]), gradient, atol=2e-3)
    np.testing.assert_allclose(model.log_prob(PROMPTS[:3], CHOSEN[:3]), log_prob(x), rtol=1e-5)
    assert np.abs(model.winner_score(PROMPTS[:3], CHOSEN[:3]) - gradient.numpy()).max() > 0.02


def test_the_tempering_field_rises_with_the_reward(model):
    tau, rewards = model.tempering(PROMPTS, CHOSEN), model.reward(PROMPTS, CHOSEN)
    assert np.corrcoef(np.log(tau), rewards)[0, 1] > 0.8


def test_no_batch_or_order_moves_a_reward(model, model_folder):
    answers = [answer * (1 + index % 40) for index, answer in enumerate(CHOSEN[:60])]
    together = model.reward(PROMPTS[:60], answers)
    alone = [model.reward([p], [a])[0] for p, a in zip(PROMPTS, answers, strict=False)]
    small = RewardModel.from_pretrained(model_folder, batch_tokens=150)
    np.testing.assert_allclose(alone, together, atol=0.02)
    np.testing.assert_allclose(
        small.reward(PROMPTS[59::-1], answers[::-1])[::-1], together, atol=0.02
    )


def test_messages_strings_and_reasoning_score_alike(model):
    completions = ["kind", [assistant("kind", reasoning_content="rude")], "rude</think>kind"]
    assert len(set(model.reward([[user("question")], "question", "question"], completions))) == 1


def test_the_tail_of_a_long_answer_counts(model):
    answers = ["the answer " * 300 + word * 200 for word in ("kind ", "rude ")]
    features = torch.from_numpy(model.features("question", answers))
    kind, rude = model.scorer.head.estimator.utility(features)
    assert kind > rude + 0.3


def test_empty_answers_and_unfinished_reasoning_lose_to_any_answer(model):
    empty = model.reward("question", ["", " \n", "<think>kind kind", [], [assistant(None)]])
    assert np.isfinite(empty).all()
    assert empty.max() == empty.min() < model.reward(PROMPTS, REJECTED).min()


def test_odd_texts_get_finite_rewards_and_no_texts_get_none(model):
    texts = ["\x00", "\ud83d", "好" * 500, "[SEP]"]
    assert np.isfinite(model.reward(["", "a " * 10**6, *texts[:2]], texts)).all()
    assert model.reward([], []).shape == (0,)


@pytest.mark.parametrize(
    ("prompts", "completions", "message"),
    [
        (["a"], ["b", "c"], "one prompt for each"),
        ([user("a")], [assistant("b")], "Wrap a single conversation"),
        (["a", "a"], ["b", None], "Index 1: found None"),
        (["a"] * 3, ["b", "b", "the " * 40_000], "Index 2: .*raise `max_answer_tokens`"),
    ],
)
def test_bad_texts_are_refused(model, prompts, completions, message):
    with pytest.raises(ValueError, match=message):
        model.reward(prompts, completions)


def test_fitting_refuses_too_few_pairs_overlong_answers_and_absent_layers(rows, encoder):
    for few, message in (([], "it has no rows"), (rows[:5], "at least 20")):
        with pytest.raises(ValueError, match=message):
            fit(few, encoder)
    with pytest.raises(ValueError, match=r"row 31: .*past the limit"):
        fit([*rows[:30], {**rows[0], "chosen": "the " * 40_000}], encoder)
    with pytest.raises(ValueError, match="the encoder has 3"):
        fit(rows[:30], encoder, layers=[4])


def test_pairs_that_teach_nothing_are_counted(rows, encoder):
    extra = [{**rows[0], "rejected": each} for each in ("", "<think>", rows[0]["chosen"])]
    report = fit(rows[:40] + extra, encoder).report
    assert report.left_out == {"identical answers": 1, "an empty answer or unfinished reasoning": 2}
    assert "Left out 2 with an empty answer" in str(report)
    with pytest.raises(ValueError, match=r"no comparisons.*Left out 2 with an empty answer"):
        fit(extra, encoder)


def test_a_single_prompt_is_enough(rows, encoder):
    report = fit([{**row, "prompt": "question"} for row in rows[:500]], encoder).report
    assert (report.learned, report.split_by) == (True, "answer")


@pytest.mark.parametrize("learnable", [True, False])
def test_a_pool_of_answers_to_one_prompt_is_judged_on_unseen_answers(encoder, learnable):
    generator, pool = np.random.default_rng(0), CHOSEN[:150] + REJECTED[:150]
    arbitrary = dict(zip(pool, 3 * generator.normal(size=300), strict=True))
    answers = [generator.choice(pool, 2, replace=False).tolist() for _ in range(4000)]
    utility_fn = tiny.utility if learnable else arbitrary.get
    rows = simulate_comparisons(["question"] * 4000, answers, generator, utility_fn)
    assert fit(rows, encoder).report.learned == learnable


def test_the_floor_is_below_answers_far_under_the_training_range(model):
    head = model.scorer.head
    reading = model.scorer.read(model.scorer.candidates("question", ["kind"] * 5 + [""]))
    kind, rude = torch.from_numpy(model.features("question", ["kind", "rude"]))
    features = kind + torch.tensor([0, 1, 3, 30, 300.0, 0])[:, None] * (rude - kind)
    rewards = head.rewards(reading._replace(features=features))
    assert (rewards.diff() < 0).all()
    assert rewards[3] < head.lowest


def test_another_answer_limit_is_not_taken_for_a_changed_encoder(model, model_folder):
    loaded = RewardModel.from_pretrained(model_folder, max_answer_tokens=256)
    assert loaded.reward("question", "kind") == model.reward("question", "kind")
    assert all(len(answer.encode()) < 255 for _, answer in fingerprint.PROBES)


def test_pairs_beyond_the_layer_sample_are_encoded_alike(rows, encoder, monkeypatch):
    whole = fit(rows, encoder, layers=[1, 2]).reward(PROMPTS, CHOSEN)
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 500)
    sampled = fit(rows, encoder, layers=[1, 2]).reward(PROMPTS, CHOSEN)
    assert np.abs(whole - sampled).mean() < 0.1  # each sample teaches its own contrasts


def test_fitting_is_repeatable_and_leaves_the_global_generators_alone(model, rows, encoder):
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    with torch.inference_mode():
        again = RewardModel.fit(rows, RewardConfig(encoder=encoder, method="score"), progress=False)
    np.testing.assert_array_equal(again.reward(PROMPTS, CHOSEN), model.reward(PROMPTS, CHOSEN))
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()
    assert before[2] == random.getstate()


@pytest.mark.parametrize("precision", ["auto", "float32", "bfloat16"])
def test_a_reload_gives_the_same_rewards_and_report(rows, encoder, tmp_path, precision):
    model = fit(rows[:300], encoder, precision=precision, keep_reasoning=True, window_tokens=40)
    model.save_pretrained(tmp_path)
    loaded, answers = (
        RewardModel.from_pretrained(tmp_path),
        ["<think>rude</think>" + a for a in CHOSEN],
    )
    np.testing.assert_array_equal(loaded.reward(PROMPTS, answers), model.reward(PROMPTS, answers))
    assert loaded.report == model.report


def test_a_refined_model_gains_and_reloads(encoder, tmp_path):
    def peaked(answer):  # neither too few nor too many good words: no linear head can say that
        return -3 * abs(tiny.utility(answer))

    rows = tiny.preferences(2500, utility_fn=peaked)
    before = torch.get_rng_state()
    plain, refined = (fit(rows, encoder, method=each) for each in ("score", "refined"))
    refined.save_pretrained(tmp_path)

    assert refined.report.held_out.log_loss.value < plain.report.held_out.log_loss.value - 0.01
    assert "Refined by the choices" in str(refined.report)
    loaded, rewards = RewardModel.from_pretrained(tmp_path), refined.reward(PROMPTS, CHOSEN)
    np.testing.assert_array_equal(loaded.reward(PROMPTS, CHOSEN), rewards)
    np.testing.assert_allclose(loaded.reward(PROMPTS, CHOSEN, via="ode"), rewards, atol=0.02)
    assert torch.equal(before, torch.get_rng_state())


def test_the_folder_holds_no_training_text_and_is_no_classifier(model_folder, rows):
    saved = b"".join(path.read_bytes() for path in model_folder.iterdir())
    assert not any(text.encode() in saved for row in rows for text in row.values())
    assert {path.suffix for path in model_folder.iterdir()} == {".json", ".md", ".safetensors"}
    with pytest.raises((OSError, ValueError)):
        AutoModelForSequenceClassification.from_pretrained(model_folder, num_labels=1)


@pytest.mark.parametrize("change", [{"seed": 1}, {"hidden_size": 16}, {"bare": True}])
def test_a_changed_encoder_is_caught(model_folder, tmp_path, change):
    with pytest.raises(ValueError, match=r"has changed.*Restore"):
        RewardModel.from_pretrained(model_folder, encoder=tiny.save_model(tmp_path, **change))


def test_a_moved_encoder_is_accepted(model, model_folder, encoder, tmp_path):
    moved = RewardModel.from_pretrained(
        model_folder, encoder=shutil.copytree(encoder, tmp_path / "e")
    )
    np.testing.assert_array_equal(moved.reward(PROMPTS, CHOSEN), model.reward(PROMPTS, CHOSEN))


def test_a_precision_that_shifts_rewards_is_avoided_or_refused(model_folder, monkeypatch):
    monkeypatch.setattr(fingerprint, "TOLERANCE", 1e-4)
    monkeypatch.setattr("probreward.encoding.encoder.fastest_precision", lambda device: "bfloat16")
    automatic = RewardModel.from_pretrained(model_folder, precision="auto")
    assert automatic.scorer.encoder.backbone.precision == "float32"
    with pytest.raises(ValueError, match="bfloat16 moves this model's rewards"):
        RewardModel.from_pretrained(model_folder, precision="bfloat16")


def test_a_fit_that_had_to_give_up_its_precision_still_loads(rows, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "TOLERANCE", 1e-4)
    fit(rows[:300], encoder, precision="bfloat16").save_pretrained(tmp_path)
    assert RewardModel.from_pretrained(tmp_path).scorer.encoder.backbone.precision == "float32"


def test_loading_runs_no_code_that_a_folder_points_to(model_folder, tmp_path):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    with pytest.raises(ValueError, match="custom code"):
        RewardModel.from_pretrained(model_folder, encoder=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_an_encoder_that_now_reads_less_at_once_is_caught(model_folder, encoder, tmp_path):
    settings = Path(shutil.copytree(encoder, tmp_path / "e"), "tokenizer_config.json")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model_max_length": 127}))
    with pytest.raises(ValueError, match="reads 127 tokens at once, and read 128"):
        RewardModel.from_pretrained(model_folder, encoder=tmp_path / "e")


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_callers_default_dtype_changes_nothing(rows, encoder, tmp_path, dtype):
    expected = fit(rows[:100], encoder).reward(PROMPTS, CHOSEN)
    torch.set_default_dtype(dtype)
    try:
        fit(rows[:100], encoder).save_pretrained(tmp_path)
        found = RewardModel.from_pretrained(tmp_path).reward(PROMPTS, CHOSEN)
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(found, expected, atol=1e-4)
