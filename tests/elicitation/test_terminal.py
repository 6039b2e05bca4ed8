import io
import signal
import termios

import numpy as np

from probreward.elicitation.answers import read_answers
from probreward.elicitation.simulated import asking, cases_on


def choices(path):
    return [answer.choice for answer in read_answers(path)[1].values()]


def test_keys_answer_skip_and_undo_and_a_kill_loses_only_the_screen(survey, survey_file, output):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which background jobs ignore
    with asking(survey_file, output) as terminal:
        screens = [terminal.screen()]
        # The up arrow ends in "A", and the left one in "D".
        for keys, expected in [
            ("u", []),
            ("\x1b[Az\nB", ["b"]),
            ("s", ["b", "skip"]),
            ("u", ["b"]),
            ("\x1b[D", ["b", "a"]),
        ]:
            terminal.press(keys)
            screens.append(terminal.screen())
            assert choices(output) == expected
    assert terminal.process.returncode == -signal.SIGKILL
    shown = [cases_on(screen, survey.names) for screen in screens]
    last = list(read_answers(output)[1].values())[-1]
    np.testing.assert_array_equal([shown[2], shown[4]], [[last.a, last.b]] * 2)

    with asking(survey_file, output) as terminal:
        screen = terminal.screen()
        assert "Question 3 of 200" in screen
        np.testing.assert_array_equal(cases_on(screen, survey.names), shown[-1])
        terminal.process.send_signal(signal.SIGINT)
        assert "holds 2 answers" in terminal.screen()
        assert terminal.process.wait() == 0
        assert termios.tcgetattr(terminal.descriptor)[3] & termios.ECHO


def test_skips_do_not_count_and_undo_reaches_into_an_earlier_run(ask, output, monkeypatch):
    for keys, expected in [("asqb", ["a", "skip"]), ("uubaab", ["b", "a", "a"])]:
        monkeypatch.setattr("sys.stdin", io.StringIO(keys))
        assert ask("--questions=3") == 0
        assert choices(output) == expected


def test_the_surveys_text_is_not_markup(ask, tmp_path, monkeypatch, capsys):
    (path := tmp_path / "a.yaml").write_text(
        'question: "[/b] :smile:"\nvariables: {"[red]x": {unit: "\\e]0;[i]", range: [0, 1]}}'
    )
    monkeypatch.setattr("sys.stdin", io.StringIO())
    ask(f"--survey={path}")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[/b] :smile:", "[red]x", " ]0;[i]"))
