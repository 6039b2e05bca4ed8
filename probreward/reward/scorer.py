"""The path from users' texts to the head, shared by every way of scoring."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.data.layouts import located
from probreward.data.messages import Renderer, Text
from probreward.data.records import Candidate
from probreward.encoding.encoded import TOO_LONG
from probreward.encoding.encoder import CHUNK_SIZE, Encoder
from probreward.reward.head import RewardHead
from probreward.reward.reader import Reading

Texts = str | Iterable[Text]


@dataclass(frozen=True)
class Scorer:
    renderer: Renderer
    encoder: Encoder
    head: RewardHead

    def candidates(self, prompts: Texts, completions: Texts) -> list[Candidate]:
        """Pair up two lists. A lone string for a prompt serves every completion."""
        answers = _as_list(completions, "completions")
        questions = (
            [prompts] * len(answers) if isinstance(prompts, str) else _as_list(prompts, "prompts")
        )
        if len(questions) != len(answers):
            raise ValueError(
                f"There are {len(questions)} prompts and {len(answers)} completions. "
                "Give one prompt for each completion."
            )
        candidates = []
        for index, (prompt, completion) in enumerate(zip(questions, answers, strict=True)):
            with located(f"Index {index}"):
                candidates.append(self.renderer.candidate(prompt, completion))
        return candidates

    def read(self, candidates: Sequence[Candidate]) -> Reading:
        return self.head.reader.read(self.encoder, candidates)

    def apply(
        self,
        compute_fn: Callable[[Reading], Tensor],
        candidates: Sequence[Candidate],
        places: Sequence[str] | None = None,
    ) -> Tensor:
        """Compute something of each distinct candidate, refusing any that is past the limit."""
        row_of = {candidate: row for row, candidate in enumerate(dict.fromkeys(candidates))}
        distinct, results = list(row_of), []
        for first in range(0, max(len(distinct), 1), CHUNK_SIZE):
            reading = self.read(distinct[first : first + CHUNK_SIZE])
            if too_long := (reading.num_tokens == TOO_LONG).nonzero()[:, 0].tolist():
                index = candidates.index(distinct[first + too_long[0]])
                place = places[index] if places else f"Index {index}"
                raise ValueError(f"{place}: {self.encoder.describe_limit()}")
            results.append(compute_fn(reading))
        return torch.cat(results)[[row_of[candidate] for candidate in candidates]]


def _as_list(texts: Texts, name: str) -> list[Text]:
    items: list[Text] = [texts] if isinstance(texts, str) else list(texts)
    if any(isinstance(item, Mapping) for item in items):
        # Otherwise each message of one conversation would be scored as a text of its own.
        raise ValueError(
            f"`{name}` is a list of messages, but should be a list of conversations. "
            "Wrap a single conversation in another list."
        )
    return items
