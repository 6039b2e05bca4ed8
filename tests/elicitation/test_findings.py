from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import expit

from probreward.elicitation.choices import Choices
from probreward.elicitation.findings import Findings, linear_bradley_terry
from probreward.elicitation.judging import Consistency
from probreward.elicitation.report import check_output, summary, write_outputs
from probreward.elicitation.survey import Survey, Variable

NAME = "=<b>$\\x$"


def findings_for(slope):
    generator = np.random.default_rng(0)
    a, b = generator.uniform(size=(2, 200, 1))
    a_wins = generator.uniform(size=a.shape) < expit(slope * (a - b))
    survey = Survey("<script>", (Variable(NAME),))
    choices = Choices(survey, np.where(a_wins, a, b), np.where(a_wins, b, a), np.arange(200), 200)
    with patch("probreward.belief.fitting.MAX_ROUNDS", 0):  # the Gaussian part alone is quick
        return Findings.of(choices, method="score")


@pytest.fixture(scope="module")
def climbing():
    return findings_for(slope=8)


def test_random_answers_are_said_to_carry_no_signal():
    (warning,) = findings_for(slope=0).warnings
    assert "no clear signal" in warning


def test_a_belief_that_climbs_is_said_to_press_against_that_edge(climbing):
    (warning,) = climbing.warnings
    assert f"presses against the edge of the range, at the high end of {NAME}." in warning
    assert climbing.samples.max() <= climbing.choices.winners.max()


def test_the_outputs_name_the_model_and_keep_users_text_as_text(climbing, tmp_path):
    choices = replace(climbing.choices, model="<i>", consistency=Consistency(0.75, 0.6, 0.5))
    write_outputs(findings := replace(climbing, choices=choices), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Model-labelled</b> by &lt;i&gt;" in page
    assert all(text in page for text in ("&lt;script&gt;", "=&lt;b&gt;", "75.0%", "presses"))
    assert (tmp_path / "samples.csv").read_text().startswith(f"'{NAME}\n")
    assert '"labelled_by": "model"' in (tmp_path / "mixture.json").read_text()
    assert "model-labelled by <i>" in summary(findings)

    check_output(tmp_path, tmp_path / "README.md")
    with pytest.raises(FileExistsError, match="would be overwritten"):
        check_output(tmp_path, tmp_path / "samples.csv")


def test_a_users_own_report_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(FileExistsError, match="Choose another --output"):
        check_output(tmp_path, tmp_path)


def test_the_linear_baseline_recovers_its_weights_in_any_units():
    generator, weights = np.random.default_rng(0), np.array([1e3, -2e-3])
    gaps = generator.normal(size=(5000, 2)) * [1e-3, 1e3]
    gaps *= np.where(generator.uniform(size=5000) < expit(gaps @ weights), 1, -1)[:, None]
    np.testing.assert_allclose(linear_bradley_terry(gaps), weights, rtol=0.12)
