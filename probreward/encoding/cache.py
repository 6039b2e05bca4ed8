"""Rows of numbers on disk, by the hash of the text that they came from.

A folder holds the rows of one encoder and one set of settings. Each process appends to a file of
its own, and each row has a checksum, so a kill, a full disk or a flipped bit costs only its rows.
"""

import contextlib
import hashlib
import json
import logging
import os
import shutil
import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

logger = logging.getLogger(__name__)

VERSION = 1  # raise it whenever the same text and settings would give other numbers
MAX_BYTES = 10 * 2**30  # of the folders that the latest fit did not use
MAPPED_BYTES = 2**26  # at a time: mapped pages count as memory
PREFIX = "features-"
ROWS_PER_FILE = 2**40


class FeatureCache:
    """Rows of `width` numbers. With no `root`, or a full one, they stay in memory."""

    def __init__(self, root: Path | None, settings: object, width: int) -> None:
        self.width = width
        self.record = np.dtype([("key", "V16"), ("values", "<f4", width), ("checksum", "<u4")])
        self.held: dict[bytes, NDArray[np.float32]] = {}
        self.files: list[Path] = []
        self.places: dict[bytes, int] = {}  # file * ROWS_PER_FILE + row
        self.folder: Path | None = None
        self.is_writable = False
        if root is not None:
            owner = os.getuid() if hasattr(os, "getuid") else None
            name = json.dumps([VERSION, owner, width, settings], sort_keys=True)
            self._open(root / (PREFIX + hashlib.sha256(name.encode()).hexdigest()[:32]))

    def get(self, keys: Sequence[bytes], compute_fn: Callable[[list[int]], Tensor]) -> Tensor:
        """Return each key's row. `compute_fn` is asked for those that are not here, by index."""
        values = np.empty((len(keys), self.width), dtype=np.float32)
        found = np.zeros(len(keys), dtype=bool)
        by_file = defaultdict(list)
        for index, key in enumerate(keys):
            if key in self.held:
                values[index], found[index] = self.held[key], True
            elif key in self.places:
                file, row = divmod(self.places[key], ROWS_PER_FILE)
                by_file[file].append((index, row))
        for file, wanted in by_file.items():
            with contextlib.suppress(OSError, ValueError, IndexError):  # removed or cut meanwhile
                indices, rows = zip(*wanted, strict=True)
                records = self._mapped(self.files[file])[list(rows)]
                values[list(indices)] = records["values"]
                asked = np.array([keys[index] for index in indices], dtype="V16")
                is_whole = records["checksum"] == _checksums(records)
                found[list(indices)] = is_whole & (records["key"] == asked)
        if missing := np.flatnonzero(~found).tolist():
            values[missing] = compute_fn(missing).numpy()
            self._append([keys[index] for index in missing], values[missing])
        return torch.from_numpy(values)

    def hold(self, keys: Sequence[bytes], values: NDArray[np.float32]) -> None:
        """Serve these rows from memory, whatever the disk has."""
        self.held.update(zip(keys, values, strict=True))

    def _open(self, folder: Path) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)  # which fails if it is somebody else's
            folder.touch()
            for file in sorted(folder.glob("*.rows"), key=lambda file: file.stat().st_mtime_ns):
                with contextlib.suppress(OSError):
                    self._index(file)
        except OSError as error:
            return self._give_up(folder, error)
        self.files.append(folder / f"{uuid.uuid4().hex}.rows")
        self.folder, self.is_writable = folder, True
        return None

    def _index(self, file: Path) -> None:
        first, step = len(self.files) * ROWS_PER_FILE, MAPPED_BYTES // self.record.itemsize + 1
        self.files.append(file)
        for start in range(0, file.stat().st_size // self.record.itemsize, step):
            keys = self._mapped(file)["key"][start : start + step].tolist()
            self.places.update(zip(keys, range(first + start, first + start + step), strict=False))

    def _mapped(self, file: Path) -> NDArray[np.void]:
        return np.memmap(file, self.record, "r", shape=file.stat().st_size // self.record.itemsize)

    def _append(self, keys: list[bytes], values: NDArray[np.float32]) -> None:
        if self.is_writable:
            records = np.empty(len(keys), self.record)
            records["key"], records["values"] = keys, values
            records["checksum"] = _checksums(records)
            try:
                with open(self.files[-1], "ab", opener=_private) as file:
                    first = (len(self.files) - 1) * ROWS_PER_FILE + file.tell() // records.itemsize
                    file.write(records.tobytes())
                self.places.update(zip(keys, range(first, first + len(keys)), strict=True))
                return
            except OSError as error:
                self._give_up(self.files[-1].parent, error)
                # What this run wrote may be what keeps its model from being saved.
                self._take_back()
        self.hold(keys, values)

    def _take_back(self) -> None:
        """Move the last rows of this run's file into memory, to leave some of the disk free."""
        with contextlib.suppress(OSError, ValueError):
            records = self._mapped(self.files[-1])
            kept = max(0, len(records) - 4 * MAPPED_BYTES // self.record.itemsize - 1)
            tail = np.array(records[kept:])
            del records
            self.hold(tail["key"].tolist(), tail["values"])
            os.truncate(self.files[-1], kept * self.record.itemsize)

    def _give_up(self, folder: Path, error: OSError) -> None:
        self.is_writable = False
        logger.warning("Features stay in memory: %s cannot be written (%s).", folder, error)


def trim(root: Path, in_use: Collection[Path | None]) -> None:
    """Remove the folders that were used longest ago, down to `MAX_BYTES`."""
    with contextlib.suppress(OSError):  # another fit may be trimming too
        folders = [each for each in root.glob(PREFIX + "?" * 32) if each not in in_use]
        total = 0
        for folder in sorted(folders, key=lambda each: -each.stat().st_mtime):
            total += sum(file.stat().st_size for file in folder.iterdir())
            if total > MAX_BYTES:
                shutil.rmtree(folder, ignore_errors=True)


def _checksums(records: NDArray[np.void]) -> NDArray[np.uint32]:
    rows = records.view(np.uint8).reshape(len(records), -1)[:, :-4]
    return np.array([zlib.crc32(row) for row in np.asarray(rows)], dtype=np.uint32)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
