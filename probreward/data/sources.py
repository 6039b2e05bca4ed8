"""Rows from wherever users keep them: files, folders, the Hub, a `Dataset` or a list."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from probreward.data.config import DataConfig
from probreward.data.files import FORMATS, is_data_file, read_file
from probreward.data.tables import HeaderTest, Rows

# A path, a Hub id, a `Dataset` or a `DatasetDict`, a list of those, or rows.
Source = str | os.PathLike[str] | Iterable[Any]

logger = logging.getLogger(__name__)

HUB_ID = re.compile(r"[\w-][\w.-]*/[\w.-]+")
TRAINING_SPLITS = ("train", "train_prefs")
HELD_OUT_NAME = re.compile(r"(?<![a-z])(test|val|dev|eval|held|hold)", re.IGNORECASE)
SHARD_NUMBER = re.compile(r"[-_]\d+(-of-\d+)?$")


def rereadable(source: Source) -> Source:
    """The same source, in a form that can be read twice."""
    return list(source) if isinstance(source, Iterator) else source


def read_rows(
    source: Source, config: DataConfig | None = None, is_header: HeaderTest = lambda names: False
) -> Rows:
    """Yield each row with its place. Of several splits, read the named one or the training one."""
    config = config or DataConfig()
    if isinstance(source, str | os.PathLike):
        return _from_location(os.fspath(source), config, is_header)
    if isinstance(source, list | tuple) and source and all(map(_is_source, source)):
        # A list, so that a misspelt name is refused before any is read.
        return chain.from_iterable([read_rows(each, config, is_header) for each in source])
    if isinstance(source, Mapping) and all(hasattr(each, "features") for each in source.values()):
        return _numbered(_pick_split(source, config.split, "The data"))
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        raise ValueError(
            "The data is a table of columns. Give its rows, or wrap it with "
            "`Dataset.from_dict` or `Dataset.from_pandas`."
        )
    return _numbered(source)


def _is_source(item: object) -> bool:
    return isinstance(item, str | os.PathLike) or hasattr(item, "column_names")


def _from_location(name: str, config: DataConfig, is_header: HeaderTest) -> Rows:
    path = Path(name).expanduser()
    if path.exists():
        if config.subset:
            raise ValueError(f"{path} is not on the Hub, and has no subsets. Leave `subset` unset.")
        read_fn = _from_folder if path.is_dir() else read_file
        return read_fn(path, is_header, config.split)
    if not HUB_ID.fullmatch(name) or is_data_file(path):
        raise FileNotFoundError(f"{name} does not exist. Give a file, a folder or a Hub id.")
    import datasets  # slow to import, and files do without

    try:
        splits = datasets.load_dataset(name, config.subset)
    except OSError as error:
        raise FileNotFoundError(
            f"{name} is neither a path nor a data set that the Hub serves here ({error}). "
            "Check the name and the connection."
        ) from error
    return _numbered(_pick_split(splits, config.split, name), f"{name}, ")


def _from_folder(path: Path, is_header: HeaderTest, split: str | None) -> Rows:
    if (path / "state.json").exists() or (path / "dataset_dict.json").exists():
        import datasets

        saved = datasets.load_from_disk(str(path))
        if isinstance(saved, Mapping):
            saved = _pick_split(saved, split, str(path))
        elif split and split not in (path.name, str(saved.split)):
            raise ValueError(f"{path} is one data set, with no split {split!r}. Leave it unset.")
        return _numbered(saved, f"{path}, ")

    splits = _files_by_split(path)
    everything = [file for files in splits.values() for file in files]
    if not everything:
        raise FileNotFoundError(f"{path} holds no data files. Use {FORMATS}.")
    if split or any(map(_is_split_name, splits)):
        wanted = _pick_split(splits, split, str(path))
    else:
        wanted = everything
    if skipped := [name for name, files in splits.items() if files[0] not in wanted]:
        logger.warning("Not read from %s: %s.", path, ", ".join(skipped))
    return (row for file in wanted for row in read_file(file, is_header))


def _files_by_split(folder: Path) -> dict[str, list[Path]]:
    """Name a file's split after a part of its path that looks like one, or else the first part."""
    splits = defaultdict(list)
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        if file.is_file() and is_data_file(file) and not any(p.startswith(".") for p in parts):
            names = [
                SHARD_NUMBER.sub("", part.partition(".")[0]) for part in parts if part != "data"
            ]
            splits[next(filter(_is_split_name, reversed(names)), names[0])].append(file)
    return splits


def _is_split_name(name: str) -> bool:
    return name in TRAINING_SPLITS or bool(HELD_OUT_NAME.search(name))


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
