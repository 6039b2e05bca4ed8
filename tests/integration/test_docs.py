import re
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path

import yaml

from probreward import RewardConfig, RewardModel

ROOT = Path(__file__).parents[2]


def test_the_readme_example_runs(data_file, encoder, tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    monkeypatch.setattr(RewardModel, "fit", partial(RewardModel.fit, encoder=encoder))
    monkeypatch.chdir(tmp_path)
    shutil.copy(data_file, "preferences.jsonl")
    exec(example, names := {})
    assert names["reward_funcs"](["question"], ["kind"]) > names["reward_funcs"](
        ["question"], ["rude"]
    )


def test_every_option_is_documented_and_the_default_file_has_the_defaults():
    defaults, manual = asdict(RewardConfig()), (ROOT / "docs/usage.md").read_text()
    assert yaml.safe_load((ROOT / "configs/default.yaml").read_text()) == defaults
    assert all(f"| `{name}` |" in manual for name in defaults)
