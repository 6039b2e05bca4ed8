import pytest
from scipy.special import expit

from probreward.elicitation.answers import open_log, read_answers
from probreward.elicitation.judging import Consistency, ask_model, unbiased_probability
from probreward.elicitation.survey import Survey, Variable


@pytest.mark.parametrize("bias", [-3, 0, 8])
def test_two_orders_cancel_any_position_bias(bias):
    assert unbiased_probability(expit(bias + 0.7), expit(bias - 0.7)) == pytest.approx(expit(0.7))


def test_a_biased_judge_is_measured_and_its_taste_recovered(output):
    def judge(prompts):
        values = [[float(x.split()[0]) for x in prompt.split("x = ")[1:]] for prompt in prompts]
        return [float(expit(0.5 + first - second)) for first, second in values]

    judge.batch_size = 7
    with open_log(output, Survey("Which?", (Variable("x", range=(0, 1)),)), "judge", 0) as log:
        ask_model(log, judge, 300)
    answers = list(read_answers(output)[1].values())
    assert [answer.number for answer in answers] == list(range(1, 301))
    assert all((answer.choice == "a") == (answer.a > answer.b) for answer in answers)
    # Two uniform values differ by more than the bias a quarter of the time.
    consistency = Consistency.of(answers)
    assert consistency.self_agreement == pytest.approx(0.25, abs=0.075)
    assert consistency.first_picked == pytest.approx(0.875, abs=0.04)
    assert "Use a stronger model" in consistency.warnings[0]
