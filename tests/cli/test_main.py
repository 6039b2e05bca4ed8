import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from probreward import RewardModel
from probreward.cli.main import main
from tests import tiny
from tests.tiny import assistant, user

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


def run(*arguments):
    return main([str(each) for each in arguments])


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "probreward", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--keep_reasoning" in result.stdout
    assert "jsonargparse" in imported
    assert not imported & {"torch", "numpy", "transformers", "datasets"}


def test_train_reports_and_saves_what_python_fits(model, data_file, encoder, tmp_path, capsys):
    options = "--encoder", encoder, "--method", "score"
    assert run("train", "--data", data_file, "--output", tmp_path, *options) == 0
    printed = capsys.readouterr().out
    assert str(model.report.held_out.accuracy) in printed
    assert str(model.report.length_baseline.log_loss) in printed
    assert "Nothing was learned" not in printed
    assert RewardModel.from_pretrained(tmp_path).report == model.report


def test_train_says_when_nothing_was_learned(encoder, tmp_path, capsys):
    data = write_rows(tmp_path / "a.jsonl", tiny.preferences(300, utility_fn=lambda answer: 0.0))
    run("train", "--data", data, "--output", tmp_path / "model", "--encoder", encoder)
    assert "Nothing was learned" in capsys.readouterr().out


def test_flags_override_the_yaml_file_wherever_they_stand(data_file, encoder, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(f"data: {data_file}\nencoder: absent\nlayers: [2]\nresidual: false\n")
    assert run("train", "--encoder", encoder, "--config", config, "--output", tmp_path / "m") == 0
    assert RewardModel.from_pretrained(tmp_path / "m").report.layers == [2]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_the_example_configurations_train(config, rows, encoder, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", rows[:60])
    options = "--data", data, "--encoder", encoder, "--output", tmp_path / "m"
    assert run("train", "--config", config, *options) == 0


def test_reward_adds_to_each_row_and_changes_nothing(model, model_folder, tmp_path, capsys):
    rows = [
        {"id": "007", "prompt": "question", "completion": "kind", "note": "é\ud83d"},
        {"messages": [user("question"), assistant("rude")]},
        {"prompt": "question", "chosen": "kind", "rejected": "rude"},
    ]
    assert (
        run("reward", "--model", model_folder, "--data", write_rows(tmp_path / "a.jsonl", rows))
        == 0
    )

    found = model.predict("question", ["kind", "rude"])._asdict()
    kind, rude = ({name: values[row].item() for name, values in found.items()} for row in (0, 1))
    sides = {"chosen": kind, "rejected": rude}
    both = {f"{side}_{name}": each[name] for side, each in sides.items() for name in each}
    probability = pytest.approx(model.win_probability("question", "kind", "rude")[0])
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == [
        {**rows[0], **kind},
        {**rows[1], **rude},
        {**rows[2], **both, "win_probability": probability},
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "p"}, "nothing to score"),
        ({"question": "p", "answer": "a", "output": "b"}, "could be the answer"),
        ({"prompt": "p", "ranked": []}, "is empty"),
        ({"prompt": "p", "completion": "a " * 40_000}, "limit"),
    ],
)
def test_a_bad_row_is_named_and_the_old_output_kept(model_folder, tmp_path, capsys, row, message):
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": "p", "completion": "c"}, row])
    (output := tmp_path / "out.jsonl").write_text("old")
    assert run("reward", "--model", model_folder, "--data", data, "--output", output) == 1
    error = capsys.readouterr().err
    assert "a.jsonl, line 2" in error
    assert message in error
    assert output.read_text() == "old"


def test_reward_scores_other_layouts_whatever_their_labels(model, model_folder, tmp_path, capsys):
    rows = [
        {"prompt": "question", "A": "kind", "B": "rude", "winner": 1},
        {"prompt": "question", "completions": ["kind", "rude"]},
    ]
    run("reward", "--model", model_folder, "--data", write_rows(tmp_path / "a.jsonl", rows))
    found = [json.loads(line)["reward"] for line in capsys.readouterr().out.splitlines()]
    assert found == [pytest.approx(model.reward("question", ["kind", "rude"]))] * 2


def test_output_goes_through_links_into_new_folders_and_gzip(model_folder, tmp_path):
    data = write_rows(tmp_path / "a.jsonl", [{"prompt": "p", "completion": "c"}])
    (tmp_path / "link.jsonl").symlink_to(tmp_path / "target.jsonl")
    for name in ("link.jsonl", "new/r.jsonl.gz"):
        assert (
            run("reward", "--model", model_folder, "--data", data, "--output", tmp_path / name) == 0
        )
    unpacked = gzip.decompress((tmp_path / "new/r.jsonl.gz").read_bytes())
    assert "reward" in json.loads(unpacked)
    assert (tmp_path / "target.jsonl").read_bytes() == unpacked


def test_an_output_that_cannot_be_used_is_refused_before_any_work(data_file, capsys):
    assert run("train", "--data", "absent.jsonl", "--output", data_file) == 1
    assert "Choose another output" in capsys.readouterr().err
