"""Settings of the encoder. Kept free of heavy imports, so that `--help` is quick."""

from dataclasses import dataclass
from typing import Literal, get_args

DEFAULT_ENCODER = "ibm-granite/granite-embedding-small-english-r2"
MIN_ANSWER_LIMIT = 256  # the built-in texts that check an encoder must fit
PrecisionSetting = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """How texts become features.

    Args:
        encoder: A Hub id or a folder: any Hugging Face encoder or decoder model.
        revision: The encoder's branch, tag or commit. The commit is saved with the model.
        start_from_output: If the encoder is itself a reward model, start from its reward, and
            read texts in its chat template.
        window_tokens: The most tokens read at once, if the encoder reads that many.
            The prompt gets up to half. A longer answer is read in several windows.
        max_answer_tokens: Longer answers are refused.
        device: Where the encoder runs, such as cpu or cuda:1. By default, a GPU if there is one.
        precision: Of the encoder's matrix products. auto is half precision where that is faster
            and leaves rewards as they are.
        batch_tokens: Tokens in a batch, padding included. By default, 1024 on a CPU
            and 32768 on a GPU.
    """

    encoder: str = DEFAULT_ENCODER
    revision: str | None = None
    start_from_output: bool = True
    window_tokens: int = 4096
    max_answer_tokens: int = 32768
    device: str | None = None
    precision: PrecisionSetting = "auto"
    batch_tokens: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoder", str(self.encoder))  # accept a Path
        for name in ("window_tokens", "max_answer_tokens", "batch_tokens"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and count > 0):
                raise ValueError(f"{name} is {count!r}. Give a positive whole number.")
        if self.max_answer_tokens < MIN_ANSWER_LIMIT:
            raise ValueError(
                f"max_answer_tokens is {self.max_answer_tokens}. Give at least {MIN_ANSWER_LIMIT}."
            )
        if self.precision not in get_args(PrecisionSetting):
            raise ValueError(
                f"precision is {self.precision!r}. Use auto, float32, bfloat16 or float16."
            )
