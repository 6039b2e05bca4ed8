"""A survey: the question, its variables, and the cases drawn from their ranges."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml

from probreward.data.numbers import MAX_MAGNITUDE
from probreward.data.tables import column_key

Case = tuple[float, ...]  # a value for each variable

MAX_VARIABLES = 20
JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in some scripts


@dataclass(frozen=True)
class Variable:
    """One quantity of the belief.

    Attributes:
        name: Its column in tables.
        description: What the judge reads.
        unit: Shown after each value.
        range: The lowest and the highest value. Asking needs both to be finite.
        scale: On "log", cases are drawn and judged by ratios instead of differences.
    """

    name: str
    description: str = ""
    unit: str = ""
    range: tuple[float, float] = (-math.inf, math.inf)
    scale: Literal["linear", "log"] = "linear"

    @classmethod
    def parse(cls, entry: Any) -> "Variable":
        entry = _entries(cls, entry)
        texts = {key: _text(key, value) for key, value in entry.items() if key != "range"}
        if not texts["name"]:
            raise ValueError("`name` is empty. Give one")
        scale = texts.pop("scale", "").lower() or "linear"
        if scale not in ("linear", "log"):
            raise ValueError(f"`scale` is {scale!r}. Use linear or log")
        ends = _range(entry["range"]) if "range" in entry else cls.range
        if scale == "log" and ends[0] <= 0 and math.isfinite(ends[1] - ends[0]):
            raise ValueError(f"a log scale cannot start at {ends[0]:g}. Start `range` above 0")
        return cls(**texts, range=ends, scale="log" if scale == "log" else "linear")

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def show(self, value: float) -> str:
        return f"{value:.15g} {self.unit}".strip()

    def at(self, share: float) -> float:
        """The value so far along the range, rounded to between 100 and 1,000 readable steps."""
        low, high = self.range
        if self.scale == "log":
            value = low * (high / low) ** share
            reach = value * min(1.0, math.log(high / low))
        else:
            value, reach = low + share * (high - low), high - low
        return min(max(round(value, 2 - math.floor(math.log10(reach))), low), high) + 0.0


@dataclass(frozen=True)
class Survey:
    """What is asked, and about which variables."""

    question: str
    variables: tuple[Variable, ...]

    @classmethod
    def load(cls, path: Path) -> "Survey":
        try:
            with path.open("rb") as file:
                return cls.parse(yaml.load(file, _TextLoader))
        except (yaml.YAMLError, RecursionError) as error:
            raise ValueError(f"{path} is not valid YAML. Correct it: {error}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}.") from error

    @classmethod
    def parse(cls, content: Any) -> "Survey":
        content, variables = _entries(cls, content), []
        entries = content["variables"]
        if isinstance(entries, dict):
            entries = [
                {"name": name, **(entry if isinstance(entry, dict) else {"range": entry})}
                for name, entry in entries.items()
            ]
        if not isinstance(entries, list) or not 0 < len(entries) <= MAX_VARIABLES:
            raise ValueError(f"give `variables` as a list of 1 to {MAX_VARIABLES} entries")
        for number, entry in enumerate(entries, 1):
            try:
                variables.append(Variable.parse(entry))
            except ValueError as error:
                raise ValueError(f"in variable {number}, {error}") from error
        _refuse_repeats([column_key(variable.name) for variable in variables])
        if not (question := _text("question", content["question"])):
            raise ValueError("`question` is empty. Say what the judge should compare")
        return cls(question, tuple(variables))

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def check_askable(self) -> None:
        for variable in self.variables:
            if not all(map(math.isfinite, variable.range)):
                raise ValueError(
                    f"Cases are drawn from each variable's range, and {variable.name!r} has no "
                    "finite one. Give it `range: [low, high]`."
                )

    def draw(self, seed: int, number: int) -> tuple[Case, Case]:
        """The two cases of one question. They differ, and depend on nothing but the arguments."""
        generator = np.random.default_rng([seed, number])
        while True:
            a, b = (tuple(each.at(generator.random()) for each in self.variables) for _ in "ab")
            if a != b:
                return a, b

    def extends(self, earlier: "Survey") -> bool:
        """Whether answers to `earlier` hold here: the same question, with no range narrowed."""
        return (self.question, self.names) == (earlier.question, earlier.names) and all(
            (new.unit, new.scale) == (old.unit, old.scale)
            and new.range[0] <= old.range[0]
            and new.range[1] >= old.range[1]
            for new, old in zip(self.variables, earlier.variables, strict=True)
        )


def printable(text: str) -> str:
    """One line, without the control characters that a terminal would obey."""
    return "".join(c for c in " ".join(text.split()) if c.isprintable() or c in JOINERS)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, or a variable named NO would be False."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        _refuse_repeats([column_key(key.value) for key, _ in node.value])
        return mapping


def _refuse_repeats(names: Sequence[str]) -> None:
    if repeated := [name for index, name in enumerate(names) if name in names[:index]]:
        raise ValueError(f"{repeated[0]!r} stands twice. Remove or rename one")


def _entries(kind: Any, content: Any) -> dict[str, Any]:
    """Check a mapping's keys against the fields of a dataclass."""
    allowed = ", ".join(each.name for each in fields(kind))
    if not isinstance(content, dict):
        raise ValueError(f"there is no `key: value` entry. Give {allowed}")
    entries = {column_key(key): value for key, value in content.items()}
    if unknown := entries.keys() - {each.name for each in fields(kind)}:
        raise ValueError(f"{min(unknown)!r} is unknown. Use {allowed}")
    if missing := {each.name for each in fields(kind) if each.default is MISSING} - entries.keys():
        raise ValueError(f"`{min(missing)}` is missing. Add it")
    return entries


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"`{key}` is not text. Put it in quotes")
    return printable(value)


def _range(value: Any) -> tuple[float, float]:
    remedy = "Write it as [low, high], with a decimal point and no thousands separator"
    if not isinstance(value, list) or not all(isinstance(end, str | float | int) for end in value):
        raise ValueError(f"`range` is not a list of numbers. {remedy}")
    try:
        low, high = (float(str(end).lower().replace(".inf", "inf")) for end in value)
    except ValueError as error:
        raise ValueError(f"`range` is {value}. {remedy}") from error
    if not low < high:
        raise ValueError(f"`range` goes from {low:g} to {high:g}. Put the lower end first")
    if any(
        0 < abs(end) < 1 / MAX_MAGNITUDE or MAX_MAGNITUDE < abs(end) < math.inf
        for end in (low, high)
    ):
        raise ValueError(f"`range` is {value}, past 1e-100 or 1e100. Use another unit")
    return low, high
