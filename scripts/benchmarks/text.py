"""Five-fold accuracy and calibration on public preferences, beside the peers."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import DATA_SETS, MINILM, Row, gaps, load_rows, print_header, print_row, split_fold
from jsonargparse import auto_cli
from peers import EmbeddingHead, fit_bradley_terry, length_differences
from remembering import RememberingEncoder, candidates_of

from probreward.evaluation.comparisons import SIMILAR_LENGTH
from probreward.metrics import choice_metrics, hits, log_losses
from probreward.reward.head import RewardHead

VOTES = ("votes_chosen", "votes_rejected", "votes_tie")
COLUMNS = ("Accuracy", "Log-loss", "Calibration error", "Gain", "Similar length")


def margins_of(head: RewardHead, encoder: RememberingEncoder, rows: Sequence[Row]) -> np.ndarray:
    return gaps(head.rewards(head.reader.read(encoder, candidates_of(rows))).double().numpy())


def print_figures(labels: Sequence[str], margins: np.ndarray, rows: Sequence[Row]) -> None:
    each = choice_metrics(margins, np.array([row["prompt"] for row in rows]))
    lengths = np.array([[len(row["chosen"]), len(row["rejected"])] for row in rows])
    similar = hits(margins)[lengths.min(axis=1) > SIMILAR_LENGTH * lengths.max(axis=1)]
    others = each.calibration_error.value, each.information_gain.value, similar.mean()
    print_row(*labels, each.accuracy, each.log_loss, *(f"{value:.3f}" for value in others))


def five_folds(
    name: str,
    rows: Sequence[Row],
    ours: RememberingEncoder,
    peer: EmbeddingHead | None,
    thrifty: bool,
) -> list[str]:
    """Print a set's rows of the table, and return remarks."""
    margins, by_votes, reports = defaultdict(list), [], []
    for fold in range(5):
        training, test = split_fold(rows, fold)
        head, report = ours.fit(training, thrifty=thrifty)
        reports.append(report)
        if peer:
            seen, unseen = (
                head.reader.read(ours, candidates_of(p)).features for p in (training, test)
            )
            plain = fit_bradley_terry(gaps(seen.double().numpy()), training)
            length = fit_bradley_terry(length_differences(training), training)
            margins["Length"].extend(length_differences(test) @ length)
            margins["Embedding head"].extend(peer.fit(training).margins(test))
            margins["Plain head"].extend(gaps(unseen.numpy()) @ plain)
            if VOTES[0] in rows[0]:
                by_votes.extend(
                    margins_of(ours.fit(split_fold(rows, fold, VOTES)[0])[0], ours, test)
                )
        margins["probreward"].extend(margins_of(head, ours, test))

    rows = sorted(rows, key=lambda row: row["fold"])
    for method, values in margins.items():
        print_figures([name, method], np.array(values), rows)
    own = np.mean([report.held_out.log_loss.value for report in reports])
    remarks = [
        f"{name}: the fits' own log-loss {own:.3f}; top layers {[r.layers[-1] for r in reports]}; "
        f"refined {sum(len(r.weights) > 1 for r in reports)} times; "
        f"a residual {sum(r.recipe.num_rounds > 0 for r in reports)} times."
    ]
    if by_votes:
        votes = np.array([[row[key] for key in VOTES] for row in rows])
        shares = votes @ [1, 0, 0.5] / votes.sum(axis=1)
        losses = (
            np.average(log_losses(np.array(m), shares), weights=votes.sum(axis=1))
            for m in (by_votes, margins["probreward"])
        )
        remarks.append(
            "Against held-out votes: {:.4f} from votes, {:.4f} from labels.".format(*losses)
        )
    return remarks


def main(
    data: Path,
    encoder: str = MINILM,
    sets: tuple[str, ...] = (*DATA_SETS, "llmbar"),
    peers: bool = True,
    thrifty: bool = True,
) -> None:
    """Fit on four folds and test on the fifth, five times. llmbar tests a fit on hh_helpful.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of every method.
        sets: The data sets to run.
        peers: Whether to run the peers too.
        thrifty: The option of the fit.
    """
    ours, peer, remarks = RememberingEncoder(encoder), EmbeddingHead(encoder) if peers else None, []
    print_header("Data", "Method", *COLUMNS)
    for name in sets:
        rows = load_rows(data, name)
        if name != "llmbar":
            remarks += five_folds(name, rows, ours, peer, thrifty)
            continue
        head, _ = ours.fit(split_fold(load_rows(data, "hh_helpful"), fold=-1)[0])
        print_figures([name, "probreward"], margins_of(head, ours, rows), rows)
        for subset in sorted({row["subset"] for row in rows}):
            part = [row for row in rows if row["subset"] == subset]
            print_figures([f"{name}: {subset}", "probreward"], margins_of(head, ours, part), part)
    print("", *remarks, sep="\n")


if __name__ == "__main__":
    auto_cli(main)
