"""Time and peak memory for up to a million rows: to read them, and to fit from cached features."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import numpy as np
import torch
from common import MINILM, Row, load_rows, measured, print_header, print_row, write_rows
from jsonargparse import auto_cli
from torch import Tensor
from torch.nn.functional import embedding_bag

from probreward import RewardModel
from probreward.data.records import Candidate
from probreward.encoding.encoded import NUM_POOLS, Encoded
from probreward.encoding.encoder import Encoder
from probreward.encoding.style import styles

NUM_WORDS = 400
WORDS_IN_ANSWER = 6


def simulated_rows(count: int) -> Iterator[Row]:
    """Every prompt and every answer is new. A simulated annotator has a taste for each word."""
    generator = np.random.default_rng(0)
    tastes = generator.normal(size=NUM_WORDS) / WORDS_IN_ANSWER**0.5
    for index in range(count):
        sides = generator.integers(NUM_WORDS, size=(2, WORDS_IN_ANSWER))
        worse, better = sides[np.argsort(tastes[sides].sum(axis=1) + generator.gumbel(size=2))]
        chosen, rejected = (" ".join(map(str, side)) for side in (better, worse))
        yield {"prompt": str(index), "chosen": chosen, "rejected": rejected}


def simulated_states(
    encoder: Encoder,
    candidates: Sequence[Candidate],
    layers: Sequence[int],
    mix: Tensor | None = None,
) -> Encoded:
    """Sums of a random vector for each word, so that filling the cache does not take hours."""
    shape = NUM_WORDS, NUM_POOLS, len(layers), encoder.backbone.width
    vectors = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    vectors = vectors if mix is None else (vectors * mix).sum(dim=2)
    texts = (each.answer_text.split() * WORDS_IN_ANSWER for each in candidates)
    words = [
        [int(w) % NUM_WORDS if w.isdecimal() else 0 for w in t[:WORDS_IN_ANSWER]] for t in texts
    ]
    pools = embedding_bag(torch.tensor(words), vectors.flatten(1)).unflatten(1, vectors.shape[1:])
    zeros, lengths = torch.zeros(len(words)), torch.full((len(words),), WORDS_IN_ANSWER)
    return Encoded(pools, zeros, lengths, zeros, styles(candidates, lengths))


def main(
    data: Path,
    sizes: tuple[int, ...] = (100_000, 1_000_000),
    parts: tuple[Literal["read", "fit"], ...] = ("read", "fit"),
) -> None:
    """Run `probreward inspect` and `probreward train`, each in a process of its own.

    Args:
        data: The folder that holds the data sets, whose rows are repeated for reading.
        sizes: Numbers of rows.
        parts: What to run.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder, file = Path(scratch), Path(scratch, "rows.jsonl")
        if "read" in parts:
            print_header("Rows like", "Rows", "File (GB)", "Seconds", "Peak memory (GB)")
            for name in ("qa_feedback", "hh_helpful"):
                for size in sizes:
                    rows = enumerate(islice(cycle(load_rows(data, name)), size))
                    write_rows(file, ({**row, "chosen": f"{row['chosen']} {i}"} for i, row in rows))
                    seconds, peak = measured("-m", "probreward", "inspect", "--data", file)
                    gigabytes = f"{file.stat().st_size / 1e9:.2f}"
                    print_row(name, f"{size:,}", gigabytes, f"{seconds:.1f}", f"{peak:.2f}")
        if "fit" in parts:
            options = {"encoder": MINILM, "layers": [3], "cache_dir": scratch, "progress": False}
            train = ["-m", "probreward", "train", "--data", file, "--output", folder / "model"]
            train += [f"--{name}={value}" for name, value in options.items()]
            print_header("Pairs", "Seconds", "Peak memory (GB)", "Held-out log-loss")
            for size in sizes:
                write_rows(file, simulated_rows(size))
                with patch.object(Encoder, "encode", simulated_states):
                    RewardModel.fit(file, method="score", residual=False, **options)
                seconds, peak = measured(*train)
                loss = RewardModel.from_pretrained(folder / "model").report.held_out.log_loss
                print_row(f"{size:,}", f"{seconds:.0f}", f"{peak:.2f}", loss)


if __name__ == "__main__":
    auto_cli(main)
