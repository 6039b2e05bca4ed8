"""Candidates to the mean hidden states of their answers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification

from probreward.data.records import Candidate
from probreward.encoding.adapter import Adapter, checksum, merge
from probreward.encoding.backbone import Backbone
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoded import NUM_PARTS, Encoded
from probreward.encoding.hardware import Precision, arrange_weights, fastest_precision, find_device
from probreward.encoding.kinship import Kinship
from probreward.encoding.loading import count_labels, load_model, load_tokenizer, pin
from probreward.encoding.pooling import Pieces
from probreward.encoding.templates import TemplateWindower
from probreward.encoding.windows import MAX_ANSWER_TURNS, Windower, window_size

# Candidates that callers hand over at a time: enough to fill batches, few enough to bound memory.
CHUNK_SIZE = 2048
WORD = re.compile(r"\w")


class Encoder:
    """Reads every token of an answer, with its prompt in context."""

    def __init__(
        self,
        config: EncoderConfig,
        top_layer: int | None = None,
        adapter: Adapter | None = None,
        max_labels: int = 1,
        trainable: bool = False,
    ) -> None:
        """Load the encoder.

        Args:
            config: Which, and how it runs.
            top_layer: Leave out the layers above this one.
            adapter: Changes to its weights.
            max_labels: A classifier with up to this many outputs counts as a reward model.
            trainable: Keep its weights in the layout that gradients need.
        """
        name, revision = pin(config.encoder, config.revision)
        self.config, self.adapter = replace(config, encoder=name, revision=revision), adapter or {}
        device = find_device(config.device)
        precision = fastest_precision(device) if config.precision == "auto" else config.precision
        self.batch_tokens = config.batch_tokens or (1024 if device.type == "cpu" else 32768)

        has_output = config.start_from_output and 0 < count_labels(name, revision) <= max_labels
        model = load_model(
            name, revision, AutoModelForSequenceClassification if has_output else AutoModel
        )
        merge(model, self.adapter)
        self.backbone = Backbone(model, device, precision, has_output, top_layer)
        if self.backbone.packs and not trainable:
            arrange_weights(self.backbone.blocks)

        tokenizer = load_tokenizer(name, revision)
        self.window_tokens = window_size(config, tokenizer, self.backbone.max_positions)
        kind = TemplateWindower if has_output else Windower
        self.windower = kind(tokenizer, self.window_tokens, config.max_answer_tokens)
        if isinstance(self.windower, TemplateWindower) and self.windower.is_pair:
            self.backbone.has_token_types = 1 in tokenizer("a", "a").get("token_type_ids", ())
        self.kinship = Kinship(self.backbone.model.get_input_embeddings().weight, tokenizer)

    @torch.no_grad()
    def encode(
        self, candidates: Sequence[Candidate], layers: Sequence[int], mix: Tensor | None = None
    ) -> Encoded:
        """Encode some candidates.

        Args:
            candidates: What to encode.
            layers: Ascending layer numbers, from 1.
            mix: Weights, shape (layers, width), with which to add the layers up as they come.
        """
        pieces, precision = Pieces(self.windower.split(candidates)), self.backbone.precision
        results = self.run(pieces, layers, mix, precision)
        likeness = self.kinship(pieces.windows, self.batch_tokens) * pieces.shares
        kinship = torch.zeros(len(candidates)).index_add_(0, pieces.rows, likeness)

        pools, output = (each.cpu() for each in results)
        failed = (~(pools.flatten(1).sum(dim=1) + output).isfinite()).nonzero()[:, 0].tolist()
        if failed and precision == "float16":  # it overflows at 65,504, and bfloat16 does not
            again = Pieces(self.windower.split([candidates[row] for row in failed]))
            pools[failed], output[failed] = (
                e.cpu() for e in self.run(again, layers, mix, "bfloat16")
            )
        if failed and not (pools.sum() + output.sum()).isfinite():
            raise ValueError(
                f"The encoder {self.config.encoder} returned NaN or infinity. "
                'Check its weights, or set precision="float32".'
            )
        return Encoded(pools, kinship, pieces.num_tokens, output)

    def run(
        self, pieces: Pieces, layers: Sequence[int], mix: Tensor | None, precision: Precision
    ) -> tuple[Tensor, Tensor]:
        """Run the model, and return `Encoded.pools` and `Encoded.output` on its device."""
        backbone, device, count = self.backbone, self.backbone.device, len(pieces.num_tokens)
        shape = (len(layers), backbone.width) if mix is None else (backbone.width,)
        pools = torch.zeros(count, NUM_PARTS + 1, *shape, device=device)
        outputs = torch.zeros(count, device=device)
        mix = mix if mix is None else mix.to(device, non_blocking=True)
        for batch in backbone.batches(pieces.windows, self.batch_tokens, self.window_tokens):
            by_layer, output = backbone(batch, layers, pieces.pool_fn(batch, device), precision)
            pooled = torch.stack(by_layer, dim=2)
            rows = pieces.rows[batch.members].to(device, non_blocking=True)
            pools.index_add_(0, rows, pooled if mix is None else (pooled * mix).sum(dim=2))
            if output is not None:
                outputs.index_add_(0, rows, output * pieces.final_shares[batch.members].to(device))
        return pools, outputs

    def rough_length(self, candidate: Candidate) -> int:
        """A number with the sign of `num_tokens`. Few answers need tokenizing for that."""
        text = candidate.answer_text
        # No character has more than four bytes, and no token fewer than one.
        may_be_long = 4 * len(text) >= self.config.max_answer_tokens
        if may_be_long or len(candidate.completion) > MAX_ANSWER_TURNS or not WORD.search(text):
            return int(Pieces(self.windower.split([candidate])).num_tokens)
        return len(text)

    @property
    def identity(self) -> list[object]:
        """All that the result of `encode` depends on, beyond rounding."""
        config, folder = self.config, Path(self.config.encoder)
        files = [each for each in sorted(folder.glob("*")) if each.is_file()]
        stamps = [(each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in files]
        weights = config.encoder, config.revision or stamps, checksum(self.adapter)
        limits = self.window_tokens, config.max_answer_tokens
        return [weights, limits, self.backbone.precision, self.backbone.has_output]

    def describe_limit(self) -> str:
        """The cause and the remedy, for an answer that is `TOO_LONG`."""
        return (
            f"the answer is past the limit of {self.config.max_answer_tokens:,} tokens "
            f"or {MAX_ANSWER_TURNS} messages. Shorten it, or raise `max_answer_tokens`."
        )
