"""Time to fit on four folds, loading included, beside the peers; then time to score the fifth."""

from pathlib import Path
from unittest.mock import patch

import torch
from common import (
    DATA_SETS,
    MINILM,
    both_sides,
    gaps,
    load_rows,
    print_header,
    print_row,
    split_fold,
    timed,
)
from jsonargparse import auto_cli
from peers import EmbeddingHead, FineTune

from probreward import RewardModel
from probreward.encoding.windows import Window
from probreward.metrics import log_losses
from probreward.reward.config import Scoring
from probreward.support.lessons import Examples


def added_by_support(model: RewardModel, prompts: list[str], answers: list[str], size: int) -> str:
    """All of `predict` that follows the encoder, and its kinship, over the time of the rest.

    That is an upper bound, since it charges the head itself to the support.
    """
    scorer, added, total = model.scorer, 0.0, 0.0
    kinship = scorer.encoder.kinship

    def timed_kinship(windows: list[Window], budget: int) -> torch.Tensor:
        nonlocal added
        result, seconds = timed(kinship, windows, budget)
        added += seconds
        return result

    with patch.object(scorer.encoder, "kinship", timed_kinship):
        for start in range(0, len(answers), size):
            candidates = scorer.candidates(prompts[start:][:size], answers[start:][:size])
            reader = scorer.head.reader
            encoded, encoding = timed(reader.feature_map.encode, scorer.encoder, candidates)
            reading, summarising = timed(reader, Examples.unseen(candidates, encoded))
            _, predicting = timed(scorer.head.predict, reading, Scoring())
            added += summarising + predicting
            total += encoding + summarising + predicting
    return f"{added / (total - added):.1%}"


def main(
    data: Path,
    encoder: str = MINILM,
    sets: list[str] = DATA_SETS,
    fine_tune: list[str] = DATA_SETS[:1],
) -> None:
    """Time fitting and scoring.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of every method.
        sets: The data sets to run.
        fine_tune: Those of them on which to run RewardTrainer, which is slow.
    """
    EmbeddingHead(encoder)  # downloads and imports are charged to nobody
    scoring = []
    print_header("Data", "Method", "Fit (s)", "Ours / this", "Accuracy", "Log-loss")
    for name in sets:
        training, test = split_fold(load_rows(data, name), 0)
        model, ours = timed(RewardModel.fit, training, encoder=encoder, cache=False, progress=False)
        rewards, head_seconds = timed(model.reward, *both_sides(test))
        _, ode_seconds = timed(model.reward, *both_sides(test), via="ode")
        texts = [column[:128] for column in both_sides(test)]
        added = (added_by_support(model, *texts, size) for size in (128, 8, 1))
        scoring.append((name, len(rewards), f"{head_seconds:.1f}", f"{ode_seconds:.1f}", *added))

        results = [("probreward", ours, gaps(rewards))]
        peers = {"Embedding head": EmbeddingHead}
        peers |= {"RewardTrainer, one epoch": FineTune} if name in fine_tune else {}
        for label, kind in peers.items():
            peer, loading = timed(kind, encoder)
            _, fitting = timed(peer.fit, training)
            results.append((label, loading + fitting, peer.margins(test)))
        for label, seconds, margins in results:
            accuracy = (margins > 0).mean() + (margins == 0).mean() / 2
            figures = f"{accuracy:.3f}", f"{log_losses(margins).mean():.3f}"
            print_row(name, label, f"{seconds:.1f}", f"{ours / seconds:.2f}", *figures)

    calls = (f"Support and std, calls of {size}" for size in (128, 8, 1))
    print_header("Data", "Texts", "Default (s)", 'via="ode" (s)', *calls)
    for row in scoring:
        print_row(*row)


if __name__ == "__main__":
    auto_cli(main)
