"""Time and peak memory for up to a million rows: to read them, and to fit from cached features."""

import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Literal

import numpy as np
from common import MINILM, Row, load_rows, measured, print_header, print_row, write_rows
from jsonargparse import auto_cli
from transformers import AutoModel, AutoTokenizer, BertConfig

from probreward import RewardModel

WORDS_IN_ANSWER = 6


def shallow_encoder(folder: Path) -> list[str]:
    """As wide as the default, and shallow enough to fill the cache soon. Return its words."""
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    config = BertConfig(hidden_size=384, num_hidden_layers=1, intermediate_size=16)
    for each in (tokenizer, AutoModel.from_config(config)):
        each.save_pretrained(folder)
    return [word for word in tokenizer.convert_ids_to_tokens(range(2000, 2400)) if word.isalpha()]


def simulated_rows(words: list[str], count: int) -> Iterator[Row]:
    """Every prompt and every answer is new. A simulated annotator has a taste for each word."""
    generator = np.random.default_rng(0)
    tastes = generator.normal(size=len(words)) / WORDS_IN_ANSWER**0.5
    for index in range(count):
        sides = generator.integers(len(words), size=(2, WORDS_IN_ANSWER))
        worse, better = sides[np.argsort(tastes[sides].sum(axis=1) + generator.gumbel(size=2))]
        chosen, rejected = (" ".join(words[each] for each in side) for side in (better, worse))
        yield {"prompt": str(index), "chosen": chosen, "rejected": rejected}


def main(
    data: Path,
    sizes: tuple[int, ...] = (100_000, 1_000_000),
    parts: tuple[Literal["read", "fit"], ...] = ("read", "fit"),
    processes: int = 1,
) -> None:
    """Run `probreward inspect` and `probreward train`, each in a process of its own.

    Args:
        data: The folder that holds the data sets, whose rows are repeated for reading.
        sizes: Numbers of rows.
        parts: What to run.
        processes: How many share the encoding that fills the cache. The timed fit is one process.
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
            words = shallow_encoder(folder / "encoder")
            train = ["-m", "probreward", "train", "--data", file, "--encoder", folder / "encoder"]
            train += ["--output", folder / "model", "--cache_dir", folder, "--progress=false"]
            launch = [
                "-m",
                "accelerate.commands.launch",
                "--multi_gpu",
                f"--num_processes={processes}",
            ]
            print_header("Pairs", "Seconds", "Peak memory (GB)", "Held-out log-loss")
            for size in sizes:
                write_rows(file, simulated_rows(words, size))
                measured(*launch * (processes > 1), *train, "--method=score", "--residual=false")
                seconds, peak = measured(*train)
                loss = RewardModel.from_pretrained(folder / "model").report.held_out.log_loss
                print_row(f"{size:,}", f"{seconds:.0f}", f"{peak:.2f}", loss)


if __name__ == "__main__":
    auto_cli(main)
