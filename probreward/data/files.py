"""Text files to rows.

Read here and not by `datasets`, whose type inference rewrites values (an answer "2020-01-01"
becomes a timestamp) and whose errors name no line.
"""

import csv
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import fsspec

Rows = Iterator[tuple[str, Any]]  # where a row is, and the row

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv"}
HEADER_WORDS = {"prompt", "chosen", "completion"}
MAX_LINES_ABOVE_HEADER = 20
MESSAGES_IN_A_CELL = re.compile(r"""\[\s*\{\s*["'](role|content)["']\s*:""")


def is_text_file(path: Path) -> bool:
    return bool(_suffixes(path) & (JSON_SUFFIXES | TABLE_SUFFIXES))


def read_text_file(path: Path) -> Rows:
    """Read JSON Lines, a JSON list, CSV or TSV, compressed or not."""
    read_fn = _json_rows if _suffixes(path) & JSON_SUFFIXES else _table_rows
    try:
        with fsspec.filesystem("file").open(
            str(path), "rt", compression="infer", encoding="utf-8-sig", newline=""
        ) as file:
            yield from read_fn(path, file)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read ({error}). Check that it is whole.") from error


def _suffixes(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes[-2:]}


def _json_rows(path: Path, file: TextIO) -> Rows:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and line.lstrip().startswith("["):
            rows = _parse_json(line + file.read(), path, number)
            yield from (
                (f"{path}, row {row_number}", row) for row_number, row in enumerate(rows, 1)
            )
        else:
            yield f"{path}, line {number}", _parse_json(line.rstrip(), path, number)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {first_line + error.lineno - 1}: this is not valid JSON ({error.msg}). "
            "Write one object on each line, or one list of objects."
        ) from error
    except RecursionError as error:
        raise ValueError(
            f"{path}, line {first_line}: this nests too deeply. Flatten it."
        ) from error


def _table_rows(path: Path, file: TextIO) -> Rows:
    csv.field_size_limit(2**31 - 1)  # answers outgrow the default
    header_line, delimiter, header_text = _find_header(path, file)
    reader = csv.reader(chain([header_text], file), delimiter=delimiter, strict=True)
    place = f"{path}, line {header_line}"
    try:
        header = next(reader)
        if len(named := [name for name in header if name]) > len(set(named)):
            raise csv.Error("two columns have the same name")
        while True:
            place = f"{path}, line {header_line + reader.line_num}"
            if (cells := next(reader, None)) is None:
                return
            if not "".join(cells).strip():
                continue
            if any(cells[len(header) :]) or any(header[len(cells) :]):
                raise csv.Error(f"found {len(cells)} cells under {len(header)} headings")
            if any(map(MESSAGES_IN_A_CELL.match, cells)):
                raise ValueError(f"{place}: a cell holds messages. Save those as JSON Lines.")
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise ValueError(
            f"{place}: {error}. Give each column one name, put a cell that holds {delimiter!r}, "
            'a quote or a line break in quotes, and write a quote inside it as "".'
        ) from error


def _find_header(path: Path, file: TextIO) -> tuple[int, str, str]:
    """Skip any title. The header shows the separator, too."""
    for number, line in enumerate(islice(file, MAX_LINES_ABOVE_HEADER), 1):
        for delimiter in ",;\t|":
            names = [name.strip().strip('"').strip().lower() for name in line.split(delimiter)]
            if names == ["prompt"] or (len(names) > 1 and HEADER_WORDS.intersection(names)):
                return number, delimiter, line
    raise ValueError(
        f"{path} has no header in its first {MAX_LINES_ABOVE_HEADER} lines. Name its columns "
        "prompt, chosen and rejected, or prompt and completion."
    )
