import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer, RLOOConfig, RLOOTrainer

from tests import tiny

SMALL_RUN = {
    "max_steps": 2,
    "per_device_train_batch_size": 8,
    "num_generations": 4,
    "max_completion_length": 8,
    "logging_steps": 1,
    "use_cpu": not torch.cuda.is_available(),
    "bf16": False,
    "report_to": "none",
}


@pytest.mark.parametrize("wrap", [str, lambda text: [tiny.user(text)]], ids=["text", "messages"])
@pytest.mark.parametrize("alone", [True, False], ids=["alone", "beside another"])
@pytest.mark.parametrize(
    ("trainer_class", "config_class"), [(GRPOTrainer, GRPOConfig), (RLOOTrainer, RLOOConfig)]
)
def test_trl_trains_on_our_rewards(
    model, policy, tmp_path, wrap, alone, trainer_class, config_class
):
    expected = []

    def witness(prompts, completions, **_):
        expected.append(model.reward(prompts, completions).mean())
        return [0.0] * len(prompts)

    trainer = trainer_class(
        model=policy,
        reward_funcs=model.as_reward_func() if alone else [model.as_reward_func(), witness],
        train_dataset=Dataset.from_list([{"prompt": wrap(f"question {i}")} for i in range(8)]),
        args=config_class(output_dir=tmp_path, **SMALL_RUN),
    )
    trainer.train()

    steps = trainer.state.log_history[:2]
    expected = [step["reward"] for step in steps] if alone else expected
    np.testing.assert_allclose([step["rewards/probreward/mean"] for step in steps], expected, 1e-4)
    assert all(step["grad_norm"] > 0 and step["probreward/too_long"] == 0 for step in steps)


def test_the_example_script_saves_a_policy(model_folder, policy, data_file, tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "scripts/grpo_example.py"
    options = {"reward_model": model_folder, "policy": policy, "prompts": data_file}
    options |= {"output": tmp_path, "grpo": json.dumps(SMALL_RUN)}
    monkeypatch.setattr(sys, "argv", ["", *(f"--{k}={v}" for k, v in options.items())])
    runpy.run_path(script, run_name="__main__")
    assert (tmp_path / "model.safetensors").exists()
