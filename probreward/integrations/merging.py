"""Turning many concurrent calls of one sample into a few batches."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from typing import Any

from probreward.data.records import Candidate
from probreward.reward.model import RewardModel
from probreward.reward.reward_func import RewardFunc, Score

MODEL_VARIABLE = "PROBREWARD_MODEL"
LOADING_OPTIONS = ("encoder", "device", "precision", "batch_tokens", "max_answer_tokens")
MAX_MERGED = 1024  # texts
Call = tuple[Sequence[Candidate], "Future[list[Score]]"]


class Merger:
    """Calls that arrive while one batch runs make up the next, so none waits for a timer."""

    def __init__(self, reward_func: RewardFunc) -> None:
        self.reward_func = reward_func
        self._calls: SimpleQueue[Call | None] = SimpleQueue()
        self._worker = threading.Thread(target=self._work, name="probreward", daemon=True)
        self._worker.start()

    def submit(self, candidates: Sequence[Candidate]) -> "Future[list[Score]]":
        future: Future[list[Score]] = Future()
        self._calls.put((candidates, future))
        return future

    def close(self) -> None:
        """Answer the calls that are waiting, and stop."""
        self._calls.put(None)
        self._worker.join()

    def _work(self) -> None:
        calls: list[Call] = []
        size = 0
        while (call := self._calls.get()) is not None:
            if call[1].set_running_or_notify_cancel():
                calls.append(call)
                size += len(call[0])
            if self._calls.empty() or size >= MAX_MERGED:
                self._answer(calls)
                calls, size = [], 0
        self._answer(calls)

    def _answer(self, calls: list[Call]) -> None:
        try:
            scores = iter(self.reward_func.scores([each for call in calls for each in call[0]]))
        except Exception as error:
            for call in calls:  # one call's fault must not fail its neighbours
                if len(calls) > 1:
                    self._answer([call])
                else:
                    call[1].set_exception(error)
            return
        for candidates, future in calls:
            future.set_result([next(scores) for _ in candidates])


def load_merger(model: str, **options: Any) -> Merger:
    """`options` are those of `from_pretrained` and of `as_reward_func`."""
    loading = {name: options.pop(name, None) for name in LOADING_OPTIONS}
    return Merger(RewardModel.from_pretrained(model, **loading).as_reward_func(**options))


def shared_merger(model: str | os.PathLike[str] | None, **options: Any) -> Merger:
    """This process's merger for a model, which is loaded by the first call."""
    if not (folder := model or os.environ.get(MODEL_VARIABLE)):
        raise ValueError(f"No reward model is named. Pass `model`, or set {MODEL_VARIABLE}.")
    with _LOADING:
        return _cached(os.getpid(), os.fspath(folder), **options)


_LOADING = threading.Lock()


@cache
def _cached(process: int, model: str, **options: Any) -> Merger:  # a fork inherits no thread
    return load_merger(model, **options)
