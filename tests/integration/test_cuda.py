"""The encoder's tests also take the GPU's kernels where there is one."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from probreward import RewardModel
from tests import tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

PROMPTS = [f"question {index // 8} " * (1 + index // 8) for index in range(200)]
ANSWERS = [a * (1 + i % 30) for i, a in enumerate(tiny.columns(tiny.preferences(200, seed=1))[1])]


@pytest.mark.parametrize("model_type", ["bert", "modernbert", "llama", "mpnet"])
def test_a_gpu_agrees_with_the_cpu_in_any_batch(rows, tmp_path, model_type):
    encoder = tiny.save_model(tmp_path / "encoder", model_type)
    on_gpu = RewardModel.fit(rows, encoder=encoder, residual=False, method="score", progress=False)
    on_gpu.save_pretrained(tmp_path / "model")
    on_cpu = RewardModel.from_pretrained(tmp_path / "model", device="cpu", precision="float32")

    together = on_gpu.reward(PROMPTS, ANSWERS)
    alone = [on_gpu.reward([p], [a])[0] for p, a in zip(PROMPTS, ANSWERS, strict=True)]

    backbone = on_gpu.scorer.encoder.backbone
    assert (backbone.device.type, backbone.precision) == ("cuda", "float16")
    np.testing.assert_allclose(together, on_cpu.reward(PROMPTS, ANSWERS), atol=0.02)
    np.testing.assert_allclose(alone, together, atol=0.02)


def test_the_token_budget_bounds_gpu_memory(model_folder):
    def peak(batch_tokens):
        model = RewardModel.from_pretrained(model_folder, batch_tokens=batch_tokens)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        model.reward(PROMPTS, ANSWERS)
        return torch.cuda.max_memory_allocated() - before

    assert peak(512) < peak(32768) / 5


def test_the_callable_unpickles_in_a_process_without_a_gpu(model_folder):
    reward_func = RewardModel.from_pretrained(model_folder, device="cuda:0").as_reward_func()
    program = "import pickle, sys; print(*pickle.load(sys.stdin.buffer)(['question'], ['kind']))"
    result = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(reward_func),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        check=True,
    )
    assert [float(result.stdout)] == pytest.approx(reward_func(["question"], ["kind"]), abs=0.02)
