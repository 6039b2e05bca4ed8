"""The options of fitting and of scoring, for Python, the commands and their YAML files."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Real
from typing import Literal

from probreward.data.config import DataConfig
from probreward.encoding.config import EncoderConfig

NUM_PROBED = 40  # answers that an evaluation tries the hacks on


@dataclass(frozen=True, kw_only=True)
class RewardConfig(DataConfig, EncoderConfig):
    """How a reward model is fitted.

    Args:
        layers: The encoder layers to average, counted from 1, such as [3,4].
            By default, held-out pairs choose.
        thrifty: Let them choose a layer above the middle only if it clearly pays for its time.
        residual: Whether to try the neural residual. It is kept only if held-out pairs gain.
        method: score is score matching and tempering alone. refined also tries an ensemble that
            the likelihood of the choices fits, and keeps it only if held-out pairs gain.
        keep_reasoning: Read reasoning as part of the answer, instead of leaving it out.
        lora_rank: Adapt the encoder first, with LoRA of this rank, such as 16. 0 leaves it frozen.
        lora_epochs: Passes over the adapter's pairs.
        lora_learning_rate: Its peak.
        cache: Keep features on disk, so that a second fit or a killed one need not encode again.
        cache_dir: Where. By default, among Hugging Face's cached assets.
        distributed: Under accelerate launch, share the work. Every process must then call fit.
        seed: Of the internal splits and of the residual's training.
        progress: Show progress bars.
    """

    layers: list[int] | None = None
    thrifty: bool = True
    residual: bool = True
    method: Literal["refined", "score"] = "refined"
    keep_reasoning: bool = False
    lora_rank: int = 0
    lora_epochs: float = 1.0
    lora_learning_rate: float = 3e-4
    cache: bool = True
    cache_dir: str | None = None
    distributed: bool = True
    seed: int = 0
    progress: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "seed", int(self.seed))  # accept a NumPy integer
        if self.method not in ("refined", "score"):
            raise ValueError(f"method is {self.method!r}. Use refined or score.")
        rates = self.lora_epochs, self.lora_learning_rate
        if self.lora_rank < 0 or not all(0 < each < math.inf for each in rates):
            raise ValueError(
                "Give lora_rank from 0 up, and positive lora_epochs and lora_learning_rate."
            )
        if self.lora_rank and find_spec("peft") is None:
            raise ValueError('lora_rank needs peft. In the clone: pip install ".[lora]"')
        if self.layers is not None:
            layers = list(self.layers) if isinstance(self.layers, Iterable) else []
            if not layers or not all(isinstance(k, int) and k > 0 for k in layers):
                raise ValueError(
                    f"layers is {self.layers!r}. Give layer numbers from 1 up, such as [3, 4], "
                    "or leave it unset."
                )
            object.__setattr__(self, "layers", sorted(set(layers)))


@dataclass(frozen=True)
class Scoring:
    """Which reward is wanted.

    Args:
        via: head reads log-densities in one pass. ode integrates the probability-flow ODE.
        std_penalty: Subtract this many posterior standard deviations.
        length_neutral: Subtract what log length explains of the reward.
    """

    via: Literal["head", "ode"] = "head"
    std_penalty: float = 0.0
    length_neutral: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.std_penalty, Real) and 0 <= self.std_penalty < math.inf):
            raise ValueError(f"std_penalty is {self.std_penalty!r}. Give a number from 0 up.")
