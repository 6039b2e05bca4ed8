import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from accelerate.commands.config.config_args import load_config_from_file

from probreward import RewardModel, evaluate
from probreward.reward import survey
from tests import tiny

LAUNCH_FILES = Path(__file__).parents[2] / "configs/launch"
NUM_ROWS = 701


@pytest.fixture(scope="module")
def launched(tmp_path_factory, rows, encoder, policy):
    folder = tmp_path_factory.mktemp("launched")
    long = [rows[0], {**rows[1], "rejected": "the " * 40_000}]
    for name, content in (("data", rows[:NUM_ROWS]), ("long", long)):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, content)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes=2"]
    launch += [f"--config_file={LAUNCH_FILES / 'gpus.yaml'}", f"--main_process_port={port}"]
    script = [Path(__file__).with_name("two_processes.py"), folder, encoder, policy]
    result = subprocess.run(
        launch + script,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return folder, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_two_processes_train_the_model_that_one_does(launched, rows, encoder, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 200)
    one = RewardModel.fit(rows[:NUM_ROWS], encoder=encoder, device="cpu", progress=False)
    two = RewardModel.from_pretrained(launched[0] / "model", device="cpu")
    texts = tiny.columns(rows[-200:])[:2]
    np.testing.assert_allclose(two.reward(*texts), one.reward(*texts), atol=1e-3)
    assert two.report.num_pairs == NUM_ROWS


def test_two_processes_train_the_adapter_that_one_does(launched, rows, encoder, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 200)
    lora = {"lora_rank": 2, "layers": [2], "residual": False, "method": "score", "progress": False}
    adapter = RewardModel.fit(
        rows[:NUM_ROWS], encoder=encoder, device="cpu", precision="float32", **lora
    ).scorer.encoder.adapter
    learned = sum(each.abs().sum().item() for name, each in adapter.items() if "up" in name)
    assert [each["adapter"] for each in launched[1]] == pytest.approx([learned] * 2, rel=1e-3)


def test_each_does_about_half_of_the_work(launched):
    first, second = launched[1]
    spoiled, probes, own = 464, 19 * 40, 7
    assert first["train"] + second["train"] == 2 * NUM_ROWS + spoiled + 4 * own
    assert second["train"] == pytest.approx(NUM_ROWS, rel=0.15)
    assert first["reward"] == second["reward"] == NUM_ROWS + own
    assert NUM_ROWS < second["evaluate"] < NUM_ROWS + probes * 0.6


def test_scoring_and_evaluation_count_each_row_once_and_in_order(launched, rows):
    folder, _ = launched
    model = RewardModel.from_pretrained(folder / "model", device="cpu")
    scored = [*map(json.loads, (folder / "rewards.jsonl").read_text().splitlines())]
    expected = model.reward(*tiny.columns(rows[:NUM_ROWS])[:2])
    np.testing.assert_allclose([row["chosen_reward"] for row in scored], expected, atol=1e-3)

    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["num_pairs"] == NUM_ROWS
    alone = evaluate(model, rows[:NUM_ROWS], num_probed=0).metrics
    assert metrics["log_loss"] == pytest.approx(alone["log_loss"], abs=1e-5)


def test_one_process_s_error_stops_both(launched):
    assert [each["refused"] for each in launched[1]] == [1, 1]


def test_grpo_runs_in_two_processes(launched):
    first, second = launched[1]
    assert first["weight"] == second["weight"]
    assert all(step["grad_norm"] > 0 and step["probreward/std"] > 0 for step in first["steps"])


def test_accelerate_reads_the_file_for_several_machines():
    assert load_config_from_file(str(LAUNCH_FILES / "machines.yaml")).num_machines == 2
