"""Texts a second through Python, the command and the server, beside a sequence classifier."""

import http.client
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any, Literal

import classifier
import numpy as np
from classifier import Classifier
from common import Row, load_rows, measured, print_header, print_row, split_fold, timed, write_rows
from jsonargparse import auto_cli

from probreward import RewardModel
from probreward.encoding.config import DEFAULT_ENCODER
from probreward.encoding.hardware import default_device, has_bfloat16

Call = tuple[list[str], list[str]]
Part = Literal["python", "command", "server"]
NUM_CLIENTS = 64


def as_call(rows: Sequence[Row]) -> Call:
    return [row["prompt"] for row in rows], [row["completion"] for row in rows]


def seconds_for(model: Any, calls: Sequence[Call]) -> float:
    return sum(timed(model.reward, *call)[1] for call in calls)


def best_peer(peers: dict[str, Classifier], pilot: Sequence[Call]) -> tuple[str, int]:
    """The precision and the batch size that are fastest on these calls."""
    sizes = (1, 2, 8) if default_device().type == "cpu" else (1, 8, 32, 64, 128, 256)
    trials = []
    for precision, peer in peers.items():
        for peer.batch_size in [size for size in sizes if size <= len(pilot[0][0])]:
            peer.reward(*(column[: peer.batch_size] for column in pilot[0]))
            trials.append((seconds_for(peer, pilot), precision, peer.batch_size))
    return min(trials)[1:]


def served(folder: str, rows: Sequence[Row]) -> tuple[list[float], float]:
    """The rewards that concurrent one-sample clients get, and the seconds that they take."""
    command = [sys.executable, "-m", "probreward", "serve", "--model", folder, "--port", "0"]
    local = threading.local()

    def call(row: Row) -> float:
        if not hasattr(local, "connection"):
            local.connection = http.client.HTTPConnection("127.0.0.1", port)
        body = {"prompts": [row["prompt"]], "completions": [row["completion"]]}
        local.connection.request("POST", "/reward", json.dumps(body).encode())
        return json.load(local.connection.getresponse())["rewards"][0]

    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline().split()[-1])
            call(rows[-1])
            with ThreadPoolExecutor(NUM_CLIENTS) as pool:
                return timed(lambda: list(pool.map(call, rows)))
        finally:
            server.terminate()


def main(
    data: Path,
    encoder: str = DEFAULT_ENCODER,
    name: str = "hh_helpful",
    layers: list[int] | None = None,
    count: int = 96,
    file_rows: int = 512,
    parts: tuple[Part, ...] = ("python", "command", "server"),
) -> None:
    """Fit on four folds, and time the scoring of the fifth. It uses a GPU if there is one.

    Args:
        data: The folder that holds the data sets.
        encoder: The encoder of both models.
        name: The data set.
        layers: By default, those that the fit chooses.
        count: Texts in each timing of Python and of the server.
        file_rows: Rows in the command's file.
        parts: What to time.
    """
    every = load_rows(data, name)
    training, test = split_fold(every, 0)
    model = RewardModel.fit(training, encoder=encoder, layers=layers, progress=False)
    backbone, generator = model.scorer.encoder.backbone, Random(0)
    print(f"Layers {model.report.layers} of {backbone.num_layers}")
    print(f"{backbone.precision} on {backbone.device}")
    # New texts first. Sizes that they cannot fill draw on the training folds too.
    pool = [
        {"prompt": prompt, "completion": completion}
        for rows, side in (
            (test, "chosen"),
            (training, "chosen"),
            (test, "rejected"),
            (training, "rejected"),
        )
        for prompt, completion in dict.fromkeys(
            (r["prompt"], r[side]) for r in generator.sample(rows, len(rows))
        )
    ]
    rows = pool[:count]
    workloads = {
        "Single texts": [as_call([row]) for row in rows[:256]],
        "Groups of eight": [
            ([row["prompt"]] * 8, as_call(generator.sample(pool, 8))[1])
            for row in rows[: min(count // 8, 128)]
        ],
        "One call": [as_call(rows)],
    }
    precisions = ["bfloat16"] if has_bfloat16(default_device()) else []
    peers = {each: Classifier(encoder, each) for each in [*precisions, "float32"]}
    print_header("Interface", "Ours (texts/s)", "Peer", "Ratio", "Ours", "Peer", "The peer's best")
    for label, calls in workloads.items():
        pilot = calls[: len(calls) // 6] or [as_call(rows[: max(count // 6, 16)])]
        precision, size = best_peer(peers, pilot)
        peers[precision].batch_size = size
        seconds_for(model, pilot[:2])
        if "python" in parts:
            # In turns, so that both meet the same noise.
            times = np.array(
                [[timed(m.reward, *call)[1] for m in (model, peers[precision])] for call in calls]
            )
            rates = sum(len(call[0]) for call in calls) / times.sum(axis=0)
            latencies = (f"{1000 * each:.0f} ms" for each in np.median(times, axis=0))
            print_row(
                label,
                *rates.round(1),
                f"{rates[0] / rates[1]:.2f}",
                *latencies,
                f"{precision}, {size}",
            )

    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch)
        if "command" in parts:
            file = write_rows(Path(scratch, "rows.jsonl"), pool[:file_rows])
            ours = measured("-m", "probreward", "reward", "--model", scratch, "--data", file)
            theirs = measured(classifier.__file__, encoder, precision, size, file)
            rates = [round(len(pool[:file_rows]) / each[0], 1) for each in (ours, theirs)]
            memory = (f"{each[1]:.2f} GB" for each in (ours, theirs))
            print_row(
                "Command", *rates, f"{theirs[0] / ours[0]:.2f}", *memory, f"{precision}, {size}"
            )
        expected, direct = timed(model.reward, *as_call(rows))
        if "server" in parts:
            found, seconds = served(scratch, rows)
            print(f"\n{NUM_CLIENTS} clients: {direct / seconds:.0%} of one call's rate")
            print(f"They move a reward by at most {np.abs(found - expected).max():.4f} nats")
        if backbone.precision != "float32":
            exact = RewardModel.from_pretrained(scratch, precision="float32").reward(*as_call(rows))
            print(f"Half precision moves one by {np.abs(exact - expected).max():.4f} nats")


if __name__ == "__main__":
    auto_cli(main)
