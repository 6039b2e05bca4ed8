"""Attention within the segments of a packed row, which `transformers` calls in place of its own."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from probreward.encoding.batches import Segment, spans

PACKED = "probreward_packed"

# Architectures whose tokens meet in plain attention and nowhere else. Each has a test.
PACKABLE = {
    *("bert", "modernbert", "roberta", "xlm-roberta"),
    *("gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral"),
    *("olmo2", "qwen2", "qwen3", "smollm3"),
}
COUNTING_FROM_PADDING = {"roberta", "xlm-roberta"}


class Packing:
    """A packed row's positions and masks, made once for all layers."""

    def __init__(self, segments: Sequence[Segment], device: torch.device) -> None:
        self.segments, self.device = segments, device
        starts, stops, self.lead_starts, self.leads = np.array(segments).T
        self.starts, self.sizes = starts, stops - starts
        self.masks: dict[tuple[int, int, bool, int | None], Tensor | None] = {}

    @property
    def positions(self) -> Tensor:
        return self._sent(spans(self.leads, self.sizes))[None]

    def one_by_one(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        causal: bool,
        reach: int | None,
    ) -> Tensor:
        """Call the fused kernel on each segment. Its result owes nothing to its neighbours."""
        outputs = []
        for start, stop, lead_start, lead in self.segments:
            keys, values = key[:, :, start:stop], value[:, :, start:stop]
            if lead:
                keys = torch.cat([key[:, :, lead_start : lead_start + lead], keys], dim=2)
                values = torch.cat([value[:, :, lead_start : lead_start + lead], values], dim=2)
            mask = self._mask(stop - start, lead, causal, reach)
            output = scaled_dot_product_attention(
                *(query[:, :, start:stop], keys, values, mask),
                is_causal=causal and mask is None,
                scale=scale,
                enable_gqa=True,
            )
            outputs.append(output.transpose(1, 2))
        return torch.cat(outputs, dim=1)

    def all_at_once(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        causal: bool,
        reach: int | None,
    ) -> Tensor:
        """One call of FlashAttention, which needs a GPU and half precision."""
        dtype = torch.get_autocast_dtype("cuda")
        query, key, value = (each[0].transpose(0, 1).to(dtype) for each in (query, key, value))
        query_edges, key_edges, key_rows = self._edges
        if key_rows is not None:
            key, value = key[key_rows], value[key_rows]
        if (group := query.shape[1] // key.shape[1]) > 1:
            key, value = (each.repeat_interleave(group, dim=1) for each in (key, value))
        side = -1 if reach is None else reach - 1
        output = varlen_attn(
            *(query, key, value, query_edges, key_edges),
            *(int(self.sizes.max()), int((self.leads + self.sizes).max())),
            scale=scale,
            window_size=(side, 0 if causal else side),
        )
        assert isinstance(output, Tensor)
        return output[None]

    @cached_property
    def _edges(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """Where each segment's queries and keys begin, and the keys' rows if leads repeat."""
        edges = np.pad(np.cumsum([self.sizes, self.leads + self.sizes], axis=1), ((0, 0), (1, 0)))
        query_edges, key_edges = self._sent(edges.astype(np.int32))
        if not self.leads.any():
            return query_edges, key_edges, None
        starts, sizes = np.stack([[self.lead_starts, self.leads], [self.starts, self.sizes]], 2)
        return query_edges, key_edges, self._sent(spans(starts.ravel(), sizes.ravel()))

    def _mask(self, size: int, lead: int, causal: bool, reach: int | None) -> Tensor | None:
        if not lead and (reach is None or size <= reach):
            return None
        if (name := (size, lead, causal, reach)) not in self.masks:
            reach = reach or size + lead
            seen = torch.ones(size, lead + size, dtype=torch.bool, device=self.device)
            self.masks[name] = seen.tril_(lead + (0 if causal else reach - 1)).triu_(
                lead - reach + 1
            )
        return self.masks[name]

    def _sent(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    scaling: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    causal = bool(module.is_causal if is_causal is None else is_causal)
    attend_fn = packing.all_at_once if query.is_cuda else packing.one_by_one
    return attend_fn(query, key, value, scaling, causal, sliding_window), None


AttentionInterface.register(PACKED, _attend)
