"""Time to fit on four folds, loading included, beside the peers; then time to score the fifth."""

from pathlib import Path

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
from probreward.metrics import log_losses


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
        model, ours = timed(RewardModel.fit, training, encoder=encoder, progress=False)
        rewards, head_seconds = timed(model.reward, *both_sides(test))
        _, ode_seconds = timed(model.reward, *both_sides(test), via="ode")
        scoring.append((name, len(rewards), f"{head_seconds:.1f}", f"{ode_seconds:.1f}"))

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

    print_header("Data", "Texts", "Default (s)", 'via="ode" (s)')
    for row in scoring:
        print_row(*row)


if __name__ == "__main__":
    auto_cli(main)
