"""Calibrated log-density rewards from pairwise comparisons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probreward.belief.density import BeliefDensity
    from probreward.evaluation.evaluate import evaluate
    from probreward.reward.config import RewardConfig
    from probreward.reward.model import RewardModel

__all__ = ["BeliefDensity", "RewardConfig", "RewardModel", "evaluate"]
__version__ = "0.1.0"

# Loaded on first use, since PyTorch and transformers take seconds to import.
_HOMES = {
    "BeliefDensity": "probreward.belief.density",
    "RewardConfig": "probreward.reward.config",
    "RewardModel": "probreward.reward.model",
    "evaluate": "probreward.evaluation.evaluate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'probreward' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
