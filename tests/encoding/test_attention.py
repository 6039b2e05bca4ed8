from itertools import pairwise

import pytest
import torch

from probreward.encoding import attention
from probreward.encoding.batches import Segment

SEGMENTS = [Segment(0, 9), Segment(9, 12, 0, 9), Segment(12, 19, 0, 9), Segment(19, 30)]


def flash_attention(query, key, value, query_edges, key_edges, max_q, max_k, *, scale, window_size):
    """The GPU kernel's contract: each segment's window is aligned with its last key."""
    assert (max_q, max_k) == (query_edges.diff().max(), key_edges.diff().max())
    assert query_edges.dtype == key_edges.dtype == torch.int32
    left, right = (torch.inf if side < 0 else side for side in window_size)
    outputs = []
    for rows, columns in zip(pairwise(query_edges), pairwise(key_edges), strict=True):
        q, k, v = query[slice(*rows)].float(), *(x[slice(*columns)].float() for x in (key, value))
        ahead = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]
        logits = scale * torch.einsum("qhd,khd->hqk", q, k)
        shares = logits.masked_fill((ahead > right) | (ahead < -left), -torch.inf).softmax(dim=-1)
        outputs.append(torch.einsum("hqk,khd->qhd", shares, v))
    return torch.cat(outputs)


@pytest.mark.parametrize("reach", [None, 4])
@pytest.mark.parametrize("causal", [True, False])
def test_one_call_for_all_segments_asks_for_what_one_call_each_does(monkeypatch, causal, reach):
    monkeypatch.setattr(attention, "varlen_attn", flash_attention)
    generator = torch.manual_seed(0)
    inputs = [torch.randn(1, heads, 30, 8, generator=generator) for heads in (4, 2, 2)]
    segments = SEGMENTS if causal else [Segment(*each[:2]) for each in SEGMENTS]
    packing = attention.Packing(segments, torch.device("cpu"))
    found, expected = (
        f(*inputs, 0.3, causal, reach) for f in (packing.all_at_once, packing.one_by_one)
    )
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)
