"""Versioned model folders, written whole or not at all.

The manifest names its tensor file by checksum. A save adds the new tensors beside the old and
then replaces the manifest in one step, so at any moment the folder holds one whole model.
There is no `config.json`, so `transformers` cannot mistake the folder for a classifier.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

import safetensors.torch
from torch import Tensor

from probreward import __version__

FORMAT_VERSION = 1
MANIFEST = "probreward.json"
CARD = "README.md"


def check_folder(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OSError(f"{nearest} is not a folder that can be written to. Choose another output.")


def check_writable(folder: Path, kind: str) -> None:
    """Refuse a place where saving would fail, or would overwrite something that is not ours."""
    check_folder(folder)
    for name in (CARD, "config.json"):
        # In this order, since another process may be saving here: it writes the manifest first.
        if (folder / name).exists() and not (folder / MANIFEST).exists():
            raise FileExistsError(
                f"{folder} holds a {name} that is not from probreward. "
                "Save the model in a folder of its own."
            )
    found = kind
    with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged model may be replaced
        found = json.loads((folder / MANIFEST).read_bytes())["kind"]
    if found != kind:
        raise FileExistsError(f"{folder} holds a {found}. Save the {kind} in a folder of its own.")


def save_folder(
    folder: Path, kind: str, content: dict[str, Any], tensors: dict[str, Tensor], card: str
) -> None:
    """Save a model, replacing any in the folder. Other files there are left alone."""
    check_writable(folder, kind)
    packed = safetensors.torch.save({k: v.contiguous().clone() for k, v in tensors.items()})
    checksum = hashlib.sha256(packed).hexdigest()
    versions = {"format_version": FORMAT_VERSION, "written_by": __version__}
    manifest = {**versions, "kind": kind, "sha256": checksum, **content}
    text = json.dumps(manifest, indent=2, allow_nan=False) + "\n"

    folder.mkdir(parents=True, exist_ok=True)
    tensor_file = _tensor_file(folder, checksum)
    # These take effect from the last to the first, once all three are on disk.
    with (
        replacing(folder / CARD) as card_file,
        replacing(folder / MANIFEST) as manifest_file,
        replacing(tensor_file) as packed_file,
    ):
        for file, data in (
            (card_file, card.encode()),
            (manifest_file, text.encode()),
            (packed_file, packed),
        ):
            file.write(data)
            _sync(file)
    for old in folder.glob(_tensor_file(folder, "?" * 16).name):
        if old != tensor_file:
            old.unlink(missing_ok=True)


def load_manifest(folder: Path, kind: str) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise FileNotFoundError(
            f"{folder} holds no {MANIFEST}. Give a folder that `probreward train` "
            "or `save_pretrained` wrote."
        )
    with damage_reported(folder):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, found_kind = int(manifest["format_version"]), manifest["kind"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade probreward."
        )
    if found_kind != kind:
        raise ValueError(f"{folder} holds a {found_kind}, not a {kind}. Load it with that class.")
    return dict(manifest)


def load_folder(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a folder's manifest and tensors. Nothing in it is executed."""
    manifest = load_manifest(folder, kind)
    with damage_reported(folder):
        packed = _tensor_file(folder, manifest["sha256"]).read_bytes()
        if hashlib.sha256(packed).hexdigest() != manifest["sha256"]:
            raise ValueError("its tensors do not match their checksum")
    return manifest, safetensors.torch.load(packed)


def with_prefix(name: str, tensors: Mapping[str, Tensor | None]) -> dict[str, Tensor]:
    """File a part's tensors under its name."""
    return {f"{name}.{key}": value for key, value in tensors.items() if value is not None}


def nested(name: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo `with_prefix`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): v for key, v in tensors.items() if key.startswith(prefix)}


def flattened(name: str, part: Any) -> dict[str, Tensor]:
    """File a tensor under its name, or all those in a tree of dataclasses.

    Field names thus belong to the format: renaming one needs a migration.
    """
    if isinstance(part, Tensor):
        return {name: part}
    branches = (flattened(f"{name}.{key}", value) for key, value in vars(part).items())
    return {key: value for branch in branches for key, value in branch.items()}


def restored(name: str, kind: Any, tensors: Mapping[str, Tensor]) -> Any:
    """Undo `flattened`, given the class."""
    if kind is Tensor:
        return tensors[name]
    return kind(*(restored(f"{name}.{each.name}", each.type, tensors) for each in fields(kind)))


@contextmanager
def damage_reported(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The model in {folder} is damaged or incomplete ({type(error).__name__}: {error}). "
            "Copy the whole folder again, or train again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only if the block ends well."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            _sync(file)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _tensor_file(folder: Path, checksum: str) -> Path:
    return folder / f"head-{checksum[:16]}.safetensors"
