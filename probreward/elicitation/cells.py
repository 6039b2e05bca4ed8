"""The numbers of a table, which share one decimal mark."""

from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from probreward.data.numbers import Mark, readings, to_number


class Cell(NamedTuple):
    place: str
    column: str
    text: str

    def __str__(self) -> str:
        return f"{self.place}: {self.column!r} is {self.text[:60]!r}"


def read_numbers(cells: Sequence[Cell], mark: Mark | None) -> list[float]:
    """Read a table's cells with one decimal mark: that given, or the one that they prove."""
    mark, values = mark or _decimal_mark(cells), []
    for cell in cells:
        if (value := to_number(cell.text, mark)) is None:
            remedy = (
                f"Other numbers are read with a decimal {mark}, so write it that way."
                if readings(cell.text)
                else "Write a plain number, without a unit, or remove that question."
            )
            raise ValueError(f"{cell}, which is not a number. {remedy}")
        values.append(value)
    return values


def _decimal_mark(cells: Sequence[Cell]) -> Mark:
    proofs: list[Mark] = []
    doubtful = []
    for cell in cells:
        by_point, by_comma = to_number(cell.text, "point"), to_number(cell.text, "comma")
        if (by_point is None) != (by_comma is None):
            proofs.append("comma" if by_point is None else "point")
        elif by_point != by_comma:
            doubtful.append(cell)
    if proofs:
        return mode(proofs)
    # 1.234 is a decimal, unless bare numbers such as 950 share its column. 1,234 is never sure.
    mixed = {cell.column for cell in cells if "." not in cell.text}
    if ambiguous := [cell for cell in doubtful if "," in cell.text or cell.column in mixed]:
        raise ValueError(
            f"{ambiguous[0]}, and nothing shows whether that mark sets off decimals or thousands. "
            "Say which is the decimal mark: --decimal point or --decimal comma."
        )
    return "point"
