"""Folders of each released format must go on giving the same results.

`python -m tests.stored.test_stored` adds those of the current format. Never write one again.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification

from probreward import BeliefDensity, RewardModel
from probreward.evaluation.targets import paper_targets
from probreward.reward.report import FitReport
from probreward.storage import FORMAT_VERSION, MANIFEST
from tests import tiny

HERE = Path(__file__).parent
PROMPT = [tiny.user("question"), tiny.assistant("it seems vague"), tiny.user("and the answer?")]
ANSWERS = ["a clear and kind answer", "it seems vague and wrong", "kind " * 200, "1. It, is?", ""]
USUAL_PROMPTS = ["question 0 7", "question 0 8"]
USUAL_ANSWERS = ["the answer is right and useful", "it seems very rude"]
POINTS = [[-2.0, 0.0], [-1.5, 1.0], [1.0, -1.0]]
MODELS = {"plain": {"start_from_output": False}, "adapted": {"lora_rank": 1, "lora_epochs": 0.3}}


def results(folder):
    belief = BeliefDensity.from_pretrained(folder / "belief")
    found = {"belief log_prob": belief.log_prob(POINTS), "belief score": belief.score(POINTS)}
    for name in MODELS:
        model = RewardModel.from_pretrained(
            folder / name, encoder=folder / "encoder", precision="float32"
        )
        texts = [PROMPT] * len(ANSWERS) + USUAL_PROMPTS, ANSWERS + USUAL_ANSWERS
        found[f"{name} predict"] = np.column_stack(model.predict(*texts))
        found[f"{name} length-neutral"] = model.reward(*texts, length_neutral=True)
        found[f"{name} log_prob"] = model.log_prob(*texts)
    return {name: values.tolist() for name, values in found.items()}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_released_folders_give_the_results_that_they_gave(version):
    found = results(HERE / f"v{version}")
    for name, expected in json.loads((HERE / f"v{version}/results.json").read_text()).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=2e-3, err_msg=name)


def test_a_report_with_a_later_releases_fields_is_read():
    saved = json.loads((HERE / "v1/plain" / MANIFEST).read_text())["report"]
    assert FitReport.from_dict(saved | {"later": 1}) == FitReport.from_dict(saved)


def write(folder):
    folder.mkdir()
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_labels": 1}
    encoder = tiny.save_model(
        folder / "encoder", auto_class=AutoModelForSequenceClassification, **sizes
    )
    for name, options in MODELS.items():
        with tempfile.TemporaryDirectory() as cache:
            model = RewardModel.fit(
                tiny.preferences(600), encoder=encoder, cache_dir=cache, method="score", **options
            )
        model.save_pretrained(folder / name)
        manifest = folder / name / MANIFEST
        manifest.write_text(manifest.read_text().replace(encoder, "encoder"))
    torch.manual_seed(0)
    pairs = paper_targets()["Onemoon"].compare(500)
    belief = BeliefDensity.fit(pairs.winners, pairs.losers, bounds=[[-3, 3], [-3, 3]])
    belief.save_pretrained(folder / "belief")
    for card in folder.glob("*/README.md"):
        card.unlink()
    (folder / "results.json").write_text(json.dumps(results(folder)) + "\n")


if __name__ == "__main__":
    write(HERE / f"v{FORMAT_VERSION}")
