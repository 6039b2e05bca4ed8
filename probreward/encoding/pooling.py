"""Which tokens of which windows add up to each mean in `Encoded.pools`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from probreward.encoding.backbone import PoolFn
from probreward.encoding.batches import Batch, spans
from probreward.encoding.encoded import NUM_PARTS, TOO_LONG, part_edges
from probreward.encoding.windows import Window


class Pieces:
    """The m windows of n candidates.

    Attributes:
        windows: All of them, in order.
        rows: Whose each is, shape (m,).
        shares: Each one's share of its answer, shape (m,).
        final_shares: And of its answer's last turn, shape (m,).
        num_tokens: As in `Encoded`, shape (n,).
    """

    def __init__(self, splits: Sequence[list[Window] | None]) -> None:
        self.windows = [window for split in splits for window in split or ()]
        table, lengths = [], []
        for row, split in enumerate(splits):
            earlier = 0
            for window in split or ():
                table.append((row, earlier, window.start, window.stop, *window.context))
                earlier += window.stop - window.start
            lengths.append(TOO_LONG if split is None else earlier)
        self.num_tokens = torch.tensor(lengths, dtype=torch.long)
        columns = np.array(table, dtype=np.int64).reshape(-1, 6).T[..., None]
        rows, offset, start, stop, context_start, context_stop = columns
        self.rows = torch.from_numpy(rows[:, 0])

        edges = part_edges(self.num_tokens[self.rows]).numpy()
        share = (stop - start).clip(min=1) / edges[:, -1:].clip(min=1)
        self.shares = torch.from_numpy(share[:, 0]).float()
        final = self.shares * torch.tensor([window.is_final for window in self.windows])
        totals = torch.zeros(len(splits)).index_add_(0, self.rows, final)
        self.final_shares = final / totals[self.rows]
        inside = (edges - offset + start).clip(start, stop)
        self._starts = np.hstack([inside[:, :-1], context_start])
        self._sizes = np.hstack([np.diff(inside), context_stop - context_start])
        counts = np.hstack([np.diff(edges), (context_stop - context_start) / share])
        self._weights = 1 / counts.clip(min=1).astype(np.float32)

    def pool_fn(self, batch: Batch, device: torch.device) -> PoolFn:
        """From a batch's states to what its windows add, shape (members, NUM_PARTS + 1, width)."""
        starts = self._starts[batch.members] + batch.origins[:, [1] * NUM_PARTS + [0]]
        sizes = self._sizes[batch.members].ravel()
        tokens, offsets, weights = (
            torch.from_numpy(values).to(device, non_blocking=True)
            for values in (
                spans(starts.ravel(), sizes),
                sizes.cumsum() - sizes,
                self._weights[batch.members],
            )
        )

        def pool(states: Tensor) -> Tensor:
            sums = embedding_bag(tokens, states, offsets, mode="sum")
            return sums.view(*weights.shape, -1) * weights[..., None]

        return pool
