"""From a row under its own column names to fields under ours, and to its layout."""

import ast
import io
import json
import re
import reprlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from tokenize import NL, STRING, TokenError, generate_tokens
from typing import Any

from probreward.data.labels import Fields, is_blank
from probreward.data.layouts import COMMON_COLUMNS, LAYOUTS, Layout
from probreward.data.messages import is_conversation, is_list
from probreward.data.prompts import PROMPT_COLUMNS
from probreward.data.tables import Cells, column_key

KNOWN_COLUMNS = {*COMMON_COLUMNS, *(c for each in LAYOUTS for c in each.columns + each.optional)}
LIST_COLUMNS = {
    "responses",
    "completions",
    "answers",
    "ranked",
    "scores",
    "ratings",
    "rewards",
    "ranks",
}
LIST_COLUMNS |= {"individual_preference", "summaries", "info"}
MESSAGES_IN_A_CELL = re.compile(r"""\[?\s*\{\s*["'](role|content|from)["']\s*:""")


class Columns:
    """`names` maps our names to the data's."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.ours = {column_key(theirs): column_key(ours) for ours, theirs in names.items()}
        if unknown := sorted(set(self.ours.values()) - KNOWN_COLUMNS):
            raise ValueError(
                f"columns names `{unknown[0]}`, which no layout has. "
                "Put our name first and the data's second, as in prompt=question."
            )
        self._keys: dict[tuple[Any, ...], list[str]] = {}

    def is_header(self, names: Sequence[str]) -> bool:
        renamed = tuple(self.ours.get(name, name) for name in names)
        return len(names) > 1 and bool(_fitting(renamed))

    def fields(self, row: object) -> dict[str, Any]:
        if not isinstance(row, (dict, Mapping)):
            raise ValueError(
                f"found {reprlib.repr(row)} where a row belongs. "
                "Give each row as an object with named columns."
            )
        if (names := tuple(row)) not in self._keys:
            if len(self._keys) > 1000:
                self._keys.clear()
            self._keys[names] = self._rename(names)
        fields = dict(zip(self._keys[names], row.values(), strict=True))
        if isinstance(row, Cells):
            lists = LIST_COLUMNS | ({"chosen", "rejected"} if "num_correct" in fields else set())
            for name, cell in fields.items():
                is_structure = name in lists or (
                    name in KNOWN_COLUMNS and MESSAGES_IN_A_CELL.match(cell)
                )
                if is_structure and cell.startswith(("[", "{")):
                    fields[name] = _structure(name, cell)
        return fields

    def _rename(self, names: Sequence[Any]) -> list[str]:
        keys = [column_key(name) for name in names]
        if len(set(keys)) < len(keys):
            raise ValueError("two column names differ only in case or spaces. Rename one.")
        if missing := [theirs for theirs in self.ours if theirs not in keys]:
            raise ValueError(
                f"columns names `{missing[0]}`, but the row has {listed(keys)}. Correct it."
            )
        taken = set(self.ours.values())
        return [self.ours.get(key, f"{key} (replaced)" if key in taken else key) for key in keys]


def find_layout(fields: Fields) -> Layout:
    layouts = _fitting(tuple(fields))
    if len(layouts) > 1:  # Arrow gives each row the columns of every other row, as nulls
        filled = (
            each
            for each in layouts
            if each.name != "unpaired" and all(fields[name] is not None for name in each.columns)
        )
        return next(filled, layouts[0])
    if not layouts:
        raise ValueError(
            f"no layout fits a row with {listed([*fields])}. A comparison needs `chosen` and "
            "`rejected`, or `A`, `B` and `winner`. Map other names with `columns`, as in "
            "prompt=question,chosen=good,rejected=bad."
        )
    return layouts[0]


def has_rivals(fields: Fields) -> bool:
    """Whether the row holds several answers."""
    if not _fitting(tuple(fields)):
        return False
    layout = find_layout(fields)
    if layout.name == "ranked list":
        return is_list(answers := fields[layout.columns[0]]) and not is_conversation(answers)
    return (
        layout.name not in ("rated answers", "unpaired") and fields[layout.columns[0]] is not None
    )


def unused_columns(fields: Fields, layout: Layout) -> set[str]:
    common = set(COMMON_COLUMNS)
    if not is_blank(fields.get("prompt")):
        common -= set(PROMPT_COLUMNS) - {"prompt", "system"}
    return set(fields).difference(layout.columns, layout.optional, common)


@lru_cache(maxsize=1024)
def _fitting(names: tuple[str, ...]) -> list[Layout]:
    return [layout for layout in LAYOUTS if set(layout.columns).issubset(names)]


def _structure(name: str, cell: str) -> Any:
    """A cell that holds JSON, or Python's notation as pandas saves it."""
    for parse_fn in (json.loads, _python_literal):
        try:
            return parse_fn(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, TokenError):
            continue
    raise ValueError(f"`{name}` looks like a list, but is not valid JSON. Save it as JSON Lines.")


def _python_literal(cell: str) -> Any:
    # NumPy prints lists without commas, and Python would join their strings into one.
    kinds = [
        token.type for token in generate_tokens(io.StringIO(cell).readline) if token.type != NL
    ]
    if (STRING, STRING) in pairwise(kinds):
        raise ValueError(cell)
    return ast.literal_eval(cell)


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name[:40]}`" for name in names[:30]) or "no columns"
