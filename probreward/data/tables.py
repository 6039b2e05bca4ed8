"""CSV, TSV and Excel files to rows of text cells. No cell is converted, so 007 and NA stay."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

Rows = Iterator[tuple[str, Any]]  # where a row is, and the row
HeaderTest = Callable[[Sequence[str]], bool]

MAX_LINES_ABOVE_HEADER = 20
MAX_ROW_CHARACTERS = 2**24
DELIMITERS = ",;\t|"


class Cells(dict[str, str]):
    """A table's row, in which lists and objects can only be written as text."""


def column_key(name: object) -> str:
    """A column's name, whatever its case and however its words are joined."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def bounded_lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise too_large(f"{path}, line {number}")
        yield line


def too_large(place: str) -> ValueError:
    return ValueError(
        f"{place}: this row is past the limit of {MAX_ROW_CHARACTERS:,} characters. "
        "Shorten it, or check that it ends."
    )


def delimited_rows(path: Path, file: TextIO, is_header: HeaderTest) -> Rows:
    """Skip any title. The header shows the separator, too."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    lines = bounded_lines(path, file)
    top = list(islice(lines, MAX_LINES_ABOVE_HEADER))
    readings = [next(csv.reader([line], delimiter=each)) for line in top for each in DELIMITERS]
    skipped, which = divmod(_find_header(readings, is_header), len(DELIMITERS))
    reader = csv.reader(chain(top[skipped:], lines), delimiter=DELIMITERS[which], strict=True)

    def records() -> Iterator[tuple[str, list[str]]]:
        while True:
            place = f"{path}, line {skipped + reader.line_num + 1}"
            try:
                first_line, cells = reader.line_num, next(reader)
                # A stray quote joins whole rows into one, and leaves their tabs inside its cells.
                num_joined = reader.line_num - first_line - 1
                if (
                    0 < num_joined * (len(cells) - 1) == "".join(cells).count("\t")
                    and DELIMITERS[which] == "\t"
                ):
                    raise csv.Error("a quote seems to run on into the next rows")
                yield place, cells
            except StopIteration:
                return
            except csv.Error as error:
                raise ValueError(f"{place}: {error}. {remedy}") from error

    remedy = (
        f"Put a cell that holds {DELIMITERS[which]!r}, a quote or a line break in quotes, "
        'and write a quote inside it as "".'
    )
    return _named(records(), remedy)


def workbook_rows(path: Path, is_header: HeaderTest, sheet: str | None) -> Rows:
    """Read the named sheet, or the only one that has the header."""
    from openpyxl import load_workbook  # slow to import
    from openpyxl.cell.cell import ERROR_CODES

    with path.open("rb") as file:
        try:
            sheets = {s.title: s for s in load_workbook(file, True, data_only=True).worksheets}
        except (KeyError, SyntaxError) as error:  # a missing part, or broken XML
            raise OSError(error) from error
        for each in sheets.values():
            each.reset_dimensions()  # some programs save wrong ones, which would hide rows
        tops = {name: [*islice(_cells(s), MAX_LINES_ABOVE_HEADER)] for name, s in sheets.items()}
        tables = [name for name, top in tops.items() if any(is_header(_keys(row)) for row in top)]
        if sheet not in sheets and (sheet or len(tables) > 1):
            raise ValueError(f"{path} has sheets: set `split` to one of {', '.join(sheets)}.")
        name = sheet or [*tables, *sheets][0]
        records = ((f"{path}, row {n}", row) for n, row in enumerate(_cells(sheets[name]), 1))
        below_title = islice(records, _find_header(tops[name], is_header), None)
        for place, row in _named(below_title, "Give every filled column a heading.", padded=True):
            if errors := [cell for cell in row.values() if cell in ERROR_CODES]:
                raise ValueError(f"{place}: a cell shows the error {errors[0]}. Correct it.")
            yield place, row


def _cells(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else unescape(str(cell)) for cell in row]


def _keys(cells: Sequence[str]) -> list[str]:
    return [key for key in map(column_key, cells) if key]


def _find_header(readings: Sequence[Sequence[str]], is_header: HeaderTest) -> int:
    """The first that passes. Failing that the widest, so that an error can list the columns."""
    keys = [_keys(cells) for cells in readings]
    passed = (index for index, names in enumerate(keys) if is_header(names))
    widths = [len(names) if all(len(name) < 60 for name in names) else 0 for names in keys]
    return next(passed, max(range(len(keys)), key=widths.__getitem__, default=0))


def _named(records: Iterable[tuple[str, list[str]]], remedy: str, padded: bool = False) -> Rows:
    filled = (record for record in records if any(map(str.strip, record[1])))
    place, header = next(filled, ("", []))
    header = [name.strip() for name in header]
    if len(_keys(header)) > len(set(_keys(header))):
        raise ValueError(f"{place}: two columns have the same name. Give each column its own.")
    for place, cells in filled:
        if padded:
            cells += [""] * (len(header) - len(cells))
        if any(map(str.strip, cells[len(header) :])) or any(header[len(cells) :]):
            raise ValueError(
                f"{place}: found {len(cells)} cells under {len(header)} headings. {remedy}"
            )
        if cells != header:  # as where two files were joined
            yield place, Cells(pair for pair in zip(header, cells, strict=False) if pair[0])
