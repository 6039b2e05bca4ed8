"""Laying a candidate out as an existing reward model expects it."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache

import numpy as np
from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from probreward.data.records import Candidate, Turn, Turns
from probreward.encoding.windows import Tokens, Window, Windower, answer_turns, cut, fit_context

PLACEHOLDER = "\ue000"  # of private use, so no template has it
# Some templates print today's date, and rewards must not change overnight.
TODAY = date(2025, 1, 1)
DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
MARKER_TOKENS = 8  # what a template adds to a turn, about


class TemplateWindower(Windower):
    """Uses the model's chat template. Without one: a pair of texts, or else one text and EOS.

    A conversation that fits is one window, as the model's own users would give it.
    """

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, window_tokens: int, max_answer_tokens: int
    ) -> None:
        super().__init__(tokenizer, window_tokens, max_answer_tokens)
        self.window_tokens = window_tokens
        self.is_pair = tokenizer.chat_template is None and tokenizer.sep_token is not None
        # A space before the answer belongs to its first token.
        sample = self._rendered([Turn("user", "a")]) if tokenizer.chat_template else None
        is_spaced = f" {PLACEHOLDER}" in sample if sample else not self.is_pair
        self.answer_prefix = " " * is_spaced
        if sample and not is_spaced:
            # SentencePiece puts a space before a text's first word, unless a line precedes it.
            whole, alone, line, behind = self._with_markers(
                [sample.rpartition(PLACEHOLDER)[0] + "a", "a", "\n", "\na"]
            )
            if not _ends_with(whole, alone) and _ends_with(whole, behind[len(line) :]):
                self.answer_prefix, self.prefix_tokens = "\n", len(line)
        self._frame = lru_cache(maxsize=256)(self._make_frame)

    def _windows(
        self,
        candidate: Candidate,
        as_context: Mapping[Turn, Tokens],
        as_answer: Mapping[Turn, Tokens],
    ) -> list[Window]:
        if not answer_turns(candidate):  # its output is still wanted, to compare models
            lead, closing = self._frame(self._shortened(candidate.prompt, as_context))
            return [Window(np.concatenate([lead, closing]), len(lead), len(lead), (0, 0))]
        windows: list[Window] = []
        for earlier, answer in self._answers(candidate, as_answer):
            lead, closing = self._frame(earlier)
            if len(lead) + len(answer) + len(closing) > self.window_tokens:
                lead, closing = self._frame(self._shortened(earlier, as_context))
                lead = lead[-self.window_tokens * 3 // 4 :]  # whatever a template adds
            windows = [window._replace(is_final=False) for window in windows]
            room = self.window_tokens - len(lead) - len(closing)
            windows += cut(
                lead, answer, closing, math.ceil(len(answer) / room), (min(1, len(lead)), len(lead))
            )
        return windows

    def _shortened(self, turns: Turns, tokens: Mapping[Turn, Tokens]) -> Turns:
        shares = fit_context(
            turns, tokens, max(self.room // 2 - MARKER_TOKENS * len(turns), self.room // 4)
        )
        kept = []
        for turn, share in zip(turns, shares, strict=True):
            end = len(turn.text) * share // len(tokens[turn]) // 2
            if share == len(tokens[turn]):
                kept.append(turn)
            elif end:
                kept.append(Turn(turn.role, turn.text[:end] + turn.text[-end:]))
        return tuple(kept)

    def _make_frame(self, turns: Turns) -> tuple[Tokens, Tokens]:
        """The tokens before an answer to these turns, and those after it."""
        if self.tokenizer.chat_template is not None:
            before, _, after = self._rendered(turns).rpartition(PLACEHOLDER)
            lead, word, rest = self._with_markers([before.removesuffix(" "), "a", "a" + after])
            return lead, rest[len(word) :]
        text = "".join(map(self._quote, turns)).strip() if len(turns) != 1 else turns[0].text
        (prompt,) = self._tokenize([text])
        if self.is_pair:
            return np.concatenate([self.opening, prompt, self.separator]), self.closing
        ending = [] if self.tokenizer.eos_token_id is None else [self.tokenizer.eos_token_id]
        return np.concatenate([self.opening, prompt]), np.array(ending, dtype=np.int32)

    def _with_markers(self, texts: list[str]) -> list[Tokens]:
        """Tokenize a template's own text, in which special tokens count as such."""
        encoded = self.tokenizer(texts, add_special_tokens=False, verbose=False)
        return [np.array(ids, dtype=np.int32) for ids in encoded["input_ids"]]

    def _rendered(self, turns: Sequence[Turn]) -> str:
        render_fn = self.tokenizer.apply_chat_template
        template = DATE_CALL.sub(
            lambda call: repr(TODAY.strftime(call[2])), self.tokenizer.get_chat_template()
        )
        # Some templates refuse system turns, tool turns, or two turns of one speaker.
        merged = [Turn("user", "\n\n".join(turn.text for turn in turns))]
        for attempt in (turns or merged, merged):
            messages = [
                {"role": r, "content": t} for r, t in [*attempt, ("assistant", PLACEHOLDER)]
            ]
            try:
                return str(render_fn(messages, chat_template=template, tokenize=False))
            except TemplateError as error:
                refusal = error
        raise ValueError(f"The model's chat template fails ({refusal}). Repair or remove it.")


def _ends_with(tokens: Tokens, ending: Tokens) -> bool:
    return np.array_equal(tokens[-len(ending) :], ending)
