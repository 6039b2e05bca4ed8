"""Encoding for a fit: each text once, however many processes and runs there are."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm.auto import tqdm

from probreward.data.records import Candidate
from probreward.data.splits import digest
from probreward.encoding.cache import FeatureCache, trim
from probreward.encoding.encoded import NUM_POOLS, NUM_SCALARS, Encoded
from probreward.encoding.encoder import Encoder
from probreward.team import ALONE, Team

ComputeFn = Callable[[Sequence[Candidate]], Tensor]


class SharedEncoder:
    """An encoder behind a cache, whose work a team divides.

    Args:
        encoder: This member's.
        root: Of the cache. `None` keeps it in memory.
        team: Who shares the work.
        by_prompt: Give all of a prompt's answers to one member, who may then run it once.
        progress: Whether to show progress bars.
    """

    def __init__(
        self,
        encoder: Encoder,
        root: Path | None,
        team: Team = ALONE,
        by_prompt: bool = True,
        progress: bool = False,
    ) -> None:
        self.encoder, self.root, self.team, self.by_prompt = encoder, root, team, by_prompt
        self.progress = progress and team.is_main
        self.caches: dict[str, FeatureCache] = {}

    def cache(self, purpose: str, width: int) -> FeatureCache:
        if purpose not in self.caches:
            self.caches[purpose] = FeatureCache(self.root, [self.encoder.identity, purpose], width)
        return self.caches[purpose]

    def cache_of_layers(self, layers: Sequence[int]) -> FeatureCache:
        width = NUM_POOLS * len(layers) * self.encoder.backbone.width + NUM_SCALARS
        return self.cache(f"layers {list(layers)}", width)

    def encode(
        self,
        candidates: Sequence[Candidate],
        layers: Sequence[int],
        reduce_fn: Callable[[Encoded], Encoded],
        team: Team | None = None,
    ) -> Encoded:
        """Encode distinct candidates. Only what `reduce_fn` leaves of them is kept in memory."""
        shape = (NUM_POOLS, len(layers), self.encoder.backbone.width)
        cache = self.cache_of_layers(layers)
        nothing = reduce_fn(Encoded.from_rows(torch.empty(0, cache.width), shape))
        rows = self.rows(
            cache,
            candidates,
            lambda some: self.encoder.encode(some, layers).rows(),
            lambda rows: reduce_fn(Encoded.from_rows(rows, shape)).rows(),
            team,
            self.progress,
        )
        return Encoded.from_rows(rows, nothing.pools.shape[1:])

    def rows(
        self,
        cache: FeatureCache,
        candidates: Sequence[Candidate],
        compute_fn: ComputeFn,
        reduce_fn: Callable[[Tensor], Tensor] = lambda rows: rows,
        team: Team | None = None,
        progress: bool = False,
    ) -> Tensor:
        """Return a row for each distinct candidate, from the cache or else from `compute_fn`."""
        prompts = [digest(each.prompt) for each in candidates]
        keys = [
            digest(each.completion, prompt)
            for each, prompt in zip(candidates, prompts, strict=True)
        ]
        step = max(256, self.encoder.batch_tokens // 16)  # some seconds' work: what a kill loses

        def get(part: list[int]) -> Tensor:
            found = cache.get(
                [keys[index] for index in part],
                lambda missing: compute_fn([candidates[part[index]] for index in missing]),
            )
            return reduce_fn(found)

        def get_all(share: list[int]) -> Tensor:
            parts = [get([])]
            with tqdm(
                total=len(share), desc="Encoding", unit="text", disable=not progress, delay=2
            ) as bar:
                for start in range(0, len(share), step):
                    parts.append(get(share[start : start + step]))
                    bar.update(len(parts[-1]))
            return torch.cat(parts)

        owners = [int.from_bytes(each[8:12]) for each in (prompts if self.by_prompt else keys)]
        return (team or self.team).rows(get_all, owners)

    def trim_cache(self) -> None:
        if self.root is not None:
            trim(self.root, [cache.folder for cache in self.caches.values()])
