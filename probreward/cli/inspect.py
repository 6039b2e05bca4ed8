"""`probreward inspect`."""

from typing import Any

from probreward.data.config import DataConfig
from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from probreward.encoding.config import EncoderConfig
from probreward.evaluation.inspection import inspect


def run(
    data: list[str], encoder: str, window_tokens: int, keep_reasoning: bool, **options: Any
) -> None:
    preferences = Preferences(data, Renderer(keep_reasoning), DataConfig(**options))
    print(inspect(preferences, EncoderConfig(encoder=encoder, window_tokens=window_tokens)))
