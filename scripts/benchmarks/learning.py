"""How much each label teaches: curves, a full fine-tune, LoRA, and starting from a reward model."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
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
    timed,
)
from jsonargparse import auto_cli
from peers import EmbeddingHead, FineTune, fit_bradley_terry
from remembering import RememberingEncoder, candidates_of
from text import margins_of

from probreward import RewardModel
from probreward.metrics import hits, log_losses

Part = Literal["curves", "fine-tune", "lora", "start"]
Setting = tuple[float, int]
SIZES = (100, 300, 1000)
# Rates and epochs that RewardTrainer may choose among, on an inner split.
GRID = ((1e-4, 1), (3e-5, 1), (3e-5, 2), (1e-5, 3))
EXISTING_FOLDS = {3, 4}
TEMPLATE = "[CLS]{% for m in messages %}{{ m.role }}: {{ m.content }}[SEP]{% endfor %}"


def figures(margins: Sequence[float]) -> str:
    values = np.array(margins, dtype=np.float64)
    return f"{hits(values).mean():.3f} / {log_losses(values).mean():.3f}"


def some(rows: list[Row], count: int, seed: int) -> list[Row]:
    return Random(seed).sample(rows, min(count, len(rows)))


def curves(sets: dict[str, list[Row]], encoder: str, folds: Sequence[int]) -> None:
    ours, peer = RememberingEncoder(encoder), EmbeddingHead(encoder)
    print_header("Log-loss after so many pairs", *map(str, SIZES), "All")
    for name, rows in sets.items():
        losses = defaultdict(lambda: defaultdict(list))
        for fold in folds:
            training, test = split_fold(rows, fold)
            for size in (*SIZES, len(rows)):
                part = some(training, size, fold)
                losses["Embedding head"][size].extend(log_losses(peer.fit(part).margins(test)))
                losses["probreward"][size].extend(
                    log_losses(margins_of(ours.fit(part)[0], ours, test))
                )
        for method, by_size in losses.items():
            print_row(f"{name}, {method}", *(f"{np.mean(each):.3f}" for each in by_size.values()))


def fine_tune(rows: list[Row], encoder: str, folds: Sequence[int], tuned: Setting | None) -> None:
    def trainer(rate: float, epochs: int) -> FineTune:
        return FineTune(encoder, learning_rate=rate, num_train_epochs=epochs)

    def inner_loss(setting: Setting) -> float:
        inner, check = split_fold([row for row in rows if row["fold"] != 0], 1)
        return log_losses(trainer(*setting).fit(inner).margins(check)).mean()

    settings = [tuned] if tuned else dict.fromkeys([GRID[0], min(GRID, key=inner_loss)])
    margins, seconds = defaultdict(list), defaultdict(float)
    for fold in folds:
        training, test = split_fold(rows, fold)
        model, taken = timed(
            RewardModel.fit, training, encoder=encoder, cache=False, progress=False
        )
        results = {"probreward": (gaps(model.reward(*both_sides(test))), taken)}
        for rate, epochs in settings:
            peer, taken = timed(trainer(rate, epochs).fit, training)
            results[f"RewardTrainer, {epochs} x {rate:g}"] = peer.margins(test), taken
        for method, (values, taken) in results.items():
            margins[method].extend(values)
            seconds[method] += taken / len(folds)
    print_header("hh_helpful", "Accuracy / log-loss", "Seconds to fit")
    for method, values in margins.items():
        print_row(method, figures(values), f"{seconds[method]:.1f}")


def lora(sets: dict[str, list[Row]], encoder: str, folds: Sequence[int], max_pairs: int) -> None:
    print_header("Data", "Frozen", "lora_rank=16")
    for name, rows in sets.items():
        margins = defaultdict(list)
        for fold in folds:
            training, test = split_fold(rows, fold)
            options = {
                "lora_epochs": min(1, max_pairs / (0.8 * len(training))),
                "progress": False,
            }
            for rank in (0, 16):
                model = RewardModel.fit(training, encoder=encoder, lora_rank=rank, **options)
                margins[rank].extend(gaps(model.reward(*both_sides(test))))
        print_row(name, *map(figures, margins.values()))


def start(sets: dict[str, list[Row]], encoder: str, folds: Sequence[int], max_pairs: int) -> None:
    """The existing model learns from two folds of the first set, which nothing else then uses."""
    existing = FineTune(encoder, TEMPLATE, learning_rate=5e-5)
    first = [row for row in next(iter(sets.values())) if row["fold"] in EXISTING_FOLDS]
    existing.fit(some(first, max_pairs, 0))
    with tempfile.TemporaryDirectory() as folder:
        for each in (existing.model, existing.tokenizer):
            each.save_pretrained(folder)
        ours = RememberingEncoder(folder)

        def their_gaps(rows: list[Row]) -> np.ndarray:
            return gaps(ours.encode(candidates_of(rows), ours.layers).output.double().numpy())

        print_header("Labels", *map(str, SIZES))
        for name, rows in sets.items():
            rows = [row for row in rows if row["fold"] not in EXISTING_FOLDS]
            margins = defaultdict(lambda: defaultdict(list))
            for fold in sorted(set(folds) - EXISTING_FOLDS):
                training, test = split_fold(rows, fold)
                unscaled = their_gaps(test)
                for size in SIZES:
                    part = some(training, size, fold)
                    (slope,) = fit_bradley_terry(their_gaps(part)[:, None], part)
                    margins["as it comes"][size].extend(unscaled)
                    margins["with a temperature"][size].extend(max(slope, 1e-9) * unscaled)
                    margins["probreward"][size].extend(margins_of(ours.fit(part)[0], ours, test))
            for method, by_size in margins.items():
                print_row(f"{name}, {method}", *map(figures, by_size.values()))


def main(
    data: Path,
    encoder: str = MINILM,
    sets: list[str] = DATA_SETS,
    parts: tuple[Part, ...] = ("curves", "fine-tune", "lora", "start"),
    folds: tuple[int, ...] = (0, 1, 2, 3, 4),
    max_pairs: int = 100_000,
    tuned: Setting | None = None,
) -> None:
    """The fine-tune wants a GPU, and so do the others on all folds.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of every method.
        sets: The data sets to run.
        parts: What to run.
        folds: The folds to test on.
        max_pairs: The most that the adapter and the existing model train on. Lower it on a CPU.
        tuned: The fine-tune's rate and epochs, if they are known. By default a grid is searched.
    """
    rows = {name: load_rows(data, name) for name in sets}
    if "curves" in parts:
        curves(rows, encoder, folds)
    for part, run_fn in (("lora", lora), ("start", start)):
        if part in parts:
            run_fn(rows, encoder, folds, max_pairs)
    if "fine-tune" in parts:
        fine_tune(load_rows(data, "hh_helpful"), encoder, folds, tuned)


if __name__ == "__main__":
    auto_cli(main)
