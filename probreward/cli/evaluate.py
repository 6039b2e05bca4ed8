"""`probreward evaluate`."""

from pathlib import Path
from typing import Any

from probreward.evaluation.evaluate import evaluate
from probreward.storage import check_folder
from probreward.team import launched_team


def run(model: list[str], data: list[str], output: str, texts: bool, **options: Any) -> None:
    check_folder(Path(output).expanduser())
    evaluation = evaluate(model, data, **options)
    if launched_team().is_main:
        evaluation.save(output, texts)
        print(f"{evaluation}\nThe report is {Path(output, 'report.html')}")
