"""Strings and chat messages to turns: the one rendering, for fitting and for scoring."""

import json
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from probreward.data.reasoning import CLOSE, OPEN, strip_reasoning
from probreward.data.records import Candidate, Turn, Turns

Message = Mapping[str, Any]
Text = str | Sequence[Message]

ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "model": "assistant",
    "gpt": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
    "observation": "tool",
}
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
ANSWER_FIELDS = ("tool_calls", "function_call", "refusal", *REASONING_FIELDS)
ARGUMENT_FIELDS = ("arguments", "parameters", "args", "input")
SPEAKERS = {"Human": "user", "Assistant": "assistant"}
TRANSCRIPT_START = re.compile(r"\s*Human:")
TRANSCRIPT_SPEAKER = re.compile(r"\n\n(Human|Assistant):")


def is_transcript(text: object) -> bool:
    """Whether this is an HH transcript, whose turns open with "Human:" and "Assistant:"."""
    return isinstance(text, str) and bool(TRANSCRIPT_START.match(text)) and "\n\nAssistant:" in text


def transcript_messages(transcript: str) -> list[Message]:
    return [{"role": role, "content": text} for role, text in _transcript(transcript)]


def _transcript(text: str) -> Iterator[tuple[str, str]]:
    pieces = TRANSCRIPT_SPEAKER.split("\n\n" + text.lstrip())
    return zip(map(SPEAKERS.__getitem__, pieces[1::2]), pieces[2::2], strict=True)


@dataclass(frozen=True)
class Renderer:
    """Reads prompts and completions. A string is one user turn, or one assistant turn."""

    keep_reasoning: bool = False

    def candidate(self, prompt: Text | None, completion: Text) -> Candidate:
        """Pair a completion with its prompt, which the completion may repeat."""
        context, turns = self.prompt(prompt), self.completion(prompt, completion)
        if not opens_conversation(turns):
            return Candidate(context, turns)
        start = max(i for i, turn in enumerate(turns) if turn.role in ("system", "user")) + 1
        if start == len(turns):
            raise ValueError("the conversation has no answer. End it with an assistant message.")
        return Candidate(merge_prompts(context, turns[:start]), turns[start:])

    def prompt(self, prompt: Text | None) -> Turns:
        if prompt is None:
            return ()
        if isinstance(prompt, str):
            prompt = prompt.rstrip().removesuffix(OPEN)
            if is_transcript(prompt):
                return self._transcript_turns(prompt)
        return tuple([turn for turn in self.turns(prompt, "user") if turn.text])

    def completion(self, prompt: Text | None, completion: Text) -> Turns:
        # A chat template may have opened the reasoning at the end of the prompt.
        opened = isinstance(prompt, str) and prompt.rstrip().endswith(OPEN)
        if opened and isinstance(completion, str):
            completion = OPEN + completion
        return self.turns(completion, "assistant")

    def turns(self, text: Text, default_role: str) -> Turns:
        if isinstance(text, str):
            return (self._plain_turn(default_role, text),)
        if is_list(text):
            return tuple(map(self._turn, text))
        if isinstance(text, Mapping):
            return (self._turn(text),)
        raise ValueError(
            f"found {reprlib.repr(text)} where text belongs. Give a string or a list of messages."
        )

    def _turn(self, message: object) -> Turn:
        if isinstance(message, dict) and len(message) == 2:  # most are, and this is quicker
            role, text = message.get("role"), message.get("content")
            if isinstance(text, str) and isinstance(role, str) and role in ROLES:
                return self._plain_turn(ROLES[role], text)
        if isinstance(message, Mapping) and message.keys() >= {"from", "value"}:  # ShareGPT's
            message = {"role": message["from"], "content": message["value"]}
        if not isinstance(message, Mapping) or "role" not in message:
            raise ValueError(
                f"{reprlib.repr(message)} is not a message. "
                'Write messages as {"role": ..., "content": ...}.'
            )
        role = ROLES.get(str(message["role"]).strip().lower())
        if role is None:
            raise ValueError(
                f"the role {message['role']!r} is unknown. Use system, user, assistant or tool."
            )
        text = _content(message) if role != "assistant" else self._answer(message)
        return Turn(role, _clean(text))

    def _transcript_turns(self, text: str) -> Turns:
        if "think>" in text:
            turns = [self._plain_turn(*each) for each in _transcript(text)]
        else:  # cleaned whole, which is much quicker
            turns = [Turn(role, said.strip()) for role, said in _transcript(_clean(text))]
        return tuple([turn for turn in turns if turn.text])

    def _plain_turn(self, role: str, text: str) -> Turn:
        has_reasoning = role == "assistant" and not self.keep_reasoning and "think>" in text
        return Turn(role, _clean(strip_reasoning(text) if has_reasoning else text))

    def _answer(self, message: Message) -> str:
        text = _content(message) or str(message.get("refusal") or "")
        if self.keep_reasoning:
            text = "".join(f"{OPEN}{thought}{CLOSE}" for thought in _thoughts(message)) + text
        else:
            text = strip_reasoning(text)
        calls = message.get("tool_calls")
        if calls is None:
            calls = message.get("function_call") or []
        return "\n".join([text, *map(_tool_call, calls if is_list(calls) else [calls])])


