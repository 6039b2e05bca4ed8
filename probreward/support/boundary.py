"""The support: a density of the training answers' coordinates, its edge, and the penalty beyond."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from probreward.diffusion.mixture import Mixture
from probreward.diffusion.ode import flow_log_prob
from probreward.diffusion.schedule import geometric_sigmas
from probreward.estimator.estimator import Via
from probreward.support.coordinates import NAMES

# The noise level at which the density is read. It is the slack that even a narrow training set
# leaves to sound answers unlike it.
SIGMA = 0.06
ODE_END_SIGMA, ODE_STEPS = 20.0, 48
MAX_PARTS = 4
# Training sets hold degenerate answers too. They must not get a mode of their own, so the highest
# in each coordinate are left out.
TRIMMED_SHARE = 0.003

MAX_FLAGGED = 0.034
# A few answers cannot show where the edge is, nor what a steep fall would cost on new ones. So
# this many fewer are flagged, and the reach is at least this over their number.
SPARED_ANSWERS = 4
REACH_TIMES_ANSWERS = 4500
MAX_COST = 0.006  # nats of held-out log-loss
# In nats of rarity: the edges and the reaches that are tried, and where the fall sets in.
EDGES = (3.5, 6.0, 9.0)
REACHES = (3.0, 4.5, 7.0, 10.0, 15.0, 25.0)
ONSET = 1.0
# A hack may spoil only part of an answer, so spoiled answers are also tried this much milder.
MILDER = 0.6
WEIGHTS = {"monotony": 0.9, "gibberish": 0.85}  # of the coordinates that do not weigh 1
# Where a tenth of the real answers have more empty talk than this, filler lies close behind them.
# That coordinate then weighs up to double, which leaves it less slack.
CHATTY = 0.065
# Real and off-topic answers overlap, so held-out pairs decide how much these two may count.
TOPICAL_WEIGHTS = [
    {"straying": weight, "digression": 0.4 * weight} for weight in (0.15, 0.22, 0.3, 0.4, 0.5)
]
LOW_QUANTILE = 0.03
FALL = 0.13  # in standard deviations of the utility


@dataclass(frozen=True)
class Support:
    """Inside it the penalty is zero. Outside, with e = rarity - edge,

        penalty = FALL spread log(1 + (e / ONSET)^2) + (1 - exp(-(e / reach)^2)) max(u - low, 0)

    The first term is small, starts early and keeps a slope back from any distance. The second
    withdraws whatever the head promised, however much that is.

    Attributes:
        median: Of the training answers' coordinates, shape (8,).
        weights: Of the coordinates, shape (8,).
        density: A diffusion model of the weighted offsets from the median.
        edge: The rarity at which the support ends.
        reach: How far beyond it the utility is withdrawn.
        low: A utility that few training answers are below.
        spread: The standard deviation of their utilities.
    """

    median: Tensor
    weights: Tensor
    density: Mixture
    edge: Tensor
    reach: Tensor
    low: Tensor
    spread: Tensor

    @classmethod
    def fit(
        cls,
        real: tuple[Tensor, Tensor],
        spoiled: tuple[Tensor, Tensor],
        cost_fn: Callable[[Tensor], float],
        seed: int,
    ) -> "Support":
        """Draw the support that sinks spoiled answers most, within what calibration can bear.

        Args:
            real: Held-out coordinates of the training answers, and their utilities.
            spoiled: The same of spoiled answers.
            cost_fn: From the real answers' penalties to a bound on the rise in held-out log-loss.
            seed: Of the density's fit.
        """
        coordinates, utility = real
        median, ranked = coordinates.double().median(dim=0).values, utility.sort().values
        low, spread = ranked[int(LOW_QUANTILE * len(ranked))], utility.std()
        hacks = torch.cat([spoiled[0], median.lerp(spoiled[0].double(), MILDER)])
        hack_utility, trials = spoiled[1].repeat(2), []
        num_flagged = max(int(MAX_FLAGGED * len(utility)) - SPARED_ANSWERS, 0)
        reaches = torch.tensor(REACHES).double()
        reaches = reaches[reaches >= min(REACH_TIMES_ANSWERS / len(utility), max(REACHES))]
        talk = (coordinates - median)[:, NAMES.index("empty talk")].quantile(0.9)
        fixed = WEIGHTS | {"empty talk": float((talk / CHATTY).clamp(1, 2))}
        for topical in TOPICAL_WEIGHTS:
            weights = torch.tensor([(fixed | topical).get(name, 1.0) for name in NAMES]).double()
            density = _fit_density((coordinates - median) * weights, seed)
            drawn = cls(median, weights, density, torch.ones(()), torch.ones(()), low, spread)
            rarity, spoiled_rarity = drawn.rarity(coordinates), drawn.rarity(hacks)
            least = rarity.sort(descending=True).values[num_flagged]
            edges = torch.tensor(EDGES).double().maximum(least).unique()
            for edge, reach in product(edges, reaches):
                support = replace(drawn, edge=edge, reach=reach)
                cost = cost_fn(support.penalty(utility, rarity))
                rewards = hack_utility - support.penalty(hack_utility, spoiled_rarity)
                wins = float(torch.searchsorted(ranked, rewards).double().mean())
                trials.append((max(cost, MAX_COST), wins, support))
        return min(trials, key=lambda trial: trial[:2])[2]

    def rarity(self, coordinates: Tensor, via: Via = "head") -> Tensor:
        """How much lower the log-density is than at the median answer, in nats.

        Only the degenerate side of each coordinate counts: no answer can be too fluent.
        """
        offsets = ((coordinates - self.median) * self.weights).clamp(min=0) / SIGMA
        points = torch.nn.functional.pad(offsets, (0, 0, 1, 0))
        if via == "ode":
            sigmas = geometric_sigmas(1, ODE_END_SIGMA / SIGMA, ODE_STEPS)
            prior_fn = partial(self.density.log_prob, sigma=sigmas[-1])
            log_probs = flow_log_prob(self.density.score, points, sigmas, prior_fn)
        else:
            log_probs = self.density.log_prob(points, 1.0)
        return log_probs[0] - log_probs[1:]

    def penalty(self, utility: Tensor, rarity: Tensor) -> Tensor:
        excess = (rarity - self.edge).clamp(min=0)
        withdrawn = -(-((excess / self.reach) ** 2)).expm1() * (utility - self.low).clamp(min=0)
        return FALL * self.spread * ((excess / ONSET) ** 2).log1p() + withdrawn


def _fit_density(offsets: Tensor, seed: int) -> Mixture:
    """A mixture, whose score and density are closed forms at every noise level."""
    highest = offsets.quantile(1 - TRIMMED_SHARE, dim=0, interpolation="higher")
    return Mixture.fit(offsets[(offsets <= highest).all(dim=1)] / SIGMA, seed, MAX_PARTS)[0]
