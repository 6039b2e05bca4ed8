import os

import numpy as np
import torch
from transformers import modeling_utils
from transformers.integrations import deepspeed

from probreward import RewardModel
from probreward.encoding.loading import FSDP_SWITCH, load_model


class Zero3:
    """What `TrainingArguments(deepspeed=...)` leaves for `from_pretrained` to find."""

    def is_zero3(self):
        return True


def test_a_model_loads_whole_under_zero_3_and_leaves_it_on(model, model_folder):
    deepspeed.set_hf_deepspeed_config(setting := Zero3())
    try:
        loaded = RewardModel.from_pretrained(model_folder)
        assert deepspeed.is_deepspeed_zero3_enabled() == setting.is_zero3()
    finally:
        deepspeed.unset_hf_deepspeed_config()
    np.testing.assert_array_equal(loaded.reward("q", "kind"), model.reward("q", "kind"))


def test_every_process_gets_the_weights_under_fsdp(policy, monkeypatch):
    whole = load_model(policy, None)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    for name in ("ACCELERATE_USE_FSDP", FSDP_SWITCH, "LOCAL_RANK"):
        monkeypatch.setenv(name, "1")
    assert modeling_utils.is_fsdp_enabled()

    loaded = load_model(policy, None)

    assert os.environ[FSDP_SWITCH] == "1"
    torch.testing.assert_close(loaded.state_dict(), whole.state_dict())
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(whole.named_buffers()))
