import re
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from probreward import RewardConfig, RewardModel
from tests import tiny

ROOT = Path(__file__).parents[2]


def python_examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readme_example_runs(data_file, encoder, tmp_path, monkeypatch):
    example, _ = python_examples("README.md")
    monkeypatch.setattr(RewardModel, "fit", partial(RewardModel.fit, encoder=encoder))
    monkeypatch.chdir(tmp_path)
    shutil.copy(data_file, "preferences.jsonl")
    exec(example, names := {})
    assert names["reward_funcs"](["question"], ["kind"]) > names["reward_funcs"](
        ["question"], ["rude"]
    )


def test_the_robustness_examples_run(model, rows, capsys):
    prompts, completions, _ = tiny.columns(rows[:10])
    names = {"model": model, "prompts": prompts, "completions": completions}
    for example in python_examples("docs/robustness.md"):
        exec(example, names)
    assert "empty                wins 0%, outside 100%" in capsys.readouterr().out


def test_every_option_is_documented_and_the_default_file_has_the_defaults():
    defaults, manual = asdict(RewardConfig()), (ROOT / "docs/usage.md").read_text()
    assert yaml.safe_load((ROOT / "configs/default.yaml").read_text()) == defaults
    assert all(f"| `{name}` |" in manual for name in defaults)


def test_the_belief_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in python_examples("docs/beliefs.md"):
        exec(example, names)
    np.testing.assert_allclose(names["samples"].mean(axis=0), [170, 70], atol=2.5)
    np.testing.assert_allclose(names["samples"].std(axis=0), [10, 8], rtol=0.25)
