"""`probreward train`."""

from pathlib import Path
from typing import Any

from probreward.reward.model import RewardModel
from probreward.storage import check_writable


def run(data: str, output: str, **options: Any) -> None:
    check_writable(Path(output).expanduser())  # now, and not after an hour of encoding
    model = RewardModel.fit(data, **options)
    model.save_pretrained(output)
    print(f"Saved to {output}\n{model.report}")
