import gzip
import io
import json
import zipfile

import datasets
import openpyxl
import pytest

from probreward.data import files, tables
from probreward.data.columns import Columns
from probreward.data.config import DataConfig
from probreward.data.sources import read_rows

ROWS = [
    {"prompt": "When, exactly?", "chosen": "2020-01-01", "rejected": "007"},
    {"prompt": 'Say "café"\nagain', "chosen": "2021-02-03", "rejected": "NA"},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE = (
    'prompt|chosen|rejected\n"When, exactly?"|2020-01-01|007\n"Say ""café""\nagain"|2021-02-03|NA\n'
)
SPLITS = datasets.DatasetDict(
    test=datasets.Dataset.from_list(ROWS[:1]), train=datasets.Dataset.from_list(ROWS)
)


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), LINES)
    return content.getvalue()


def read(source, split=None, subset=None):
    config = DataConfig(split=split, subset=subset)
    return [row for _, row in read_rows(source, config, Columns({}).is_header)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.encode()),
        ("a [1].JSONL", ("\n" + LINES.replace("}\n", "}\r\n\r\n")).encode("utf-8-sig")),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("a.json", LINES.encode()),
        ("a.json", json.dumps(ROWS, indent=1).encode()),
        ("a.csv", TABLE.replace("|", ",").encode()),
        ("a.csv", f"My labels||\n\n{TABLE}||\n".replace("|", ";").encode("utf-8-sig")),
        ("a.csv", f"Prompt, chosen and rejected answers\n{TABLE}".replace("|", ";").encode()),
        ("A.CSV.GZ", gzip.compress(f"sep=|\n{TABLE}".encode())),
        ("a.csv", f"Prompt\n{TABLE}".encode()),
        ("a.jsonl.zip", zipped("a.jsonl")),
        ("a.tsv", TABLE.replace("|", "\t").encode()),
    ],
)
def test_files_as_people_save_them_keep_every_value(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", (LINES + "\n{oops\n").encode(), "a.jsonl, line 4: this is not valid JSON"),
        ("a.jsonl", LINES.encode("utf-16"), "Save it as UTF-8"),
        ("a.jsonl", b'{"a":' + b"[" * 100_000, "nests too deeply"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-20], "Check that it is whole"),
        ("a.csv", (TABLE + "a|b|c|d\n").encode(), "line 5: found 4 cells"),
        ("a.csv", (TABLE + 'a|"b|c\n').encode(), "line 5: unexpected end"),
        ("a.csv", b"chosen,chosen,rejected\na,b,c\n", "same name"),
        ("a.json", b'[\n{"a": 1},\n{"a": oops}]', "a.json, line 3: this is not valid JSON"),
        ("a.json", b'[{"a": 1},', "not valid JSON"),
        ("a.json", b'[{"a": 1}]\n[{"a": 2}]', "Extra data"),
        ("a.xlsx", b"not a workbook", "Check that it is whole"),
        ("a.jsonl.xz", b"not compressed", "Check that it is whole"),
        ("a.parquet", b"not parquet", "Check that it is whole"),
        ("a.jsonl.zip", zipped("a.jsonl", "b.jsonl"), "holds 2 files"),
        ("a.xlsx", zipped("a.jsonl"), "Check that it is whole"),
        ("a.docx", b"", "Use .jsonl"),
    ],
)
def test_a_broken_file_is_named_with_its_line_or_remedy(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


def test_datasets_in_memory_on_disk_and_as_parquet(tmp_path):
    SPLITS.save_to_disk(tmp_path / "all")
    SPLITS["train"].to_parquet(tmp_path / "a [1].parquet")
    on_disk = [tmp_path / name for name in ("all", "all/train", "a [1].parquet")]
    for source in (ROWS, SPLITS, SPLITS["train"], *on_disk):
        assert read(source) == ROWS


def test_a_folder_gives_its_training_split_only(tmp_path):
    (tmp_path / "train.jsonl").write_text(LINES)
    (tmp_path / "test.jsonl").write_text(json.dumps(ROWS[0]))
    assert read(tmp_path) == ROWS
    assert read(tmp_path, "test") == ROWS[:1]
    with pytest.raises(ValueError, match="one of: test, train"):
        read(tmp_path, "validation")


@pytest.mark.parametrize(
    ("names", "num_read"),
    [
        (["a.jsonl", "b.json", "more/c.jsonl", ".hidden/d.jsonl"], 3),
        (
            [
                "data/train_prefs-00000-of-00002.jsonl",
                "data/train_prefs-1.jsonl",
                "train_sft.jsonl",
            ],
            2,
        ),
        (["train/a.jsonl", "test/a.jsonl"], 1),
        (["a/train.jsonl", "a/test.jsonl", "b/train.jsonl", "b/test.jsonl"], 2),
    ],
)
def test_which_files_of_a_folder_are_read(tmp_path, names, num_read):
    for name in names:
        (tmp_path / "f[1]" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "f[1]" / name).write_text(LINES)
    assert read(tmp_path / "f[1]") == ROWS * num_read


@pytest.mark.parametrize("held_out", ["test.jsonl", "prefs_dev.jsonl"])
def test_a_held_out_file_is_never_taken_for_the_training_one(tmp_path, held_out):
    for name in ("prefs.jsonl", held_out):
        (tmp_path / name).write_text(LINES)
    with pytest.raises(ValueError, match="Set `split` to one of: prefs"):
        read(tmp_path)


def test_a_table_of_columns_is_refused_with_a_remedy():
    for table in (SPLITS["train"].to_dict(), SPLITS["train"].to_pandas()):
        with pytest.raises(ValueError, match="Give its rows"):
            read(table)


def test_a_hub_id_goes_to_datasets_and_a_missing_file_does_not(monkeypatch):
    hub = {("owner/preferences", None): {"train": ROWS}, ("owner/preferences", "other"): SPLITS}
    monkeypatch.setattr(datasets, "load_dataset", lambda *names: hub[names])
    assert read("owner/preferences") == ROWS
    assert read("owner/preferences", "test", "other") == ROWS[:1]
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read("owner/preferences.jsonl")


def test_several_sources_are_read_in_turn(tmp_path):
    (tmp_path / "a.jsonl").write_text(LINES)
    (tmp_path / "b.csv").write_text(TABLE)
    assert read([tmp_path / "a.jsonl", str(tmp_path / "b.csv"), SPLITS]) == ROWS * 3


def test_a_workbook_gives_its_table_as_text(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes, and no table"])
    sheet = book.create_sheet("labels")
    for row in (["A title"], [], [*ROWS[0]], *([*each.values()] for each in ROWS), [], ["p", 42]):
        sheet.append(row)
    book.save(path)
    assert read(path) == [*ROWS, {"prompt": "p", "chosen": "42", "rejected": ""}]

    book.copy_worksheet(sheet).title = "more"
    book.save(path)
    assert read(path, "more")[:2] == ROWS
    with pytest.raises(ValueError, match="one of Sheet, labels, more"):
        read(path)


@pytest.mark.parametrize("block", [1, 7, 50])
def test_a_json_list_may_be_cut_anywhere_between_blocks(tmp_path, monkeypatch, block):
    rows = [*ROWS, {"a": [True, None, -1.5e-3, "\U0001f600]"], "b": {}}]
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", block)
    (tmp_path / "a.json").write_text("\n" + json.dumps(rows, indent=1))
    places, found = zip(*read_rows(tmp_path / "a.json"), strict=True)
    assert list(found) == rows
    assert places[1].endswith("row 2 on line 8")


@pytest.mark.parametrize(
    ("name", "start"), [("a.jsonl", '{"a": "'), ("a.json", '[{"a": "'), ("a.csv", "")]
)
def test_a_row_past_the_limit_is_refused(tmp_path, name, start):
    content = start + "a" * (tables.MAX_ROW_CHARACTERS + 2**21)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content.encode(), 1))
    with pytest.raises(ValueError, match="line 1: this row is past the limit"):
        read(tmp_path / f"{name}.gz")
