"""A Hugging Face model, run as far as the highest layer wanted and no further."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from probreward.encoding.attention import COUNTING_FROM_PADDING, PACKABLE, PACKED, Packing
from probreward.encoding.batches import Batch, packed_batches, padded_batches
from probreward.encoding.hardware import Precision, has_flash_attention, place
from probreward.encoding.windows import Window

PoolFn = Callable[[Tensor], Tensor]  # of a batch's flattened states, shape (tokens, width)


class Backbone:
    """Pools the hidden states of chosen layers. Layer k is the output of the k-th block.

    Args:
        model: As loaded, with any adapter in place.
        device: Where it is to run.
        precision: Of its matrix products.
        has_output: Whether it is a sequence classifier whose output is wanted. It then runs whole.
        top_layer: The highest that will be asked for, if that is known.
    """

    def __init__(
        self,
        model: Any,
        device: torch.device,
        precision: Precision,
        has_output: bool = False,
        top_layer: int | None = None,
    ) -> None:
        self.device, self.precision, self.has_output = device, precision, has_output
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model = model if has_output else encoder
        self.config = config = self.model.config.get_text_config()
        self.num_layers: int = config.num_hidden_layers
        self.width: int = config.hidden_size
        self.max_positions: int | None = getattr(config, "max_position_embeddings", None)
        self.pad_token: int = getattr(config, "pad_token_id", None) or 0  # masked, so any will do
        self.has_token_types = False
        config.use_cache = False

        stacks = [module for module in encoder.modules() if isinstance(module, nn.ModuleList)]
        self.blocks = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))
        self.drop_layers_above(top_layer or self.num_layers)
        for block in self.blocks:
            block.register_forward_hook(_pool_block_output)
        place(self.model, self.blocks, device, precision)

        self.is_causal = getattr(config, "is_causal", True) and all(
            getattr(module, "is_causal", True) for module in self.blocks.modules()
        )
        # A decoder's classifier is one matrix on its last token. Others pool in their own ways.
        self.reads_last_token = has_output and isinstance(getattr(model, "score", None), nn.Linear)
        num_heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or self.width // num_heads
        has_kernel = device.type == "cpu" or has_flash_attention(device, precision, head_size)
        is_packable = self.model.config.model_type in PACKABLE
        self.packs = has_kernel and is_packable and (self.reads_last_token or not has_output)
        if self.packs:
            self.model.set_attn_implementation(PACKED)

    def drop_layers_above(self, layer: int) -> None:
        """Free the weights of blocks that will never run."""
        if not self.has_output:
            del self.blocks[layer:]

    def batches(self, windows: Sequence[Window], budget: int, max_length: int) -> Iterator[Batch]:
        alone = self.precision != "float32"
        if self.packs:
            return packed_batches(windows, budget, self.is_causal, alone)
        return padded_batches(windows, budget, self.pad_token, max_length, alone)

    def __call__(
        self, batch: Batch, layers: Sequence[int], pool_fn: PoolFn, precision: Precision
    ) -> tuple[list[Tensor], Tensor | None]:
        """Return what `pool_fn` makes of each of the ascending `layers`, and any output."""
        run = _Run(layers, batch.tokens.shape[1], pool_fn, stops=not self.has_output)
        reset, result = _current_run.set(run), None
        half = torch.float16 if precision == "float16" else torch.bfloat16
        try:
            # Stated either way, since a trainer may call us inside its own autocast.
            with (
                torch.autocast(self.device.type, half, enabled=precision != "float32"),
                contextlib.suppress(_TopLayerReached),
            ):
                model = self.model.base_model if self.reads_last_token else self.model
                result = model(**self._inputs(batch))
        finally:
            _current_run.reset(reset)
        if len(run.pooled) < len(layers):
            raise ValueError(
                f"Layer {layers[-1]} of {type(self.model).__name__} never ran. "
                "Choose lower `layers`, or another encoder."
            )
        return run.pooled, None if result is None else self._output(batch, result[0].float())

    def _output(self, batch: Batch, result: Tensor) -> Tensor:
        if self.reads_last_token:
            # As in `transformers`: the last token that is not padding, even if that is also EOS.
            tokens, last = batch.tokens.flatten(), batch.origins[:, 1] + batch.answers[:, 1] - 1
            for row, (lead_origin, origin) in enumerate(batch.origins):
                while last[row] > lead_origin and tokens[last[row]] == self.config.pad_token_id:
                    leaves_answer = last[row] == origin + batch.answers[row, 0]
                    last[row] += (lead_origin - origin if leaves_answer else 0) - 1
            with torch.autocast(self.device.type, enabled=False):
                result = self.model.score(result.flatten(0, 1)[last])
        return result[:, 0] if result.shape[1] == 1 else result[:, 1] - result[:, 0]

    def _inputs(self, batch: Batch) -> dict[str, Any]:
        inputs: dict[str, Any] = {"input_ids": batch.tokens.to(self.device, non_blocking=True)}
        if batch.attended is not None:
            inputs["attention_mask"] = batch.attended.to(self.device).long()
            if self.has_token_types:
                is_answer = np.arange(batch.tokens.shape[1]) >= batch.answers[:, :1]
                inputs["token_type_ids"] = torch.from_numpy(is_answer).to(self.device).long()
            return inputs
        packing = Packing(batch.segments, self.device)
        positions = packing.positions
        if self.config.model_type in COUNTING_FROM_PADDING:
            positions = positions + self.pad_token + 1
        return inputs | {"position_ids": positions, "packing": packing}


class _TopLayerReached(Exception):
    """Ends the forward pass. `transformers` has no general way to stop at a layer."""


@dataclass
class _Run:
    layers: Sequence[int]
    length: int
    pool_fn: PoolFn
    stops: bool
    depth: int = 0
    pooled: list[Tensor] = field(default_factory=list)


# Not an attribute, so that threads can share one backbone.
_current_run: ContextVar[_Run] = ContextVar("current_run")


def _pool_block_output(block: nn.Module, inputs: Any, output: Any) -> None:
    run = _current_run.get()
    run.depth += 1
    if run.depth in run.layers:
        states = output if isinstance(output, Tensor) else output[0]
        # Some models add padding of their own.
        run.pooled.append(run.pool_fn(states[:, : run.length].flatten(0, 1).float()))
    if run.stops and run.depth == run.layers[-1]:
        raise _TopLayerReached
