"""The worked example in docs/elicitation.md, with a simulated expert at the terminal."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import torch

from probreward.cli.main import main
from probreward.elicitation.simulated import TRIAL_BELIEF, answer_as_expert, trial_utility
from probreward.evaluation.distances import wasserstein

ROOT = Path(__file__).parents[2]
LOW, HIGH = np.array([[-5, np.log(3), 0], [25, np.log(40), 40]])


def first_block(language):
    manual = (ROOT / "docs/elicitation.md").read_text()
    return re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]


def test_the_worked_example_recovers_the_experts_belief_and_posterior(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    ask, fit = (shlex.split(line)[1:] for line in first_block("bash").splitlines())
    survey, answers, count = ask[3::2]
    assert first_block("yaml") == (ROOT / survey).read_text()
    answer_as_expert(tmp_path / survey, tmp_path / answers, trial_utility, int(count), seed=0)
    monkeypatch.chdir(tmp_path)
    assert main(ask) == main(fit) == 0

    generator = np.random.default_rng(0)
    truth = TRIAL_BELIEF.rvs(20_000, random_state=generator).clip(LOW, HIGH)
    samples = np.loadtxt("belief/samples.csv", delimiter=",", skiprows=1)
    samples[:, 1] = np.log(samples[:, 1])
    ours, uniform = (
        wasserstein(each[:700] / (HIGH - LOW), truth[:700] / (HIGH - LOW))
        for each in (samples, generator.uniform(LOW, HIGH, truth.shape))
    )
    assert ours < uniform / 2

    metrics = json.loads(Path("belief/metrics.json").read_text())
    np.testing.assert_array_equal(np.sign(metrics["correlations"]), np.sign(TRIAL_BELIEF.cov))
    assert (metrics["num_questions"], metrics["warnings"]) == (200, [])
    assert metrics["held_out"]["log_loss"]["high"] < metrics["linear"]["log_loss"]["low"]

    torch.manual_seed(0)
    exec(first_block("python"), names := {})
    truth[:, 1] = np.exp(truth[:, 1])
    expected = names["log_likelihood"](torch.tensor(truth)).softmax(0).numpy() @ truth
    # Within half a standard deviation of the prior.
    assert (np.abs(names["posterior_mean"].numpy() - expected) < truth.std(axis=0) / 2).all()
    assert names["point"].grad.isfinite().all()
    assert torch.autograd.gradcheck(names["prior"].log_prob, names["point"])
