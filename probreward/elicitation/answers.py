"""The answers file: JSON Lines, with a header and then one line for each question.

A line is on disk before the next question is shown, and undoing cuts it off again. So wherever
the program dies, the file holds whole answers and at most the beginning of one more.
"""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal, get_args

from filelock import FileLock, Timeout

from probreward.elicitation.survey import Case, Survey, printable

FORMAT = "probreward-answers"
FORMAT_VERSION = 1
Choice = Literal["a", "b", "tie", "skip"]


@dataclass(frozen=True)
class Header:
    """What was asked, and of whom.

    Attributes:
        survey: The question and the variables.
        seed: Of the cases.
        model: The language model that answered, or None for a person.
    """

    survey: Survey
    seed: int
    model: str | None

    def line(self) -> bytes:
        version = {"format": FORMAT, "format_version": FORMAT_VERSION}
        judge = "person" if self.model is None else "model"
        return _line({**version, "labelled_by": judge, **asdict(self)})


@dataclass(frozen=True)
class Answer:
    """One question and its outcome.

    Attributes:
        number: Of the question, from 1.
        a: The first case.
        b: The second.
        choice: The more plausible one.
        picks_first: A model's probability of picking the case that it was shown first: when
            that was a, and when it was b.
    """

    number: int
    a: Case
    b: Case
    choice: Choice
    picks_first: tuple[float, float] | None = None

    def line(self, names: Sequence[str]) -> bytes:
        a, b = (dict(zip(names, case, strict=True)) for case in (self.a, self.b))
        orders = {"picks_first": self.picks_first} if self.picks_first else {}
        return _line({"number": self.number, "a": a, "b": b, "choice": self.choice, **orders})

    @classmethod
    def parse(cls, row: Any, names: Sequence[str]) -> "Answer":
        a, b = (tuple(float(row[side][name]) for name in names) for side in "ab")
        if row["choice"] not in get_args(Choice):
            raise ValueError(f"the choice {row['choice']!r} is not one of {get_args(Choice)}")
        if not all(map(math.isfinite, a + b)):
            raise ValueError("a value is not finite")
        answer = cls(int(row["number"]), a, b, row["choice"])
        if "picks_first" not in row:
            return answer
        forward, backward = map(float, row["picks_first"])
        if not (0 <= forward <= 1 and 0 <= backward <= 1):
            raise ValueError("`picks_first` is not two probabilities")
        return replace(answer, picks_first=(forward, backward))


class AnswerLog:
    """An answers file that is open for more. Get one from `open_log`."""

    def __init__(self, file: IO[bytes], header: Header, answers: list[Answer]) -> None:
        self._file, self.header, self.answers = file, header, answers

    @property
    def next_number(self) -> int:
        return self.answers[-1].number + 1 if self.answers else 1

    @property
    def num_answered(self) -> int:
        return sum(answer.choice != "skip" for answer in self.answers)

    def add(self, answer: Answer) -> None:
        _append(self._file, answer.line(self.header.survey.names))
        self.answers.append(answer)

    def undo(self) -> Answer:
        """Remove the last answer, and return it."""
        self._file.seek(0)
        self._file.truncate(self._file.read().rstrip().rindex(b"\n") + 1)
        os.fsync(self._file.fileno())
        return self.answers.pop()


def is_answers_file(path: Path) -> bool:
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.readline(2**20)


def read_answers(path: Path) -> tuple[Header, dict[str, Answer]]:
    """Return the header, and each answer under its place in the file."""
    if not is_answers_file(path):
        raise ValueError(f"{path} is not a file that `elicit ask` wrote. Choose another name.")
    first, *lines = _whole_lines(path.read_bytes()).split(b"\n")
    with _damage_reported(f"{path}, line 1"):
        row = json.loads(first)
        version = int(row["format_version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade probreward."
        )
    with _damage_reported(f"{path}, line 1"):
        model = None if row["model"] is None else printable(str(row["model"]))
        header, answers = Header(Survey.parse(row["survey"]), int(row["seed"]), model), {}
    for number, line in enumerate(lines, 2):
        if line.strip():
            with _damage_reported(place := f"{path}, line {number}"):
                if "format_version" in (row := json.loads(line)):
                    raise ValueError("it is a second header, as where two files were joined")
                answers[place] = Answer.parse(row, header.survey.names)
    return header, answers


@contextmanager
def open_log(
    path: Path, survey: Survey, model: str | None, seed: int | None
) -> Iterator[AnswerLog]:
    """Begin a file, or carry on with one that the same judge began. One run at a time may."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise OSError(f"Another run is writing to {path}. Stop it, or use another file.") from error
    with lock:
        # A fresh seed by default, so that two judges do not spend their answers on the same cases.
        header = Header(survey, int.from_bytes(os.urandom(4)) if seed is None else seed, model)
        answers: list[Answer] = []
        if path.exists() and path.stat().st_size:
            earlier, placed = read_answers(path)
            answers = list(placed.values())
            if answers:
                header = replace(header, seed=earlier.seed if seed is None else seed)
                _check_sequel(path, header, earlier)
            if header != earlier:
                _replace_header(path, header)
        with path.open("a+b") as file:
            file.seek(0)
            file.truncate(len(content := _whole_lines(file.read())))
            if not content.endswith(b"\n"):
                _append(file, b"\n" if content else header.line())
            yield AnswerLog(file, header, answers)


def _check_sequel(path: Path, header: Header, earlier: Header) -> None:
    if header.model != earlier.model:
        cause = f"holds the answers of {earlier.model or 'a person'}"
    elif header.seed != earlier.seed:
        cause = f"was begun with the seed {earlier.seed}"
    elif not header.survey.extends(earlier.survey):
        cause = "was begun with another question, other variables or wider ranges"
    else:
        return
    raise ValueError(f"{path} {cause}. Carry on as it was begun, or choose another --output.")


def _replace_header(path: Path, header: Header) -> None:
    from probreward.storage import replacing  # loads PyTorch, which asking a person does without

    with replacing(path) as file:
        file.write(header.line() + path.read_bytes().partition(b"\n")[2])


def _whole_lines(content: bytes) -> bytes:
    """Drop a last line that a crash or a full disk cut short."""
    whole, newline, last = content.rpartition(b"\n")
    try:
        json.loads(last)
    except (ValueError, RecursionError):
        return whole + newline or content  # a lone line is the header, and its damage is reported
    return content


def _append(file: IO[bytes], line: bytes) -> None:
    file.write(line)
    file.flush()
    os.fsync(file.fileno())


def _line(row: dict[str, Any]) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


@contextmanager
def _damage_reported(place: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{place} cannot be read: {cause}. Correct or remove it.") from error
