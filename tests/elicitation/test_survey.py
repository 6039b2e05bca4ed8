import numpy as np
import pytest
from scipy.stats import kstest

from probreward.elicitation.survey import Survey, Variable


def load(tmp_path, text):
    (path := tmp_path / "survey.yaml").write_text(text)
    return Survey.load(path)


def test_cases_are_uniform_on_each_scale_and_shown_as_they_are_recorded(survey):
    cases = np.array([survey.draw(0, number) for number in range(500)]).reshape(-1, 3)
    assert kstest(cases[:, 0], "uniform", (-5, 30)).pvalue > 0.01
    assert kstest(cases[:, 1], "loguniform", (3, 40)).pvalue > 0.01
    shown = [survey.variables[1].show(value).removesuffix(" mmHg") for value in cases[:, 1]]
    assert list(map(float, shown)) == cases[:, 1].tolist()
    assert max(map(len, shown)) == 4


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize("ends", [(1e-9, 1e-3), (1000.001, 1000.002), (1.2345, 9e12)])
def test_rounding_keeps_within_the_range_and_leaves_many_values(scale, ends):
    values = {Variable("x", range=ends, scale=scale).at(x) for x in np.linspace(0, 1, 400)}
    assert ends[0] <= min(values) < max(values) <= ends[1]
    assert len(values) >= 100


def test_yaml_does_not_reinterpret_names_or_exponents(tmp_path):
    text = 'Question: "Which\\e[2J?"\nvariables: {NO: {range: [1e-3, 1e3], scale: Log}, 1: [0, 1]}'
    variables = Variable("NO", range=(0.001, 1000), scale="log"), Variable("1", range=(0, 1))
    assert load(tmp_path, text) == Survey("Which[2J?", variables)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("[]", "a list of 1 to 20"),
        ("[x]", "variable 1, there is no `key: value`"),
        ("[{range: [0, 1]}]", "`name` is missing"),
        ("[{name: x, units: kg}]", "'units' is unknown. Use name, description, unit"),
        ("{x: [0,5, 2]}", "with a decimal point"),
        ("{x: 0-1}", r"Write it as \[low, high\]"),
        ("{x: [2, 1]}", "Put the lower end first"),
        ("{x: [0, 1e300]}", "Use another unit"),
        ("{x: {range: [0, 1], scale: log}}", "Start `range` above 0"),
        ("{x: {scale: logit}}", "Use linear or log"),
        ("{x: [0, 1], x: [0, 2]}", "'x' stands twice"),
        ("[{name: x}, {name: X}]", "'x' stands twice"),
        ("{x: [0, 1}", "(?s)not valid YAML.*line 2"),
        ("{x: [0, .inf]}", "'x' has no finite one"),
    ],
)
def test_a_faulty_survey_is_refused_with_a_remedy(tmp_path, variables, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, f"question: Which?\nvariables: {variables}").check_askable()
