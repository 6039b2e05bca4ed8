"""Candidates to the mean hidden states of their answers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import AutoTokenizer
from transformers.utils import cached_file

from probreward.data.records import Candidate
from probreward.encoding.backbone import Backbone, default_device, fastest_precision
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoded import NUM_PARTS, TOO_LONG, Encoded, part_edges
from probreward.encoding.kinship import Kinship
from probreward.encoding.windows import MAX_ANSWER_TURNS, Window, Windower

# Candidates tokenized at a time: enough to fill batches, few enough to bound memory.
CHUNK_SIZE = 8192


class _Piece(NamedTuple):
    """A window of candidate `row`, whose answer has `total` tokens, `offset` of them earlier."""

    row: int
    window: Window
    offset: int
    total: int


class Encoder:
    """Reads every token of an answer, with its prompt in context."""

    def __init__(self, config: EncoderConfig, top_layer: int | None = None) -> None:
        """Load the encoder, without the layers above `top_layer` if that is given."""
        name, revision = _pin(config.encoder, config.revision)
        self.config = replace(config, encoder=name, revision=revision)
        device = _device(config.device)
        precision = fastest_precision(device) if config.precision == "auto" else config.precision
        self.backbone = Backbone(name, revision, device, precision, top_layer)
        self.batch_tokens = config.batch_tokens or (2048 if device.type == "cpu" else 32768)

        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what missing files load as
            raise ValueError(f"The encoder {name} has no tokenizer. Save its tokenizer beside it.")
        self.pad_token: int = tokenizer.pad_token_id or 0  # masked out, so any id will do
        self.window_tokens: int = min(config.window_tokens, tokenizer.model_max_length)
        if (positions := self.backbone.max_positions) and positions > 0:
            # RoBERTa and its kin spend two positions on padding.
            self.window_tokens = min(self.window_tokens, positions - 2)
        self.windower = Windower(tokenizer, self.window_tokens, config.max_answer_tokens)
        self.kinship = Kinship(self.backbone.model.get_input_embeddings().weight, tokenizer)

    def encode(
        self,
        candidates: Sequence[Candidate],
        layers: Sequence[int],
        mix: Tensor | None = None,
        progress: bool = False,
    ) -> Encoded:
        """Encode each distinct candidate once.

        Args:
            candidates: What to encode.
            layers: Ascending layer numbers, from 1.
            mix: Weights, shape (layers, width), with which to add the layers up as they come.
            progress: Whether to show a progress bar.
        """
        row_of = {candidate: row for row, candidate in enumerate(dict.fromkeys(candidates))}
        distinct = list(row_of)
        shape = (len(layers), self.backbone.width) if mix is None else (self.backbone.width,)
        pools, kinship = (
            torch.zeros(len(distinct), NUM_PARTS + 1, *shape),
            torch.zeros(len(distinct)),
        )
        lengths: list[int] = []
        with tqdm(total=len(distinct), desc="Encoding", unit="text", disable=not progress) as bar:
            for first in range(0, len(distinct), CHUNK_SIZE):
                splits = self.windower.split(distinct[first : first + CHUNK_SIZE])
                lengths += map(_length, splits)
                pieces = [piece for each in enumerate(splits, first) for piece in _pieces(*each)]
                work, done = sum(len(piece.window.tokens) for piece in pieces), 0
                for length, batch in self._batches(pieces):
                    rows, windows = torch.tensor([p.row for p in batch]), [p.window for p in batch]
                    weights, shares = _pooling_weights(batch, length)
                    pooled = self.backbone(*self._pad(windows, length), weights, layers)
                    pools.index_add_(0, rows, pooled if mix is None else (pooled * mix).sum(dim=2))
                    kinship.index_add_(0, rows, shares * self.kinship(windows))
                    done += sum(len(window.tokens) for window in windows)
                    bar.update(first + len(splits) * done // work - bar.n)
        if not pools.sum().isfinite():
            raise ValueError(
                f"The encoder {self.config.encoder} returned NaN or infinity. "
                'Check its weights, or set precision="float32".'
            )
        encoded = Encoded(pools, kinship, torch.tensor(lengths, dtype=torch.long))
        if len(distinct) == len(candidates):  # spares a copy of every layer's states
            return encoded
        return encoded[torch.tensor([row_of[candidate] for candidate in candidates])]

    def count_tokens(self, candidates: Sequence[Candidate]) -> Tensor:
        """The `num_tokens` that `encode` would return, without running the model."""
        distinct, lengths = list(dict.fromkeys(candidates)), dict[Candidate, int]()
        for first in range(0, len(distinct), CHUNK_SIZE):
            chunk = distinct[first : first + CHUNK_SIZE]
            lengths.update(zip(chunk, map(_length, self.windower.split(chunk)), strict=True))
        return torch.tensor([lengths[candidate] for candidate in candidates], dtype=torch.long)

    def describe_limit(self) -> str:
        """The cause and the remedy, for an answer that is `TOO_LONG`."""
        return (
            f"the answer is past the limit of {self.config.max_answer_tokens:,} tokens "
            f"or {MAX_ANSWER_TURNS} messages. Shorten it, or raise `max_answer_tokens`."
        )

    def _batches(self, pieces: Sequence[_Piece]) -> Iterator[tuple[int, list[_Piece]]]:
        """Group windows by padded length, longest first so that memory runs out early or never.

        A window's padding depends on its own length alone. Kernels round differently at each
        length, so padding to the longest neighbour would make rewards depend on the batch.
        """

        def padded(piece: _Piece) -> int:
            return min(_round_up(len(piece.window.tokens)), self.window_tokens)

        for length, group in groupby(sorted(pieces, key=padded, reverse=True), key=padded):
            members, size = list(group), max(1, self.batch_tokens // length)
            for start in range(0, len(members), size):
                yield length, members[start : start + size]

    def _pad(self, windows: Sequence[Window], length: int) -> tuple[Tensor, Tensor]:
        tokens = torch.full((len(windows), length), self.pad_token, dtype=torch.long)
        for row, window in zip(tokens, windows, strict=True):
            row[: len(window.tokens)] = torch.from_numpy(window.tokens)
        return tokens, torch.arange(length) < torch.tensor([[len(each.tokens)] for each in windows])


def _length(windows: list[Window] | None) -> int:
    return TOO_LONG if windows is None else sum(each.stop - each.start for each in windows)


def _pieces(row: int, windows: list[Window] | None) -> Iterator[_Piece]:
    offset, total = 0, _length(windows)
    for window in windows or ():
        yield _Piece(row, window, offset, total)
        offset += window.stop - window.start


def _pooling_weights(batch: Sequence[_Piece], length: int) -> tuple[Tensor, Tensor]:
    """Return weights that add up to the means in `Encoded.pools`, over all of an answer's windows.

    Returns:
        The weights, shape (batch, NUM_PARTS + 1, length), and each window's share of its answer.
    """
    table = [(p.window.start, p.window.stop, *p.window.context, p.offset, p.total) for p in batch]
    start, stop, context_start, context_stop, offset, total = torch.tensor(table).T[..., None]
    edges, share = part_edges(total[:, 0]), (stop - start) / total
    inside = (edges - offset + start).clamp(start, stop)
    starts = torch.cat([inside[:, :-1], context_start], dim=1)[..., None]
    stops = torch.cat([inside[:, 1:], context_stop], dim=1)[..., None]
    sizes = torch.cat([edges.diff(), (context_stop - context_start) / share], dim=1).clamp(min=1)
    positions = torch.arange(length)
    return ((starts <= positions) & (positions < stops)) / sizes[..., None], share[:, 0]


def _round_up(length: int) -> int:
    """Round to a multiple of 16, or of a sixteenth of a long length, at most."""
    step = max(16, 1 << max(0, length.bit_length() - 5))
    return math.ceil(length / step) * step


def _device(name: str | None) -> torch.device:
    if name is None:
        return default_device()
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"The device {name!r} cannot be used ({error}). Leave `device` unset, or use cpu."
        ) from error


def _pin(name: str, revision: str | None) -> tuple[str, str | None]:
    """Resolve a folder to its absolute path, and a Hub id to its commit."""
    if Path(name).is_dir():
        return str(Path(name).resolve()), None
    try:
        config_file = cached_file(name, "config.json", revision=revision)
    except OSError as error:
        raise OSError(
            f"The encoder {name} is neither a folder nor a model that the Hub serves here. "
            "Check the name and the connection, or set `encoder` to the folder that holds it."
        ) from error
    # The Hub's cache keeps each file in a folder named after its commit.
    return name, Path(str(config_file)).parent.name
