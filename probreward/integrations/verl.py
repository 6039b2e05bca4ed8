"""A reward function for verl, whose path is `pkg://probreward.integrations.verl`."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from probreward.integrations.chat_text import without_template
from probreward.integrations.merging import LOADING_OPTIONS, shared_merger
from probreward.reward.config import Scoring

PROMPT_KEYS = ("prompt", "raw_prompt", "question")
OPTIONS = {*LOADING_OPTIONS, *(each.name for each in fields(Scoring)), "allow_unlearned"}


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: Mapping[str, Any] | None = None,
    model: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, float]:
    """Score with the model in the folder `model`, or else in `PROBREWARD_MODEL`."""
    given = ((extra_info or {}).get(key) for key in PROMPT_KEYS)
    if (prompt := next((each for each in given if each is not None), None)) is None:
        raise ValueError(
            "verl passes the response alone, and `extra_info` has no prompt. "
            'Put each row\'s text or messages in extra_info["prompt"].'
        )
    if isinstance(prompt, str):
        messages, response = without_template(prompt, solution_str)
        if not isinstance(messages, str):  # verl has removed special tokens from any other
            prompt, solution_str = messages, response
    # verl adds keywords of its own.
    merger = shared_merger(model, **{name: options[name] for name in sorted(OPTIONS & {*options})})
    (score,) = merger.submit([merger.reward_func.candidate(prompt, solution_str)]).result()
    logs = score._asdict()
    return {"score": logs.pop("reward"), **logs}
