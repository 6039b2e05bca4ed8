"""Numbers as spreadsheets write them."""

import re
from typing import Literal

Mark = Literal["point", "comma"]
MAX_MAGNITUDE = 1e100
_SYMBOLS: dict[Mark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_BLANKS = "'\u2019 \u00a0\u202f"
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?=[{decimal}]?\d)(\d*|[1-9]\d{{0,2}}([{grouping}{_BLANKS}]\d{{3}})+)"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, (decimal, grouping) in _SYMBOLS.items()
}


def to_number(text: str, mark: Mark) -> float | None:
    if not _PATTERNS[mark].fullmatch(text := text.replace("\u2212", "-")):
        return None
    decimal, grouping = _SYMBOLS[mark]
    value = float(re.sub(f"[{grouping}{_BLANKS}]", "", text).replace(decimal, "."))
    return value if abs(value) <= MAX_MAGNITUDE else None


def readings(text: str) -> set[float]:
    """What a text can mean. 1,234 has two readings, and a word has none."""
    return {value for mark in _SYMBOLS if (value := to_number(text, mark)) is not None}
