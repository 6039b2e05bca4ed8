"""Which part of a source to read, and under which names."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """How data is read.

    Args:
        split: The split of a folder, a Hub data set or a DatasetDict, or a workbook's sheet.
            By default, the training split.
        subset: The subset (configuration) of a Hub data set.
        columns: Your names for columns, as in prompt=question,chosen=good,rejected=bad.
    """

    split: str | None = None
    subset: str | None = None
    columns: dict[str, str] | str | None = None

    @property
    def column_names(self) -> dict[str, str]:
        """From our names to the data's."""
        if self.columns is None or isinstance(self.columns, Mapping):
            return dict(self.columns or {})
        pairs = [each.partition("=")[::2] for each in self.columns.split(",")]
        if not all(ours.strip() and theirs.strip() for ours, theirs in pairs):
            raise ValueError(
                f"columns is {self.columns!r}. Write it as prompt=question,chosen=good."
            )
        return dict(pairs)
