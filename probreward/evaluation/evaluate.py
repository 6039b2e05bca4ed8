"""`evaluate`: can this reward model be trusted, and is it better than that one?"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from probreward.data.config import DataConfig
from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from probreward.data.sources import Source
from probreward.data.splits import as_hashes, digest
from probreward.encoding.encoded import TOO_LONG
from probreward.evaluation.comparisons import Comparisons
from probreward.evaluation.contenders import Contender, ModelSource
from probreward.evaluation.figures import Result, summarise
from probreward.evaluation.probes import run_probes
from probreward.reward.config import NUM_PROBED
from probreward.reward.model import KIND, RewardModel
from probreward.storage import MANIFEST, load_manifest, replacing
from probreward.team import ALONE, launched_team


@dataclass(frozen=True)
class Evaluation:
    """Print it for a table.

    Attributes:
        comparisons: The data.
        results: One for each model.
        is_seen: Which comparisons have a prompt that some model trained on.
    """

    comparisons: Comparisons
    results: list[Result]
    is_seen: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The comparisons behind the figures: those with new prompts, if there are any."""
        return self.is_seen if self.is_seen.all() else ~self.is_seen

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds. The first model's figures are at the top level."""
        return summarise(self.comparisons, self.results, self.rows, self.is_seen)

    def save(self, folder: str | os.PathLike[str], texts: bool = True) -> None:
        """Write `metrics.json` and `report.html`. Without `texts`, neither quotes the data."""
        from probreward.evaluation.report import report_page  # matplotlib is slow to import

        (path := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        with replacing(path / "metrics.json") as figures, replacing(path / "report.html") as page:
            figures.write(json.dumps(self.metrics, indent=2, allow_nan=False).encode() + b"\n")
            page.write(report_page(self.comparisons, self.results, self.rows, self.metrics, texts))

    def __str__(self) -> str:
        metrics, names = self.metrics, ("accuracy", "log_loss", "calibration_error")
        table = [*metrics["models"], {**metrics["length_baseline"], "name": "longer answer"}]
        width = max(len(each["name"]) for each in table) + 2
        lines = [
            *metrics["notes"],
            f"On {metrics['num_pairs']:,} pairs (95% intervals):",
            f"{'':{width}}{'accuracy':23}{'log-loss':23}calibration error",
        ]
        for each in table:
            cells = (
                "{:.3f} [{:.3f}, {:.3f}]".format(each[n], *each["intervals"][n]) for n in names
            )
            lines.append(f"{each['name']:{width}}" + "   ".join(cells))
        for each in metrics["models"]:
            if "rewardbench2" in each:
                lines.append(f"RewardBench 2, {each['name']}: {each['rewardbench2']['score']:.3f}")
        return "\n".join(lines)


def evaluate(
    model: ModelSource | Sequence[ModelSource],
    data: Source,
    *,
    split: str | None = None,
    subset: str | None = None,
    columns: dict[str, str] | str | None = None,
    num_probed: int = NUM_PROBED,
    distributed: bool = True,
    **options: Any,
) -> Evaluation:
    """Measure one model, or several side by side, on preferences.

    Args:
        model: A `RewardModel` or its folder, or the folder or Hub id of a sequence classifier.
            Of several, the first is compared with each other one.
        data: As in `RewardModel.fit`, and so are `split`, `subset`, `columns` and `distributed`.
        num_probed: How many chosen answers to try the hacks on.
        **options: Those of `RewardModel.from_pretrained`, such as `device`.
    """
    sources = [model] if isinstance(model, RewardModel | str | os.PathLike) else list(model)
    if not sources or num_probed < 0:
        raise ValueError("Give at least one model, and `num_probed` from 0 up.")
    renderer, team = _renderer(sources), launched_team() if distributed else ALONE
    config = DataConfig(split=split, subset=subset, columns=columns)
    comparisons = Comparisons.read(Preferences(data, renderer, config))
    candidates, winners = comparisons.candidates, np.unique(comparisons.ids[0]).tolist()
    probed = [candidates[i] for i in Random(0).sample(winners, min(num_probed, len(winners)))]

    results, is_seen = [], np.zeros(len(comparisons.places), dtype=bool)
    for index, source in enumerate(sources, 1):
        contender = Contender.of(source, **options)  # one at a time, since they may be large
        for candidate, place in zip(candidates, comparisons.first_places, strict=True):
            if contender.encoder.rough_length(candidate) == TOO_LONG:
                raise ValueError(f"{place}: {contender.encoder.describe_limit()}")
        score_fn, start = partial(contender.score, team=team), time.perf_counter()
        scores = score_fn(candidates)
        rate = len(candidates) / (time.perf_counter() - start)
        name = f"model {index}" if isinstance(source, RewardModel) else os.fspath(source)
        margins = comparisons.margins(scores.rewards, contender.is_calibrated)
        probes = run_probes(score_fn, probed, candidates)
        results.append(Result(name, contender.is_calibrated, scores, margins, rate, probes))
        is_seen |= np.isin(comparisons.prompts, contender.prompts)
        del contender, score_fn
    return Evaluation(
        comparisons, results, is_seen & (comparisons.prompts != as_hashes(digest(())))
    )


def _renderer(sources: Sequence[ModelSource]) -> Renderer:
    """All models must be given the same texts, or their figures could not be paired."""
    settings = set()
    for source in sources:
        if isinstance(source, RewardModel):
            settings.add(source.scorer.renderer.keep_reasoning)
        elif ((folder := Path(source).expanduser()) / MANIFEST).exists():
            settings.add(bool(load_manifest(folder, KIND).get("keep_reasoning")))
    if len(settings) > 1:
        raise ValueError("Only some of these models keep reasoning. Evaluate the two kinds apart.")
    return Renderer(any(settings))
