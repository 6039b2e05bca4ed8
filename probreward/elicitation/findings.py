"""Fitting choices, and what there is to say about the belief that they give."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from probreward.belief.density import BeliefDensity
from probreward.belief.fitting import MAX_EDGE_MASS, MIN_TRUST
from probreward.elicitation.choices import Choices
from probreward.estimator.pairs import NUM_FOLDS
from probreward.metrics import ChoiceMetrics, Floats, choice_metrics

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
NUM_SAMPLES = 10_000
# A marginal is cut off if its outermost bin is this high, as a share of its highest.
EDGE_HEIGHT, NUM_EDGE_BINS = 0.4, 20
EDGES = {(True, False): "the low end", (False, True): "the high end", (True, True): "both ends"}


@dataclass(frozen=True)
class Findings:
    """A fitted belief, and its summary.

    Attributes:
        choices: What it was fitted on.
        belief: In the user's units.
        samples: Of the belief, shape (NUM_SAMPLES, dim).
        mixture: See `BeliefDensity.as_gaussian_mixture`.
        held_out: How well its utility predicts questions that it has not seen.
        linear: The same for a linear Bradley-Terry model.
    """

    choices: Choices
    belief: BeliefDensity
    samples: Floats
    mixture: dict[str, Any]
    held_out: ChoiceMetrics
    linear: ChoiceMetrics

    @classmethod
    def of(cls, choices: Choices, **options: Any) -> "Findings":
        belief = fit_choices(choices, **options)
        margins, groups = belief.held_out_margins, choices.groups
        gaps = on_scale(choices.winners, belief) - on_scale(choices.losers, belief)
        linear = np.empty(len(gaps))
        for seen, unseen in GroupKFold(NUM_FOLDS).split(gaps, groups=groups):
            linear[unseen] = gaps[unseen] @ linear_bradley_terry(gaps[seen])
        held = ~np.isnan(margins)
        metrics = (choice_metrics(each[held], groups[held]) for each in (margins, linear))
        return cls(
            choices, belief, belief.sample(NUM_SAMPLES), belief.as_gaussian_mixture(), *metrics
        )

    @property
    def has_signal(self) -> bool:
        return self.belief.report.trust >= MIN_TRUST

    @property
    def quantiles(self) -> Floats:
        """Shape (dim, len(QUANTILES))."""
        return np.quantile(self.samples, QUANTILES, axis=0).T

    @property
    def correlations(self) -> Floats:
        """Pearson's, of each variable on its own scale."""
        return np.atleast_2d(np.corrcoef(on_scale(self.samples, self.belief).T))

    @property
    def warnings(self) -> list[str]:
        warnings = self.choices.consistency.warnings if self.choices.consistency else []
        if not self.has_signal:
            warnings.append(
                "The answers carry no clear signal: held-out choices were not predicted clearly "
                "better than by a coin. The belief mostly repeats how the cases were drawn, so do "
                "not use it as a prior. Collect more answers, or ask about fewer variables."
            )
        elif edges := self._pressed_edges():
            warnings.append(
                f"The belief presses against the edge of the range, at {'; '.join(edges)}. "
                "There the range limits it, and the answers do not. Unless that is a natural "
                "limit, widen the range and ask more."
            )
        return warnings

    @property
    def provenance(self) -> dict[str, str | None]:
        """The mark of a model's choices."""
        model = self.choices.model
        return {"labelled_by": "model", "model": model} if model else {}

    def as_dict(self) -> dict[str, Any]:
        names, consistency = self.belief.names, self.choices.consistency
        return {
            **self.provenance,
            "num_questions": self.choices.num_questions,
            "num_pairs": len(self.choices.groups),
            "has_signal": self.has_signal,
            "warnings": self.warnings,
            "notes": self.choices.notes,
            "held_out": {name: each._asdict() for name, each in vars(self.held_out).items()},
            "linear": {name: each._asdict() for name, each in vars(self.linear).items()},
            "consistency": consistency and asdict(consistency),
            "names": names,
            "quantile_levels": QUANTILES,
            "quantiles": self.quantiles.tolist(),
            "correlations": self.correlations.tolist(),
        }

    def _pressed_edges(self) -> list[str]:
        samples = on_scale(self.samples, self.belief).T
        ranges = on_scale(self.belief.candidate_range.T, self.belief).T
        pressed = defaultdict(list)
        for name, values, ends in zip(self.belief.names, samples, ranges, strict=True):
            heights = np.histogram(values.clip(*ends), NUM_EDGE_BINS, tuple(ends))[0]
            low, high = heights[[0, -1]] >= EDGE_HEIGHT * heights.max()
            pressed[bool(low), bool(high)].append(name)
        edges = [
            f"{end} of {', '.join(pressed[key])}" for key, end in EDGES.items() if pressed[key]
        ]
        # Cases that do not fill a box end elsewhere than its sides.
        return edges or ["the rim of the cases"] * (self.belief.report.edge_mass > MAX_EDGE_MASS)


def fit_choices(choices: Choices, **options: Any) -> BeliefDensity:
    """Fit a belief within the survey's ranges. Where it gives none, the cases' range stands in."""
    variables, cases = choices.survey.variables, np.concatenate([choices.winners, choices.losers])
    stated = np.array([variable.range for variable in variables])
    spanned = np.column_stack([cases.min(axis=0), cases.max(axis=0)])
    belief = BeliefDensity.fit(
        choices.winners,
        choices.losers,
        bounds=np.where(np.isinf(stated).all(axis=1, keepdims=True), spanned, stated),
        groups=choices.groups,
        log_scale=[variable.scale == "log" for variable in variables],
        **options,
    )
    belief.names = choices.survey.names
    return belief


def linear_bradley_terry(gaps: Floats) -> Floats:
    """The weights w with P(winner wins) = sigmoid(w . gap), for gaps of winner less loser."""
    spread = np.sqrt(np.square(gaps).mean(axis=0)) + 1e-300
    both_ways, won = np.concatenate([gaps, -gaps]) / spread, np.repeat([1, 0], len(gaps))
    return LogisticRegression(fit_intercept=False).fit(both_ways, won).coef_[0] / spread


def on_scale(points: Floats, belief: BeliefDensity) -> Floats:
    return np.log(points, out=points.copy(), where=belief.log_scale)
