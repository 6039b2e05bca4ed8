import json
import re

import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification

from probreward import evaluate
from probreward.cli.main import main
from tests import tiny

NEW = [{**row, "subset": "ab"[i % 2]} for i, row in enumerate(tiny.preferences(300, seed=1))]
MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return tiny.save_model(
        folder, "llama", auto_class=AutoModelForSequenceClassification, num_labels=1
    )


def test_the_figures_are_those_of_the_models_probabilities_on_new_prompts(model, rows):
    metrics = evaluate(model, NEW + rows[:50], num_probed=5).metrics
    wins = model.win_probability(*tiny.columns(NEW))
    longer = [np.sign(len(row["chosen"]) - len(row["rejected"])) for row in NEW]

    assert (
        metrics["num_pairs"],
        metrics["num_seen_pairs"],
        metrics["seen_prompts"]["num_pairs"],
    ) == (300, 50, 50)
    assert metrics["accuracy"] == pytest.approx((wins > 0.5).mean())
    assert metrics["log_loss"] == pytest.approx(-np.log(wins).mean(), abs=1e-4)
    assert metrics["brier_score"] == pytest.approx(((1 - wins) ** 2).mean(), abs=1e-4)
    assert metrics["subsets"]["b"]["accuracy"] == pytest.approx((wins[1::2] > 0.5).mean())
    assert metrics["length_baseline"]["accuracy"] == pytest.approx((np.mean(longer) + 1) / 2)
    assert metrics["probes"]["empty"]["win_rate"] == 0


def test_training_prompts_alone_are_measured_with_a_warning(model, rows):
    printed = str(evaluate(model, rows[:15], num_probed=0))
    assert "flatter" in printed
    assert "intervals are too narrow" in printed


def test_ties_and_votes_count_in_the_log_loss_and_ties_not_in_the_accuracy(model):
    rows = [{**row, "probability": (0.5, 0.75)[i % 2]} for i, row in enumerate(NEW)]
    metrics, wins = (
        evaluate(model, rows, num_probed=0).metrics,
        model.win_probability(*tiny.columns(NEW)),
    )
    shares = np.array([row["probability"] for row in rows])
    assert metrics["num_ties"] == 150
    assert metrics["accuracy"] == pytest.approx((wins[1::2] > 0.5).mean())
    assert metrics["log_loss"] == pytest.approx(
        -(shares * np.log(wins) + (1 - shares) * np.log(1 - wins)).mean(), abs=1e-4
    )


def test_an_outside_model_gets_a_temperature_and_a_paired_difference(model, classifier):
    metrics = evaluate([model, classifier, model], NEW, num_probed=2).metrics
    (ours, theirs, _), (gap, none) = metrics["models"], metrics["differences"]
    assert theirs["temperature_fitted"]
    assert theirs["log_loss"] == pytest.approx(np.log(2), abs=0.02)
    assert gap["log_loss"] == pytest.approx(ours["log_loss"] - theirs["log_loss"])
    assert gap["intervals"]["log_loss"][1] < 0 < gap["intervals"]["accuracy"][0]
    assert 0.2 < gap["disagreement"] < 0.8
    assert none["intervals"] == {name: [0, 0] for name in ("accuracy", "log_loss", "disagreement")}


def test_a_bare_encoder_is_not_taken_for_a_reward_model(encoder):
    with pytest.raises(ValueError, match="is no reward model"):
        evaluate(encoder, NEW)


def test_rewardbench_rows_are_scored_as_best_of_several(model):
    good, bad = "it is very kind and useful", ["it is rude and wrong", "a vague answer"]
    rows = [
        {"prompt": "q", "chosen": [good], "rejected": wrong, "subset": "Focus"}
        for wrong in (bad, [*bad, good])
    ]
    assert evaluate(model, rows, num_probed=0).metrics["rewardbench2"]["score"] == 0.75


def test_the_command_writes_pythons_figures_and_a_page_that_keeps_text_as_text(
    model_folder, classifier, tmp_path, capsys
):
    rows = [
        *NEW[:40],
        {
            "prompt": MARKUP,
            "chosen": "rude wrong",
            "rejected": f"kind useful clear {'kind ' * 3}",
            "subset": MARKUP,
        },
    ]
    for name, part in (("a", rows[:9]), ("b", rows[9:])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    command = f"evaluate --model {model_folder} {classifier} --num_probed 2 --output {tmp_path}"
    command += f" --data {tmp_path}/a.jsonl --data {tmp_path}/b.jsonl"

    assert main(command.split()) == 0
    metrics, page = (
        json.loads((tmp_path / "metrics.json").read_text()),
        (tmp_path / "report.html").read_text(),
    )
    assert metrics["subsets"] == evaluate(model_folder, rows, num_probed=0).metrics["subsets"]
    assert f"{metrics['accuracy']:.3f}" in capsys.readouterr().out
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "question 1" in page
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', page))

    assert main([*command.split(), "--texts", "false"]) == 0
    assert not any(
        "question 1" in (tmp_path / name).read_text() for name in ("report.html", "metrics.json")
    )
