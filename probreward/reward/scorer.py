"""The path from users' texts to the head, shared by every way of scoring."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from probreward.data.messages import Renderer, Text
from probreward.data.records import Candidate
from probreward.encoding.adapter import Adapter
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoded import TOO_LONG
from probreward.encoding.encoder import CHUNK_SIZE, Encoder
from probreward.encoding.hardware import find_device, float32_by_default
from probreward.reward.fingerprint import check_fingerprint
from probreward.reward.head import RewardHead
from probreward.reward.reader import Reading
from probreward.team import ALONE, Team

Texts = str | Iterable[Text]


@dataclass(frozen=True)
class Scorer:
    """It pickles without its encoder, and loads that again on whatever device it arrives at."""

    renderer: Renderer
    encoder: Encoder
    head: RewardHead
    fingerprint: list[float]

    @classmethod
    @float32_by_default()
    def load(
        cls,
        renderer: Renderer,
        config: EncoderConfig,
        head: RewardHead,
        fingerprint: list[float],
        adapter: Adapter,
    ) -> "Scorer":
        encoder = check_fingerprint(head, Encoder(config, head.layers[-1], adapter), fingerprint)
        return cls(renderer, encoder, head, fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = self.head, self.fingerprint, self.encoder.adapter
        return _unpickle, (self.renderer, self.encoder.config, *fitted)

    def candidates(
        self,
        prompts: Texts,
        completions: Texts,
        render_fn: Callable[[Text, Text], Candidate] | None = None,
    ) -> list[Candidate]:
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
        candidates: list[Candidate] = []
        try:
            candidates.extend(map(render_fn or self.renderer.candidate, questions, answers))
        except ValueError as error:
            raise ValueError(f"Index {len(candidates)}: {error}") from error
        return candidates

    @torch.inference_mode()
    def read(self, candidates: Sequence[Candidate]) -> Reading:
        return self.head.reader.read(self.encoder, candidates)

    def apply(
        self,
        compute_fn: Callable[[Reading], Tensor],
        candidates: Sequence[Candidate],
        places: Sequence[str] | None = None,
        team: Team = ALONE,
        refuse_long: bool = True,
    ) -> Tensor:
        """Compute something of each distinct candidate, once in the whole team."""

        def of_chunk(chunk: list[Candidate]) -> Tensor:
            reading = self.read(chunk)
            if refuse_long and TOO_LONG in (lengths := reading.num_tokens.tolist()):
                index = candidates.index(chunk[lengths.index(TOO_LONG)])
                place = places[index] if places else f"Index {index}"
                raise ValueError(f"{place}: {self.encoder.describe_limit()}")
            return compute_fn(reading)

        return in_chunks(of_chunk, candidates, team)


@float32_by_default()
def in_chunks(
    compute_fn: Callable[[list[Candidate]], Tensor], candidates: Sequence[Candidate], team: Team
) -> Tensor:
    """Return a row for each candidate. Equal ones are computed once, and a prompt's together."""
    by_prompt: dict[object, list[Candidate]] = {}
    for candidate in dict.fromkeys(candidates):
        by_prompt.setdefault(candidate.prompt, []).append(candidate)
    distinct = [candidate for group in by_prompt.values() for candidate in group]

    def of_share(rows: list[int]) -> Tensor:
        share, starts = [distinct[row] for row in rows], range(0, len(rows) or 1, CHUNK_SIZE)
        return torch.cat([compute_fn(share[start : start + CHUNK_SIZE]) for start in starts])

    results = team.rows(
        of_share, [row * team.size // len(distinct) for row in range(len(distinct))]
    )
    row_of = {candidate: row for row, candidate in enumerate(distinct)}
    return results[[row_of[candidate] for candidate in candidates]]


def _unpickle(renderer: Renderer, config: EncoderConfig, *fitted: Any) -> Scorer:
    try:
        find_device(config.device)
    except ValueError:  # as in a child process that is shown no GPU
        config = replace(config, device=None, precision="auto")
    return Scorer.load(renderer, config, *fitted)


def _as_list(texts: Texts, name: str) -> list[Text]:
    items: list[Text] = [texts] if isinstance(texts, str) else list(texts)
    if any(isinstance(item, Mapping) for item in items):
        # Otherwise each message of one conversation would be scored as a text of its own.
        raise ValueError(
            f"`{name}` is a list of messages, but should be a list of conversations. "
            "Wrap a single conversation in another list."
        )
    return items
