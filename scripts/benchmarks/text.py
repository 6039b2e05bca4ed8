"""Five-fold accuracy and calibration on public preferences, beside the peers."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from common import (
    DATA_SETS,
    MINILM,
    gaps,
    load_rows,
    print_header,
    print_row,
    split_fold,
)
from jsonargparse import auto_cli
from peers import EmbeddingHead, fit_bradley_terry, length_differences
from remembering import RememberingEncoder, candidates_of

from probreward.metrics import choice_metrics
from probreward.reward.config import Scoring


def main(
    data: Path,
    encoder: str = MINILM,
    sets: list[str] = DATA_SETS,
    seed: int = 0,
) -> None:
    """Fit on four folds and test on the fifth, five times.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of every method.
        sets: The data sets to run.
        seed: Of probreward's internal splits.
    """
    ours, embedding_head = RememberingEncoder(encoder), EmbeddingHead(encoder)
    for name in sets:
        rows = load_rows(data, name)
        margins, prompts, reports = defaultdict(list), [], []
        for fold in range(5):
            training, test = split_fold(rows, fold)
            head, report = ours.fit(training, seed=seed)
            unrefined = head
            if head.estimator.refinement:
                unrefined, _ = ours.fit(training, seed=seed, method="score")
            seen, unseen = (
                head.reader.read(ours, candidates_of(part)) for part in (training, test)
            )
            plain = fit_bradley_terry(gaps(seen.features.double().numpy()), training)
            length = fit_bradley_terry(length_differences(training), training)
            for method, values in {
                "Length": length_differences(test) @ length,
                "Embedding head": embedding_head.fit(training).margins(test),
                "Plain head": gaps(unseen.features.numpy()) @ plain,
                "probreward": gaps(head.rewards(unseen).numpy()),
                'probreward, via="ode"': gaps(head.rewards(unseen, Scoring("ode")).numpy()),
                'probreward, method="score"': gaps(unrefined.rewards(unseen).numpy()),
                "probreward, untempered": gaps(head.estimator.log_odds(unseen.features).numpy()),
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
