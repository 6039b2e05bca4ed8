"""Rows from wherever users keep them: a file, a folder, the Hub, a `Dataset` or a list."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from probreward.data.files import Rows, is_text_file, read_text_file

Source = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Mapping[str, Any]

ARROW_SUFFIXES = (".parquet", ".arrow")
HUB_ID = re.compile(r"[\w-][\w.-]*/[\w.-]+")
TRAINING_SPLITS = ("train", "train_prefs")


def read_rows(source: Source, split: str | None = None) -> Rows:
    """Yield each row with its place. Of several splits, read the named one or the training one."""
    if isinstance(source, str | os.PathLike):
        return _from_location(os.fspath(source), split)
    if isinstance(source, Mapping):
        return _numbered(_pick_split(source, split, "The data"))
    return _numbered(source)


def _from_location(name: str, split: str | None) -> Rows:
    path = Path(name).expanduser()
    if path.is_dir():
        return _from_folder(path, split)
    if path.exists():
        return _from_file(path)
    if not HUB_ID.fullmatch(name) or is_text_file(path) or path.suffix in ARROW_SUFFIXES:
        raise FileNotFoundError(f"{name} does not exist. Give a file, a folder or a Hub id.")
    import datasets  # slow to import, and text files do without

    try:
        splits = datasets.load_dataset(name)
    except OSError as error:
        raise FileNotFoundError(
            f"{name} is neither a path nor a data set that the Hub serves here ({error}). "
            "Check the name and the connection."
        ) from error
    return _numbered(_pick_split(splits, split, name), f"{name}, ")


def _from_file(path: Path) -> Rows:
    if is_text_file(path):
        return read_text_file(path)
    if path.suffix.lower() not in ARROW_SUFFIXES:
        raise ValueError(
            f"{path} has an unknown format. Use .jsonl, .json, .csv, .tsv, .parquet or .arrow."
        )
    import datasets

    try:
        # Streamed, so that no copy of the text is left in a cache.
        table = datasets.load_dataset(
            path.suffix[1:].lower(),
            data_files=glob.escape(str(path)),
            split="train",
            streaming=True,
        )
    except ValueError as error:
        raise ValueError(f"{path} cannot be read ({error}). Check that it is whole.") from error
    return _numbered(table, f"{path}, ")


def _from_folder(path: Path, split: str | None) -> Rows:
    import datasets

    if (path / "state.json").exists() or (path / "dataset_dict.json").exists():
        saved = datasets.load_from_disk(str(path))
        if isinstance(saved, Mapping):
            saved = _pick_split(saved, split, str(path))
        yield from _numbered(saved, f"{path}, ")
    else:
        files = datasets.load_dataset_builder(str(path.resolve())).config.data_files
        for file in _pick_split(files, split, str(path)):
            yield from _from_file(Path(file))


def _pick_split(splits: Mapping[str, Any], split: str | None, name: str) -> Any:
    wanted = [split] if split else [*TRAINING_SPLITS, *(splits if len(splits) == 1 else ())]
    for candidate in wanted:
        if candidate in splits:
            return splits[candidate]
    raise ValueError(
        f"{name} has no split named {wanted[0]!r}. "
        f"Set `split` to one of: {', '.join(map(str, splits))}."
    )


def _numbered(rows: Iterable[Any], prefix: str = "") -> Rows:
    return ((f"{prefix}row {number}", row) for number, row in enumerate(rows, 1))
