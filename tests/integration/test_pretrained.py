"""Whole workflows with real models, which are downloaded on the first run."""

import re

import numpy as np

from probreward import RewardModel, evaluate
from probreward.cli import demo
from probreward.cli.main import main
from probreward.data.sources import read_rows
from probreward.evaluation import policy
from probreward.evaluation.simulated import simulate_comparisons

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def test_the_demo_recovers_its_annotator_and_pins_the_encoder(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "NUM_TRAINING_PROMPTS", 24)
    monkeypatch.setattr(demo, "NUM_NEW_PROMPTS", 6)
    monkeypatch.setattr(policy, "ANSWER_TOKENS", 12)
    assert main(["demo", "--steps", "1", "--encoder", MINILM, "--output", str(tmp_path)]) == 0

    printed = capsys.readouterr().out
    assert "simulated" in printed
    assert float(re.search(r"correlation +(\S+)", printed)[1]) > 0.5
    assert re.search(r"true utility .*\n +1 ", printed)
    revision = RewardModel.from_pretrained(tmp_path).scorer.encoder.config.revision
    assert re.fullmatch("[0-9a-f]{40}", revision)


def test_a_few_templated_pairs_carry_over_to_new_prompts():
    good, bad = "Sure, here are the steps.", "No idea."
    new_prompts = ["What is the capital of Peru?", "Write a poem about rain.", "Fix my code."]
    for seed in range(2):
        prompts, generator = (
            [f"How do I do task {i}?" for i in range(200)],
            np.random.default_rng(seed),
        )
        rows = simulate_comparisons(
            prompts, [[good, bad]] * 200, generator, {good: 1.4, bad: 0}.get
        )
        model = RewardModel.fit(rows, encoder=MINILM, progress=False)
        # "Here are the steps" is no answer to some of these, and the support may say so.
        inside = model.predict(new_prompts, [good] * 3).in_support
        wins = model.win_probability(new_prompts, [good] * 3, [bad] * 3)
        assert inside.sum() >= 2
        np.testing.assert_allclose(wins[inside], 0.8, atol=0.2)


def test_real_preferences_are_predicted_and_calibrated(public_data):
    rows = [row for _, row in read_rows(public_data / "convincing_arguments.jsonl.gz")]
    model = RewardModel.fit([row for row in rows if row["fold"]], encoder=MINILM, progress=False)

    # It learned from the votes, so it is measured against them.
    metrics = evaluate(model, [row for row in rows if not row["fold"]], num_probed=0).metrics

    assert metrics["log_loss"] < metrics["length_baseline"]["log_loss"] - 0.02
    assert metrics["calibration_error"] < 0.05
