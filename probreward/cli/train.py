"""`probreward train`."""

from pathlib import Path
from typing import Any

from probreward.reward.model import KIND, RewardModel
from probreward.storage import check_writable
from probreward.team import launched_team


def run(data: list[str], output: str, **options: Any) -> None:
    check_writable(Path(output).expanduser(), KIND)  # now, and not after an hour of encoding
    model = RewardModel.fit(data, **options)
    if not options["distributed"] or launched_team().is_main:
        model.save_pretrained(output)
        print(f"Saved to {output}\n{model.report}")
