"""The options of `BeliefDensity.fit`."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args, get_type_hints

from probreward.tempering.choice import CHOICE_MODELS, ChoiceModel


@dataclass(frozen=True, kw_only=True)
class BeliefConfig:
    """How a belief is fitted.

    Args:
        choice_noise: The scale s of the annotator's noise. Comparisons cannot reveal it, and
            the belief is as wide as it is large. The default gives Gumbel noise a variance of 1.
        choice_model: The kind of that noise.
        method: "score" is score matching and tempering alone. "refined" adds an ensemble that
            the likelihood of the choices fits, as far as held-out pairs support it.
        tempering: With method="score": by the field, by its best constant, or not at all.
        seed: Of the fit, and of the samples that follow.
    """

    choice_noise: float = 0.7797
    choice_model: Literal["bradley_terry", "exponential"] = "bradley_terry"
    method: Literal["refined", "score"] = "refined"
    tempering: Literal["field", "constant", "none"] = "field"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(BeliefConfig).items():
            value, allowed = getattr(self, name), get_args(hint)
            if not allowed:
                if not isinstance(value, Real):
                    raise ValueError(f"{name} is {value!r}. Give a number.")
                object.__setattr__(self, name, hint(value))  # accept a NumPy number
            elif value not in allowed:
                raise ValueError(f"{name} is {value!r}. Use one of: {', '.join(allowed)}.")
        if self.tempering != "field" and self.method != "score":
            raise ValueError(
                f'tempering="{self.tempering}" applies to the head. Fit with method="score".'
            )

    @property
    def choice(self) -> ChoiceModel:
        return CHOICE_MODELS[self.choice_model](self.choice_noise)
