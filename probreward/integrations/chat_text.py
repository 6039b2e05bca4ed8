"""Undoing a policy's chat template, so that a text gets the reward that its messages would."""

import re
from itertools import islice

from probreward.data.messages import ROLES, Text
from probreward.data.reasoning import OPEN

_BAR = "[|\uff5c]"
_ROLE = "|".join(ROLES)
# ChatML, Llama 3, Granite, Gemma, Phi, Zephyr and DeepSeek; then Mistral and Llama 2.
_SPEAKER = re.compile(
    rf"(?:<\|im_start\|>|<\|start_header_id\|>|<\|start_of_role\|>|<start_of_turn>) ?({_ROLE})\b"
    rf"|<{_BAR}({_ROLE}){_BAR}>|(\[/?INST\])",
    re.IGNORECASE,
)
_CONTROL = re.compile(
    rf"<{_BAR}[\w\u2581]{{1,40}}{_BAR}>|</?s>|<(?:bos|eos|pad|end_of_turn)>|\[(?:SEP|PAD|CLS)\]"
)
_LAST_CONTROL = re.compile(rf"(?:{_CONTROL.pattern})\Z")
_VISIBLE = re.compile(r"[^\s\ufffd]")
_INVISIBLE = re.compile(r"[\s\ufffd]+")
MIN_OVERLAP = 8
MAX_OVERLAP = 2**20


def without_template(prompt: str, response: str) -> tuple[Text, str]:
    """Return the prompt as messages if its template is known, and the response without EOS."""
    end = len(response := response.rstrip())
    while closing := _LAST_CONTROL.search(response, max(0, end - 64), end):
        end = closing.start()
        while end and response[end - 1].isspace():
            end -= 1
    before, *pieces = _SPEAKER.split(prompt)
    messages = [{"role": "user", "content": _CONTROL.sub("", before)}]
    for name, other_name, mark, text in zip(*[iter(pieces)] * 4, strict=True):
        role = name or other_name or ("assistant" if "/" in mark else "user")
        messages.append({"role": ROLES[role.lower()], "content": _CONTROL.sub("", text)})
    if not pieces:
        return messages[0]["content"], response[:end]
    # What stands in the open turn, such as <think>, is the start of the answer.
    opened = messages.pop()["content"].lstrip() if messages[-1]["role"] == "assistant" else ""
    return messages, (opened if opened.startswith(OPEN) else "") + response[:end]


def response_of(query: str, prompt: str) -> str:
    """Cut a prompt from a query that may have lost its start, and whose spacing may differ."""
    if query.startswith(prompt):
        return query[len(prompt) :]
    tail = _INVISIBLE.sub("", prompt)[-MAX_OVERLAP:]
    opening = _CONTROL.match(query)  # a tokenizer may have added it
    for text in (query, query[opening.end() :] if opening else query):
        size = _overlap(tail, _INVISIBLE.sub("", text)[: len(tail)])
        if size >= min(MIN_OVERLAP, len(tail)):
            return (
                text[next(islice(_VISIBLE.finditer(text), size - 1, None)).end() :]
                if size
                else text
            )
    # Decoding has changed the prompt's own characters. Its template's last mark is still there.
    marks = [match[0] for match in _SPEAKER.finditer(prompt)]
    if marks and query.count(marks[-1]) >= (count := marks.count(marks[-1])):
        return query.split(marks[-1], count)[-1].removeprefix(prompt.rpartition(marks[-1])[2])
    raise ValueError(
        "the query does not begin with its prompt, or with the end of it. "
        "Send prompt plus response, or send `prompts` and `completions`."
    )


def _overlap(first: str, second: str) -> int:
    """The longest end of `first` with which `second` begins, by Knuth, Morris and Pratt."""
    text = [*second, None, *first]
    borders, size = [0], 0
    for character in text[1:]:
        while size and character != text[size]:
            size = borders[size - 1]
        size += character == text[size]
        borders.append(size)
    return size
