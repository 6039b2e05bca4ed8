"""The processes of an `accelerate launch`, and the few ways in which they share work."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

PATIENCE = timedelta(days=1)  # of a process that waits for the others' share


@dataclass(frozen=True)
class Team:
    """Every member must make the same calls. By default, one process alone."""

    rank: int = 0
    size: int = 1
    group: Any = None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def each(self, work_fn: Callable[[], Result]) -> list[Result]:
        """Return every member's result. One member's error is raised in all, so none hangs."""
        if self.size == 1:
            return [work_fn()]
        outcomes: list[Any] = [None] * self.size
        try:
            outcome: Any = work_fn()
        except Exception as error:
            outcome = error
        torch.distributed.all_gather_object(outcomes, outcome, self.group)
        outcomes[self.rank] = outcome  # with its traceback
        for other in outcomes:
            if isinstance(other, Exception):
                raise other
        return outcomes

    def once(self, work_fn: Callable[[], Result]) -> Result:
        """Return the main member's result to all."""
        results: list[Any] = self.each(work_fn if self.is_main else lambda: None)
        return results[0]

    def rows(self, compute_fn: Callable[[list[int]], Tensor], owners: Sequence[int]) -> Tensor:
        """Compute each row once, in member `owner % size`, and return them all in order."""
        shares = [[i for i, o in enumerate(owners) if o % self.size == r] for r in range(self.size)]
        parts = self.each(lambda: compute_fn(shares[self.rank]))
        if self.size == 1:
            return parts[0]
        return torch.cat(parts)[torch.tensor([i for share in shares for i in share]).argsort()]


ALONE = Team()


def runs_on_cpu() -> bool:
    """Whether there is no accelerator, or the launch asked for none."""
    is_asked = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    return is_asked or not torch.accelerator.is_available()


@cache
def launched_team() -> Team:
    """All the processes that were launched together with this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 and not torch.distributed.is_initialized():
        return ALONE
    if not torch.distributed.is_initialized():
        from accelerate import PartialState

        PartialState(cpu=runs_on_cpu())
    # What is shared lives on the CPU, and NCCL would give up waiting after ten minutes.
    group = torch.distributed.new_group(backend="gloo", timeout=PATIENCE)
    return Team(torch.distributed.get_rank(), torch.distributed.get_world_size(), group)
