"""Finding a row's prompt: in its own columns, or where its answers stop being the same."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from probreward.data.labels import Fields, is_blank
from probreward.data.messages import (
    ROLES,
    Message,
    Renderer,
    is_list,
    is_transcript,
    merge_prompts,
    opens_conversation,
    transcript_messages,
)
from probreward.data.reasoning import OPEN
from probreward.data.records import Candidate, Turns

Item = TypeVar("Item")

# Without a `prompt`, those of these that are filled in make it up, in this order.
PROMPT_PARTS = (
    *("history", "conversations", "conversation", "messages", "context"),
    *("instruction", "question", "query", "problem", "input"),
)
WHOLE_CONVERSATIONS = ("conversations", "conversation", "messages")
PROMPT_COLUMNS = ("system", "prompt", *PROMPT_PARTS)
NEMO_SPEAKER = re.compile(r"\s*<extra_id_1>(User|Assistant)\s*")


def read_prompt(fields: Fields) -> Any:
    """Return the prompt as text or messages, or `None` if no column states one."""
    prompt, system = fields.get("prompt"), fields.get("system")
    if isinstance(prompt, str) and "<extra_id_1>" in prompt:  # how HelpSteer2 marks turns
        pieces = ["User", *NEMO_SPEAKER.split(prompt)]
        prompt = [{"role": r, "content": c} for r, c in zip(pieces[::2], pieces[1::2], strict=True)]
    has_prompt, has_system = not is_blank(prompt), not is_blank(system)
    if has_prompt and not has_system:
        return prompt
    messages: list[Message] = [{"role": "system", "content": system}] * has_system
    texts = []
    for name in ("prompt",) if has_prompt else PROMPT_PARTS:
        if is_list(part := fields.get(name) if name != "prompt" else prompt):
            turns = alternating(part) if len(part) and is_list(part[0]) else list(part)
            # Such a column may repeat the chosen answer, which must not reach the prompt.
            while name in WHOLE_CONVERSATIONS and turns and _is_answer(turns[-1]):
                turns.pop()
            messages += turns
        elif isinstance(part, Mapping):
            messages.append(part)
        elif not is_blank(part) and not (messages and messages[-1].get("content") == part):
            texts.append(str(part))
    if not messages:
        return "\n\n".join(texts) if texts else None
    return messages + [{"role": "user", "content": "\n\n".join(texts)}] * bool(texts)


def _is_answer(message: Message) -> bool:
    return ROLES.get(str(message.get("role", message.get("from"))).lower()) == "assistant"


def alternating(exchanges: Iterable[Sequence[Any]]) -> list[Message]:
    """Messages from pairs of what the user and the assistant said."""
    return [
        {"role": role, "content": text}
        for exchange in exchanges
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]


def rivals(prompt: Any, answers: Sequence[Any], renderer: Renderer) -> list[Candidate]:
    """Return a candidate for each answer, all with one prompt."""
    if (
        answers
        and is_transcript(answers[0])
        and all(_is_whole_transcript(a, prompt) for a in answers)
    ):
        answers = [transcript_messages(answer) for answer in answers]
    elif prompt is None and len(answers) > 1 and all(isinstance(each, str) for each in answers):
        cut = min(_prompt_length(answers[0], other) for other in answers[1:])
        prompt, answers = answers[0][:cut], [answer[cut:] for answer in answers]
    if len(answers) == 1:
        return [renderer.candidate(prompt, answers[0])]

    context = renderer.prompt(prompt)
    sides = [renderer.completion(prompt, answer) for answer in answers]
    if any(map(opens_conversation, sides)):
        cut = min(_num_prompt_turns(sides[0], other) for other in sides[1:])
        context, sides = merge_prompts(context, sides[0][:cut]), [side[cut:] for side in sides]
        if any(map(opens_conversation, sides)):
            raise ValueError(
                "the answers are to different prompts. "
                "Make the conversations the same up to the assistant's answer."
            )
    return [Candidate(context, side) for side in sides]


def _shared_start(first: Iterable[Item], second: Iterable[Item]) -> list[Item]:
    pairs = zip(first, second, strict=False)
    return [item for item, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _is_whole_transcript(answer: Any, prompt: object) -> bool:
    """An answer may begin with "Human:" too. A whole transcript also holds any stated prompt."""
    return is_transcript(answer) and (not isinstance(prompt, str) or prompt.strip() in answer)


def _num_prompt_turns(first: Turns, second: Turns) -> int:
    """Count the shared turns. Shared tool calls stay in the answers, as they do in scoring."""
    cut = len(_shared_start(first, second))
    if cut == len(first) == len(second):  # identical: each keeps its last answer
        cut -= 1
    while cut and first[cut - 1].role in ("assistant", "tool"):
        around = first[cut - 1 : cut + 1] + second[cut : cut + 1]
        if [turn.role for turn in around] == ["assistant"] * 3:  # transcripts have such runs
            break
        cut -= 1
    return cut


def _prompt_length(first: str, second: str) -> int:
    """Find where two texts part, never inside a word or reasoning, leaving both an answer."""
    cut = len(_shared_start(first.rstrip()[:-1], second.rstrip()[:-1]))
    while cut and _in_word(first[cut - 1]) and (_in_word(first[cut]) or _in_word(second[cut])):
        cut -= 1
    return first.rindex(OPEN, 0, cut) if OPEN in first[:cut] else cut


def _in_word(character: str) -> bool:
    # Wide scripts, such as Chinese, put no spaces between words: any place is a boundary.
    spaced = unicodedata.east_asian_width(character) != "W"
    return spaced and (unicodedata.category(character)[0] in "LMN" or character in "'\u2019")
