"""Cutting a candidate into inputs that fit the encoder, without losing any of its answer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from probreward.data.records import Candidate, Turn, Turns
from probreward.encoding.config import EncoderConfig

Tokens = NDArray[np.int32]

MAX_ANSWER_TURNS = 256
# No token of real text is longer on average, so this bounds the work before tokenizing.
MAX_CHARACTERS_PER_TOKEN = 32
ANSWER_CUE = "Assistant:"


class Window(NamedTuple):
    """One input to the encoder. `tokens[start:stop]` belong to the answer.

    `context` is the same range for the prompt, without the very first token, on which a
    decoder parks its attention. `is_final` is false in all but the answer's last turn.
    """

    tokens: Tokens
    start: int
    stop: int
    context: tuple[int, int]
    is_final: bool = True


class Windower:
    """Lays out `context, answer` as the tokenizer lays out a pair of texts.

    The context takes at most half of a window, whatever the answer's length, so that rivals
    are read against the same prompt.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, window_tokens: int, max_answer_tokens: int
    ) -> None:
        self.tokenizer = tokenizer
        self.max_answer_tokens = max_answer_tokens
        # An answer is tokenized behind this text, and so many of the tokens are then dropped.
        self.answer_prefix, self.prefix_tokens = " ", 0
        self.opening, self.separator, self.closing = _special_tokens(tokenizer)
        if not len(self.closing) and tokenizer.eos_token_id is not None:
            self.closing = np.array([tokenizer.eos_token_id], dtype=np.int32)  # to sum a text up
        self.cue = np.concatenate([self._tokenize([ANSWER_CUE])[0], self.separator])
        self.room = window_tokens - len(self.opening) - len(self.cue) - len(self.closing)
        if self.room < 8:
            raise ValueError(
                f"A window of {window_tokens} tokens leaves no room for text. "
                "Raise `window_tokens`, or use an encoder that reads more."
            )

    def split(self, candidates: Sequence[Candidate]) -> list[list[Window] | None]:
        """Return each candidate's windows: none for an empty answer, `None` past the limit."""
        readable = [candidate for candidate in candidates if self._may_fit(candidate)]
        context = {turn for each in readable for turn in each.prompt + each.completion[:-1]}
        answers = {turn for each in readable for turn in answer_turns(each)}
        texts = [*map(self._quote, context), *(self.answer_prefix + turn.text for turn in answers)]
        tokens = self._tokenize(texts)
        as_context = dict(zip(context, tokens[: len(context)], strict=True))
        as_answer = {
            turn: ids[self.prefix_tokens :]
            for turn, ids in zip(answers, tokens[len(context) :], strict=True)
        }
        windows = {
            each: self._windows(each, as_context, as_answer)
            for each in readable
            if sum(len(as_answer[turn]) for turn in answer_turns(each)) <= self.max_answer_tokens
        }
        return [windows.get(candidate) for candidate in candidates]

    def shortens(self, prompt: Turns) -> bool:
        return sum(map(len, self._tokenize([*map(self._quote, prompt)]))) > self.room // 2

    def _windows(
        self,
        candidate: Candidate,
        as_context: Mapping[Turn, Tokens],
        as_answer: Mapping[Turn, Tokens],
    ) -> list[Window]:
        windows: list[Window] = []
        for earlier, answer in self._answers(candidate, as_answer):
            shares = zip(earlier, fit_context(earlier, as_context, self.room // 2), strict=True)
            context = [_keep_ends(as_context[turn], share) for turn, share in shares if share]
            lead = np.concatenate([self.opening, *context, self.cue])
            span = max(1, len(self.opening)), max(1, len(lead) - len(self.cue))
            num_windows = math.ceil(len(answer) / (self.room - sum(map(len, context))))
            windows += cut(lead, answer, self.closing, num_windows, span)
        return windows

    def _answers(
        self, candidate: Candidate, as_answer: Mapping[Turn, Tokens]
    ) -> Iterator[tuple[Turns, Tokens]]:
        """Each of the assistant's turns, after all that came before it."""
        for index, turn in enumerate(candidate.completion):
            if turn.role == "assistant" and len(as_answer.get(turn, ())):
                yield candidate.prompt + candidate.completion[:index], as_answer[turn]

    def _may_fit(self, candidate: Candidate) -> bool:
        lengths = [len(turn.text) for turn in answer_turns(candidate)]
        return (
            len(lengths) <= MAX_ANSWER_TURNS
            and sum(lengths) <= MAX_CHARACTERS_PER_TOKEN * self.max_answer_tokens
        )

    def _quote(self, turn: Turn) -> str:
        text, end = turn.text, MAX_CHARACTERS_PER_TOKEN * self.room // 4
        if len(text) > 2 * end:
            text = text[:end] + text[-end:]
        return f"{turn.role.capitalize()}: {text}\n\n"

    def _tokenize(self, texts: list[str]) -> list[Tokens]:
        if not texts:
            return []
        encoded = self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,  # "[SEP]" in an answer is text, not a control token
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return [np.array(ids, dtype=np.int32) for ids in encoded["input_ids"]]


def window_size(
    config: EncoderConfig, tokenizer: PreTrainedTokenizerBase, max_positions: int | None
) -> int:
    size: int = min(config.window_tokens, tokenizer.model_max_length)
    # RoBERTa and its kin spend two positions on padding.
    return min(size, max_positions - 2) if max_positions and max_positions > 0 else size


def cut(
    lead: Tokens, answer: Tokens, closing: Tokens, count: int, context: tuple[int, int]
) -> Iterator[Window]:
    for start, stop in pairwise(len(answer) * index // count for index in range(count + 1)):
        tokens = np.concatenate([lead, answer[start:stop], closing])
        yield Window(tokens, len(lead), len(lead) + stop - start, context)


def fit_context(turns: Turns, tokens: Mapping[Turn, Tokens], budget: int) -> list[int]:
    """Share `budget` tokens out among the turns of a conversation.

    System messages and the last user turn share the budget first. What is left goes to the
    other turns, newest first. A turn that gets less than it needs loses its middle.
    """
    lengths = [len(tokens[turn]) for turn in turns]
    last_user = [i for i, turn in enumerate(turns) if turn.role == "user"][-1:]
    protected = [i for i, turn in enumerate(turns) if turn.role == "system"] + last_user
    shares = {}
    for served, index in enumerate(sorted(protected, key=lengths.__getitem__)):
        shares[index] = min(lengths[index], budget // (len(protected) - served))
        budget -= shares[index]
    for index in reversed(range(len(turns))):
        if index not in shares:
            shares[index] = min(lengths[index], budget)
            budget -= shares[index]
    return [shares[index] for index in range(len(turns))]


def _keep_ends(tokens: Tokens, count: int) -> Tokens:
    if count == len(tokens):
        return tokens
    return np.concatenate([tokens[: count // 2], tokens[count // 2 - count :]])


def answer_turns(candidate: Candidate) -> list[Turn]:
    return [turn for turn in candidate.completion if turn.role == "assistant" and turn.text]


def _special_tokens(tokenizer: PreTrainedTokenizerBase) -> tuple[Tokens, Tokens, Tokens]:
    """Find what the tokenizer puts before, between and after a pair of texts."""
    first_length = len(tokenizer("a", add_special_tokens=False)["input_ids"])
    pair = tokenizer("a", "a", return_special_tokens_mask=True)
    ids = np.array(pair["input_ids"], dtype=np.int32)
    text = np.flatnonzero(np.array(pair["special_tokens_mask"]) == 0)
    return ids[: text[0]], ids[text[first_length - 1] + 1 : text[first_length]], ids[text[-1] + 1 :]
