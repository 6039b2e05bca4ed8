import json
import os
from pathlib import Path

import pytest
import torch

from probreward.storage import MANIFEST, load_folder, save_folder


def save(folder, value):
    save_folder(folder, "Kind", {"value": value}, {"x": torch.tensor([value])}, f"card {value}")


def load(folder):
    manifest, tensors = load_folder(folder, "Kind")
    return manifest["value"], tensors["x"].item()


def test_saving_again_replaces_the_model_and_keeps_other_files(tmp_path):
    save(tmp_path, 1)
    (tmp_path / "notes.txt").write_text("mine")
    save(tmp_path, 2)
    assert load(tmp_path) == (2, 2)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [
        ".json",
        ".md",
        ".safetensors",
        ".txt",
    ]


@pytest.mark.parametrize(
    ("owner", "name", "num_successes"),
    [*((os, "fsync", count) for count in range(5)), (Path, "replace", 0), (Path, "replace", 1)],
)
def test_a_save_that_fails_leaves_the_old_model_whole(
    tmp_path, monkeypatch, owner, name, num_successes
):
    save(tmp_path, 1)
    real, budget = getattr(owner, name), iter(range(num_successes))

    def failing(*args):
        if next(budget, None) is None:
            raise OSError("No space left on device")
        return real(*args)

    monkeypatch.setattr(owner, name, failing)
    with pytest.raises(OSError, match="No space"):
        save(tmp_path, 2)
    assert load(tmp_path) == (1, 1)
    assert (tmp_path / "README.md").read_text() == "card 1"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["README.md", "config.json"])
def test_somebody_elses_folder_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match="folder of its own"):
        save(tmp_path, 1)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("pattern", ["*.safetensors", MANIFEST])
def test_a_cut_file_is_reported(tmp_path, pattern):
    save(tmp_path, 1)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match=r"damaged.*Copy the whole folder"):
        load(tmp_path)


def test_missing_tensors_are_reported(tmp_path):
    save(tmp_path, 1)
    next(tmp_path.glob("*.safetensors")).unlink()
    with pytest.raises(ValueError, match="incomplete"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 99}, "Upgrade"), ({"kind": "Other"}, "that class")]
)
def test_a_newer_format_or_another_kind_is_refused(tmp_path, change, message):
    save(tmp_path, 1)
    manifest = tmp_path / MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load(tmp_path)


def test_a_model_of_another_kind_is_not_replaced(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(FileExistsError, match="holds a Kind"):
        save_folder(tmp_path, "Other", {}, {}, "card")
    assert load(tmp_path) == (1, 1)
