from pathlib import Path

import pytest

from probreward.cli.main import main
from probreward.elicitation.survey import Survey


@pytest.fixture(scope="session")
def survey_file():
    return Path(__file__).parents[2] / "configs/elicit/trial.yaml"


@pytest.fixture(scope="session")
def survey(survey_file):
    return Survey.load(survey_file)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "answers.jsonl"


@pytest.fixture
def ask(survey_file, output):
    """Run the command in this process, and return its exit status."""
    command = "elicit", "ask", f"--survey={survey_file}", f"--output={output}", "--seed=0"
    return lambda *options: main([*command, *options])
