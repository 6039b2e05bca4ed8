from dataclasses import replace

import pytest

from probreward.elicitation.answers import Answer, Header, open_log, read_answers
from probreward.elicitation.survey import Survey, Variable

SURVEY = Survey("Which?", (Variable("x", unit="m", range=(0, 9)),))
ANSWERS = [Answer(1, (1.0,), (2.5,), "b", (0.25, 0.5)), Answer(2, (3.0,), (4.0,), "skip")]
# As the first release wrote it. Later ones must go on reading this.
VERSION_1 = """\
{"format": "probreward-answers", "format_version": 1, "labelled_by": "model", "survey": \
{"question": "Which?", "variables": [{"name": "x", "description": "", "unit": "m", \
"range": [0, 9], "scale": "linear"}]}, "seed": 7, "model": "judge"}
{"number": 1, "a": {"x": 1.0}, "b": {"x": 2.5}, "choice": "b", "picks_first": [0.25, 0.5]}
{"number": 2, "a": {"x": 3.0}, "b": {"x": 4.0}, "choice": "skip"}
"""


def with_range(low, high):
    return replace(SURVEY, variables=(replace(SURVEY.variables[0], range=(low, high)),))


@pytest.mark.parametrize("saved", [VERSION_1, "\ufeff" + VERSION_1.replace("\n", "\r\n\r\n")])
def test_the_first_format_opens(output, saved):
    output.write_bytes(saved.encode())
    header, answers = read_answers(output)
    assert (header, list(answers.values())) == (Header(SURVEY, 7, "judge"), ANSWERS)


def test_a_line_cut_anywhere_costs_only_itself(output):
    for size in [0, *range(VERSION_1.rindex('{"number"') - 1, len(VERSION_1), 6)]:
        output.write_text(VERSION_1[:size])
        with open_log(output, SURVEY, "judge", 7) as log:
            assert len(log.answers) == (size > 0) + (size >= len(VERSION_1) - 1)
            for answer in ANSWERS[len(log.answers) :]:
                log.add(answer)
        assert output.read_text() == VERSION_1


def test_a_wider_range_keeps_the_answers_and_the_seed(output):
    output.write_text(VERSION_1)
    with open_log(output, with_range(0, 20), "judge", None) as log:
        assert log.undo() == ANSWERS[1]
    header, answers = read_answers(output)
    assert (header, list(answers.values())) == (Header(with_range(0, 20), 7, "judge"), ANSWERS[:1])


@pytest.mark.parametrize(
    ("content", "changes", "message"),
    [
        (VERSION_1, {"model": None}, "holds the answers of judge"),
        (VERSION_1, {"seed": 8}, "begun with the seed 7"),
        (VERSION_1, {"survey": with_range(1, 9)}, "wider ranges"),
        (VERSION_1, {"survey": replace(SURVEY, question="Why?")}, "another question"),
        (VERSION_1.replace('_version": 1', '_version": 2'), {}, "Upgrade probreward"),
        (VERSION_1.replace('"x": 2.5', '"y": 2.5'), {}, "line 2 cannot be read: 'x' is missing"),
        (VERSION_1.replace('"skip"', '"c"'), {}, "line 3 cannot be read: the choice 'c'"),
        (VERSION_1 * 2, {}, "line 4 .* two files were joined"),
        ("my notes", {}, "not a file that `elicit ask` wrote"),
    ],
)
def test_a_file_that_does_not_match_is_refused_and_left_alone(output, content, changes, message):
    output.write_text(content)
    arguments = {"survey": SURVEY, "model": "judge", "seed": None, **changes}
    with pytest.raises(ValueError, match=message), open_log(output, **arguments):
        pass
    assert output.read_text() == content


def test_two_runs_cannot_share_a_file(output):
    second = open_log(output, SURVEY, None, 0)
    with open_log(output, SURVEY, None, 0), pytest.raises(OSError, match="Another run"), second:
        pass
