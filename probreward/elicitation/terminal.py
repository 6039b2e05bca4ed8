"""Asking a person: two cases side by side, and one key for the answer."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from probreward.elicitation.answers import Answer, AnswerLog, Choice
from probreward.elicitation.survey import Case, Survey

LEFT, RIGHT = ("\x1b[D", "\x1bOD"), ("\x1b[C", "\x1bOC")
CHOICES: dict[str, Choice] = {
    **dict.fromkeys(("a", "1", *LEFT), "a"),
    **dict.fromkeys(("b", "2", *RIGHT), "b"),
    "s": "skip",
}
UNDO = {"u", "\x7f", "\b"}
STOP = {"q", "\x03", "\x04"}
PROMPT = "[a] Case A   [b] Case B   [s] skip   [u] undo   [q] stop"
# An escape sequence is one key. The up arrow's ends in "A", which must not count as an answer.
_KEY = re.compile(r"\x1b(?:\[\[?[0-?]*[ -/]*[@-~]|O.)|.", re.DOTALL)


def ask_person(log: AnswerLog, count: int) -> None:
    """Ask until the log holds `count` answers, or the person stops."""
    survey, console = log.header.survey, Console(highlight=False, markup=False, emoji=False)
    undone: list[Answer] = []  # asked again as they were, before any new question
    note = ""
    with _keyboard() as keys:
        while log.num_answered < count:
            number = undone[-1].number if undone else log.next_number
            a, b = (undone[-1].a, undone[-1].b) if undone else survey.draw(log.header.seed, number)
            console.clear()
            console.print(f"Question {log.num_answered + 1} of {count}   {note}\n", style="dim")
            console.print(survey.question, style="bold")
            console.print(_side_by_side(survey, a, b))
            console.print(PROMPT)

            key = next((key for key in keys if key in {*CHOICES, *UNDO, *STOP}), "q")
            if key in STOP:
                return
            if key in CHOICES:
                log.add(Answer(number, a, b, CHOICES[key]))
                undone, note = undone[:-1], f"Last answer: {CHOICES[key]}"
            elif log.answers:
                undone.append(log.undo())
                note = f"Undone: {undone[-1].choice}"
            else:
                note = "Nothing to undo"


def _side_by_side(survey: Survey, a: Case, b: Case) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(overflow="fold")
    for heading in ("Case A", "Case B"):
        table.add_column(heading, justify="right", overflow="fold", style="bold")
    for variable, *values in zip(survey.variables, a, b, strict=True):
        label = Text.assemble(variable.name, (f"\n{variable.description}".rstrip(), "dim"))
        table.add_row(label, *(Text(variable.show(value)) for value in values))
    return table


@contextmanager
def _keyboard() -> Iterator[Iterator[str]]:
    """Keys as they are pressed, or the characters of a pipe."""
    if not sys.stdin.isatty():
        yield _keys(iter(partial(sys.stdin.read, 1), ""))
    elif sys.platform == "win32":
        import msvcrt

        keys = iter(msvcrt.getwch, "")  # a special key comes as a prefix and a letter
        yield (key + next(keys) if key in "\0\xe0" else key.lower() for key in keys)
    else:
        import termios
        import tty

        # Set once for the whole run. Switching for each key would drop those pressed in between.
        descriptor = sys.stdin.fileno()
        settings = termios.tcgetattr(descriptor)
        try:
            tty.setcbreak(descriptor)
            yield _keys(iter(lambda: os.read(descriptor, 4096).decode(errors="replace"), ""))
        finally:
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, settings)


def _keys(chunks: Iterator[str]) -> Iterator[str]:
    return (key.lower() if len(key) == 1 else key for each in chunks for key in _KEY.findall(each))
