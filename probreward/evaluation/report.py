"""An evaluation as one HTML page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter
from scipy.special import expit

from probreward.evaluation.comparisons import Comparisons, Mask
from probreward.evaluation.figures import Result
from probreward.evaluation.pages import render_page
from probreward.metrics import Floats, hits

NUM_EXAMPLES = 10
MAX_CHARACTERS = 3000  # of a quoted text
NUM_POINTS = 8


def report_page(
    data: Comparisons, results: Sequence[Result], rows: Mask, metrics: dict[str, Any], texts: bool
) -> bytes:
    first, decided = results[0], rows & (data.shares > 0.5)

    def examples(strength: Floats) -> list[dict[str, Any]]:
        """The comparisons for which `strength` is highest, if it is positive."""
        order = np.argsort(-strength, kind="stable")
        found = order[(decided & (strength > 0))[order]][:NUM_EXAMPLES]
        return [_example(data, results, row) for row in found] if texts else []

    return render_page(
        "evaluation.html",
        metrics=metrics,
        charts=_charts(data, results, rows),
        mistakes=examples(-first.margins),
        disagreements=[examples(-first.margins * other.margins) for other in results[1:]],
    )


def _example(data: Comparisons, results: Sequence[Result], row: int) -> dict[str, Any]:
    winner, loser = (data.candidates[index] for index in data.ids[:, row])
    return {
        "place": data.places[row],
        "question": winner.prompt[-1].text[:200] if winner.prompt else "",
        "prompt": _shortened("\n\n".join(f"{role}: {text}" for role, text in winner.prompt)),
        "winner": _shortened(winner.answer_text),
        "loser": _shortened(loser.answer_text),
        "chances": [(each.name, float(expit(each.margins[row]))) for each in results],
    }


def _shortened(text: str) -> str:
    end = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:end]}\n[…]\n{text[-end:]}"


def _charts(data: Comparisons, results: Sequence[Result], rows: Mask) -> Figure:
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    reliability, selective, by_length = figure.subplots(1, 3)
    reliability.plot([0.5, 1], [0.5, 1], color="0.7", linestyle=":")
    shares, weights, lines = data.shares[rows], data.weights[rows], []
    answers = np.unique(data.ids[:, rows])
    for index, result in enumerate(results):
        margins, color = result.margins[rows], f"C{index}"
        agreement = 0.5 + np.sign(margins) * (shares - 0.5)
        lines.append(_binned(reliability, expit(abs(margins)), agreement, weights, color))

        order = np.argsort(-abs(margins))
        order = order[shares[order] > 0.5]
        right, total = np.cumsum([(weights * hits(margins))[order], weights[order]], axis=1)
        shown = np.unique(np.linspace(len(order) // 20, len(order) - 1, 60).astype(int))
        if len(order):
            selective.plot(total[shown] / total[-1], (right / total)[shown], color=color)

        rewards = result.scores.rewards[answers]
        standardised = (rewards - rewards.mean()) / (rewards.std() or 1)
        _binned(
            by_length, data.lengths[answers].clip(min=1), standardised, np.ones(len(answers)), color
        )

    reliability.set(
        title="Reliability", xlabel="Stated chance of its favourite", ylabel="How often that won"
    )
    selective.set(
        title="Accuracy against confidence", xlabel="Most confident pairs kept", ylabel="Accuracy"
    )
    by_length.set(
        title="Reward against length",
        xlabel="Characters",
        ylabel="Reward (standard deviations)",
        xscale="log",
    )
    by_length.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    by_length.xaxis.set_major_formatter("{x:,.0f}")
    by_length.tick_params(axis="x", which="minor", labelbottom=False)
    for axes in (reliability, selective):
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    if len(results) > 1:
        names = [each.name.replace("$", r"\$") for each in results]
        figure.legend(lines, names, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _binned(axes: Axes, x: Floats, y: Floats, weights: Floats, color: str) -> Any:
    """Plot means over bins of equal count."""
    bins = np.array_split(np.argsort(x), max(1, min(NUM_POINTS, len(x) // 20)))
    means = [[np.average(each[rows], weights=weights[rows]) for rows in bins] for each in (x, y)]
    return axes.plot(*means, "o-", color=color, markersize=4)[0]
