"""Five-fold accuracy and calibration on public preferences, beside the peers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import (
    DATA_SETS,
    MINILM,
    Row,
    both_sides,
    gaps,
    load_rows,
    print_header,
    print_row,
    split_fold,
)
from jsonargparse import auto_cli
from peers import EmbeddingHead, fit_bradley_terry, length_differences

from probreward import RewardConfig
from probreward.data.layouts import read_preferences
from probreward.data.messages import Renderer
from probreward.data.records import Candidate
from probreward.encoding.encoder import Encoded, Encoder
from probreward.metrics import choice_metrics
from probreward.reward.features import layers_to_try
from probreward.reward.fitting import fit_head


class RememberingEncoder(Encoder):
    """Encodes a data set once for all five folds. States depend on no label and no other text."""

    def remember(self, candidates: Sequence[Candidate]) -> None:
        self.layers = layers_to_try(self.backbone.num_layers)
        self.row_of = {candidate: row for row, candidate in enumerate(dict.fromkeys(candidates))}
        self.known = super().encode(list(self.row_of), self.layers)

    def encode(
        self,
        candidates: Sequence[Candidate],
        layers: Sequence[int],
        mix: torch.Tensor | None = None,
        progress: bool = False,
    ) -> Encoded:
        rows = [self.row_of[candidate] for candidate in candidates]
        states = self.known.states[:, [*map(self.layers.index, layers)]][rows]
        return Encoded(
            states if mix is None else (states * mix).sum(1), self.known.num_tokens[rows]
        )


def candidates_of(rows: Sequence[Row]) -> list[Candidate]:
    return [*map(Renderer().candidate, *both_sides(rows))]


def main(data: Path, encoder: str = MINILM, sets: list[str] = DATA_SETS, seed: int = 0) -> None:
    """Fit on four folds and test on the fifth, five times.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of every method.
        sets: The data sets to run.
        seed: Of probreward's internal splits.
    """
    config = RewardConfig(encoder=encoder, seed=seed, progress=False)
    ours, embedding_head = RememberingEncoder(config), EmbeddingHead(encoder)
    for name in sets:
        rows = load_rows(data, name)
        ours.remember(candidates_of(rows))
        margins, prompts, reports = defaultdict(list), [], []
        for fold in range(5):
            training, test = split_fold(rows, fold)
            preferences = read_preferences(training, Renderer())
            head, report = fit_head(preferences, ours, config)
            unrefined = head
            if head.estimator.refinement:
                unrefined, _ = fit_head(preferences, ours, replace(config, method="score"))
            seen, unseen = (head.encode(ours, candidates_of(part)) for part in (training, test))
            plain = fit_bradley_terry(gaps(head.feature_map(seen).double().numpy()), training)
            length = fit_bradley_terry(length_differences(training), training)
            for method, values in {
                "Length": length_differences(test) @ length,
                "Embedding head": embedding_head.fit(training).margins(test),
                "Plain head": gaps(head.feature_map(unseen).numpy()) @ plain,
                "probreward": gaps(head.rewards(unseen).numpy()),
                'probreward, via="ode"': gaps(head.rewards(unseen, "ode").numpy()),
                'probreward, method="score"': gaps(unrefined.rewards(unseen).numpy()),
                "probreward, untempered": gaps(
                    head.estimator.log_odds(head.feature_map(unseen)).numpy()
                ),
            }.items():
                margins[method].extend(values)
            prompts += [row["prompt"] for row in test]
            reports.append(report)

        print_header(name, "Accuracy", "Log-loss", "Calibration error", "Information gain")
        for method, values in margins.items():
            each = choice_metrics(np.array(values, dtype=np.float64), np.array(prompts))
            calibration, gain = each.calibration_error.value, each.information_gain.value
            print_row(method, each.accuracy, each.log_loss, f"{calibration:.3f}", f"{gain:.3f}")
        own = np.mean([report.held_out.log_loss.value for report in reports])
        print(f"\nThe fits' own held-out log-loss: {own:.3f}.")
        print("Layers:", *(report.layers for report in reports))
        print("Residual weights:", *(report.recipe.residual_weight for report in reports))
        print("Refined:", *(len(report.weights) > 1 for report in reports))
        print("Learned:", *(report.learned for report in reports), flush=True)


if __name__ == "__main__":
    auto_cli(main)
