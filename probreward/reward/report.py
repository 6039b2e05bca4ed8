"""What a fit found, in figures and in words. It holds none of the training text."""

import math
from dataclasses import dataclass, fields
from typing import Any

from probreward.data.preferences import describe_left_out
from probreward.estimator.selection import Recipe
from probreward.estimator.start import START
from probreward.metrics import ChoiceMetrics, Interval

NOTHING_LEARNED = (
    "Nothing was learned: held-out choices are predicted no better than chance can explain. "
    "Check the labels, add more pairs, or try another encoder."
)


@dataclass(frozen=True)
class FitReport:
    """Held-out results of `RewardModel.fit`. Print it for a table.

    Attributes:
        learned: Whether held-out choices were predicted better than chance can explain.
        held_out: The model's figures.
        length_baseline: Those of a Bradley-Terry model of log length, on the same pairs.
        length_share: How much of the variance of rivals' utility gaps log length explains.
        length_slope: The nats that come with each unit of log length.
        outside_share: Of held-out training answers, those outside the support.
        num_pairs: Pairs that the model was fitted on.
        num_adapter_pairs: Other pairs, which the encoder was adapted on first.
        num_held_out: Pairs behind the figures. Each was scored by a head that had not seen it.
        split_by: What stayed on one side of each split: "prompt" or "answer".
        left_out: How many rows were left out, by reason.
        layers: The encoder layers that are averaged.
        recipe: The form of the head.
        weights: Of the tempered head, and of each family that refines it.
    """

    learned: bool
    held_out: ChoiceMetrics
    length_baseline: ChoiceMetrics
    length_share: float
    length_slope: float
    outside_share: float
    num_pairs: int
    num_adapter_pairs: int
    num_held_out: int
    split_by: str
    left_out: dict[str, int]
    layers: list[int]
    recipe: Recipe
    weights: dict[str, float]

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "FitReport":
        metrics = {
            name: ChoiceMetrics(**{key: Interval(*each) for key, each in saved[name].items()})
            for name in ("held_out", "length_baseline")
        }
        # A later release may add fields.
        known = {each.name: saved[each.name] for each in fields(cls)}
        return cls(**{**known, **metrics, "recipe": Recipe(**saved["recipe"])})

    def __str__(self) -> str:
        recipe = self.recipe
        residual = (
            f"residual weight {recipe.residual_weight}" if recipe.num_rounds else "no residual"
        )
        others = {name: weight for name, weight in self.weights.items() if name != START}
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in others.items())
        started = (
            f"The reward is {self.weights.get(START, 0):.2f} times the one it started from"
            + (", plus the head." if any(others.values()) else ": the head added nothing clear.")
        )
        adapted = (
            f"Adapted the encoder on {self.num_adapter_pairs:,} pairs, and set the rest aside."
        )
        lines = [
            *[adapted] * bool(self.num_adapter_pairs),
            f"Fitted on {self.num_pairs:,} pairs.",
            *describe_left_out(self.left_out),
            f"Layers {', '.join(map(str, self.layers))}; {recipe.form} head "
            f"at sigma {recipe.sigma:.2g}; {residual}.",
            *([f"Refined by the choices: {weights}."] if len(others) > 1 else []),
            *[started] * (START in self.weights),
            f"Length explains {self.length_share:.0%} of the reward: twice as long is worth "
            f"{self.length_slope * math.log(2):+.2f} nats.",
            f"{self.outside_share:.1%} of held-out answers are outside the support.",
            "",
            f"On {self.num_held_out:,} held-out pairs, split by {self.split_by} (95% intervals):",
            f"{'':13}{'accuracy':23}{'log-loss':23}calibration error",
        ]
        for name, each in (("probreward", self.held_out), ("length only", self.length_baseline)):
            lines.append(
                f"{name:13}{each.accuracy!s:23}{each.log_loss!s:23}{each.calibration_error}"
            )
        return "\n".join(lines if self.learned else [*lines, "", NOTHING_LEARNED])
