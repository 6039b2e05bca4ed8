"""A simulated expert, who reads the screen of `probreward elicit ask` and presses its keys.

It needs a POSIX pseudo-terminal.
"""

import os
import pty
import re
import select
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.text import Text
from scipy.stats import multivariate_normal

from probreward.belief.config import BeliefConfig
from probreward.elicitation.survey import Survey
from probreward.elicitation.terminal import PROMPT
from probreward.metrics import Floats

PATIENCE_SECONDS = 60
# Over effect, log spread and dropout.
_DEVIATIONS = [4, 0.35, 5]
TRIAL_BELIEF = multivariate_normal(
    [8, np.log(12), 15],
    np.array([[1, 0.6, -0.5], [0.6, 1, -0.3], [-0.5, -0.3, 1]])
    * np.outer(_DEVIATIONS, _DEVIATIONS),
)


@dataclass(frozen=True)
class Terminal:
    """The far side of a running `elicit ask`."""

    process: subprocess.Popen[bytes]
    descriptor: int

    def screen(self) -> str:
        """Wait for the next question, or for the program's end, and return what was shown."""
        shown = b""
        with suppress(OSError):  # how Linux reports that the program has ended
            while PROMPT.encode() not in shown:
                if not select.select([self.descriptor], [], [], PATIENCE_SECONDS)[0]:
                    raise RuntimeError(f"No question came after {shown!r}")
                if not (more := os.read(self.descriptor, 4096)):
                    break
                shown += more
        return Text.from_ansi(shown.decode(errors="replace").replace("\r", "")).plain

    def press(self, key: str) -> None:
        os.write(self.descriptor, key.encode())


@contextmanager
def asking(survey: Path, output: Path, *options: str) -> Iterator[Terminal]:
    """Run the real command on a terminal. It is killed if it outlasts the block."""
    ours, theirs = pty.openpty()
    command = "-m", "probreward", "elicit", "ask", f"--survey={survey}", f"--output={output}"
    process = subprocess.Popen(
        [sys.executable, *command, *options],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
    )
    os.close(theirs)
    try:
        yield Terminal(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def cases_on(screen: str, names: Sequence[str]) -> Floats:
    """Cases A and B as a person would read them, shape (2, dim)."""
    rows = (
        re.findall(rf"^ +{re.escape(name)}  +(\S.*)", screen, re.MULTILINE)[0] for name in names
    )
    return np.array([[float(x.split()[0]) for x in re.split("  +", row.strip())] for row in rows]).T


def answer_as_expert(
    survey: Path, output: Path, utility_fn: Callable[[Floats], Floats], count: int, seed: int
) -> None:
    """Answer `count` questions by `utility_fn` and Gumbel noise of the default scale."""
    names, generator = Survey.load(survey).names, np.random.default_rng(seed)
    with asking(survey, output, f"--questions={count}", f"--seed={seed}") as terminal:
        while PROMPT in (screen := terminal.screen()):
            noise = generator.gumbel(scale=BeliefConfig.choice_noise, size=2)
            terminal.press("ab"[np.argmax(utility_fn(cases_on(screen, names)) + noise)])
        if terminal.process.wait():
            raise RuntimeError(screen)


def trial_utility(cases: Floats) -> Floats:
    """The log-density of TRIAL_BELIEF, for cases in the units of configs/elicit/trial.yaml."""
    effect, spread, dropout = cases.T
    return TRIAL_BELIEF.logpdf(np.column_stack([effect, np.log(spread), dropout]))