def opens_conversation(turns: Turns) -> bool:
    """Whether these turns are a whole conversation, and not only its continuation."""
    return bool(turns) and turns[0].role in ("system", "user")


def merge_prompts(stated: Turns, opening: Turns) -> Turns:
    """Join a stated prompt to a conversation's opening turns, without saying anything twice."""
    repeated = set(opening)
    return tuple(turn for turn in stated if turn not in repeated) + opening


def _clean(text: str) -> str:
    # Tokenizers refuse the unpaired surrogates that JSON can hold.
    text = text if text.isascii() else text.encode(errors="replace").decode()
    return (text.replace("\r\n", "\n") if "\r" in text else text).strip()


def _content(message: Message) -> str:
    content = message.get("content")
    if content is None:
        if not message.keys() & {"content", *ANSWER_FIELDS}:
            raise ValueError(
                f'the message {reprlib.repr(message)} has no "content". Put its text there.'
            )
        return ""
    if isinstance(content, str):
        return content
    parts = _parts(content)
    if message["role"] == "tool" and not (parts and all("text" in part for part in parts)):
        return _json(content)
    if parts is None:
        raise ValueError(
            f"the content {reprlib.repr(content)} is not text. "
            'Give a string, or a list of {"type": "text", "text": ...} parts.'
        )
    for part in parts:
        if part["type"] not in ("text", *REASONING_FIELDS):
            raise ValueError(
                f"a content part has the type {part['type']!r}, and only text can be read. "
                "Remove the part, or replace it with a description."
            )
    return "\n".join(_part_text(part) for part in parts if part["type"] == "text")


def _thoughts(message: Message) -> list[str]:
    parts = [part for part in _parts(message.get("content")) or () if part["type"] != "text"]
    fields = [message[name] for name in REASONING_FIELDS if message.get(name)]
    return [*fields, *map(_part_text, parts)]


def is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, (list, tuple, np.ndarray))


def is_conversation(items: Sequence[Any]) -> bool:
    return any(isinstance(item, Mapping) and item.keys() & {"role", "from"} for item in items)


def _parts(content: Any) -> list[Message] | None:
    if is_list(content) and all(isinstance(part, Mapping) and "type" in part for part in content):
        return list(content)
    return None


def _part_text(part: Message) -> str:
    return str(part.get(part["type"]) or part.get("text") or part.get("value") or "")


def _tool_call(call: object) -> str:
    """Write a call as `name(arguments)`, the same whether the arguments are JSON text or not."""
    function = (call.get("function") or call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        raise ValueError(
            f"{reprlib.repr(call)} is not a tool call. "
            'Write it as {"function": {"name": ..., "arguments": ...}}.'
        )
    arguments: Any = next((function[key] for key in ARGUMENT_FIELDS if function.get(key)), {})
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            return f"{function['name']}({arguments})"
    return f"{function['name']}({_json(arguments)})"


def _json(value: object) -> str:
    if isinstance(value, Mapping):
        # Arrow gives each row the keys of every other row, as nulls.
        value = {key: item for key, item in value.items() if item is not None}
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
