"""Files to rows, a few at a time.

Text files are read here and not by `datasets`, whose type inference rewrites values (an answer
"2020-01-01" becomes a timestamp) and whose errors name no line.
"""

import json
import lzma
import re
import zipfile
import zlib
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import fsspec

from probreward.data.tables import (
    MAX_ROW_CHARACTERS,
    HeaderTest,
    Rows,
    bounded_lines,
    delimited_rows,
    too_large,
    workbook_rows,
)

JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
TABLE_SUFFIXES = {".csv", ".tsv"}
BINARY_SUFFIXES = {".parquet", ".arrow", ".xlsx"}
FORMATS = ".jsonl, .json, .csv, .tsv, .xlsx, .parquet or .arrow"
BLOCK_CHARACTERS = 2**20
BLOCK_ROWS = 1024
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def is_data_file(path: Path) -> bool:
    is_text = bool(_suffixes(path) & (JSON_SUFFIXES | TABLE_SUFFIXES))
    return is_text or path.suffix.lower() in BINARY_SUFFIXES


def read_file(path: Path, is_header: HeaderTest, sheet: str | None = None) -> Rows:
    """Yield each row with its place. `is_header` knows a table's header by its `column_key`s."""
    suffix = path.suffix.lower()
    if not is_data_file(path):
        raise ValueError(f"{path} has an unknown format. Use {FORMATS}.")
    if sheet and suffix != ".xlsx":
        raise ValueError(f"{path} is one file, and has no split {sheet!r}. Leave `split` unset.")
    try:
        if suffix == ".xlsx":
            yield from workbook_rows(path, is_header, sheet)
        elif suffix in BINARY_SUFFIXES:
            yield from _arrow_rows(path)
        else:
            if suffix == ".zip":
                _check_one_member(path)
            with fsspec.filesystem("file").open(
                str(path),
                "rt",
                compression=fsspec.utils.infer_compression(path.name.lower()),
                encoding="utf-8-sig",
                newline="",
            ) as file:
                is_json = _suffixes(path) & JSON_SUFFIXES
                yield from (
                    _json_rows(path, file) if is_json else delimited_rows(path, file, is_header)
                )
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except _DAMAGE as error:
        raise ValueError(f"{path} cannot be read ({error}). Check that it is whole.") from error


def _check_one_member(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ValueError(f"{path} holds {len(names)} files. Unpack it, and give the folder.")


def _suffixes(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes[-2:]}


def _arrow_rows(path: Path) -> Rows:
    import pyarrow  # slow to import, and text files do without
    import pyarrow.parquet

    try:
        if path.suffix.lower() == ".parquet":
            file = pyarrow.parquet.ParquetFile(path, buffer_size=BLOCK_CHARACTERS, pre_buffer=False)
            batches = file.iter_batches(BLOCK_ROWS)
        else:
            batches = pyarrow.ipc.open_stream(pyarrow.OSFile(str(path)))
        rows = chain.from_iterable(batch.to_pylist() for batch in batches)
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except pyarrow.ArrowInvalid as error:
        raise OSError(error) from error


def _json_rows(path: Path, file: TextIO) -> Rows:
    number = 1
    while (first := file.read(1)).isspace():
        number += first == "\n"
    if first == "[":
        yield from _list_rows(path, file, number)
        return
    lines = bounded_lines(path, file)
    for offset, line in enumerate(chain([first + next(lines, "")], lines)):
        if not line.isspace() and line:
            place = f"{path}, line {number + offset}"
            try:
                yield place, json.loads(line)
            except (json.JSONDecodeError, RecursionError) as error:
                raise _invalid(place, error) from error


def _list_rows(path: Path, file: TextIO, number: int) -> Rows:
    """Read the items of a JSON list, whose bracket is on line `number`, a block at a time."""
    decoder, text, at, index = json.JSONDecoder(), "", 0, 0
    while True:
        start = _BETWEEN_ROWS.match(text, at).end()  # type: ignore[union-attr]
        number, at = number + text.count("\n", at, start), start
        if text.startswith("]", at):
            if (text[at + 1 :] + file.read(BLOCK_CHARACTERS)).strip():
                raise _invalid(f"{path}, line {number}", json.JSONDecodeError("Extra data", "", 0))
            return
        row: Any
        try:
            row, end = decoder.raw_decode(text, at)
        except RecursionError as error:
            raise _invalid(f"{path}, line {number}", error) from error
        except json.JSONDecodeError as error:
            # The block may simply end inside this row.
            is_cut = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
            if is_cut and len(text) - at > MAX_ROW_CHARACTERS:
                raise too_large(f"{path}, line {number}") from error
            if not (is_cut and (more := file.read(BLOCK_CHARACTERS))):
                line = number + text.count("\n", at, error.pos)
                raise _invalid(f"{path}, line {line}", error) from error
            text, at = text[at:] + more, 0
            continue
        index += 1
        yield f"{path}, row {index} on line {number}", row
        number, at = number + text.count("\n", at, end), end


def _invalid(place: str, error: json.JSONDecodeError | RecursionError) -> ValueError:
    if isinstance(error, RecursionError):
        return ValueError(f"{place}: this nests too deeply. Flatten it.")
    return ValueError(
        f"{place}: this is not valid JSON ({error.msg}). "
        "Write one object on each line, or one list of objects."
    )
