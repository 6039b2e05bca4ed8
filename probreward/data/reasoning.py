"""Separating a model's reasoning from its answer."""

OPEN, CLOSE = "<think>", "</think>"


def strip_reasoning(text: str) -> str:
    """Remove opening `<think>` blocks, and whatever comes before a lone `</think>`.

    Reasoning that never ends leaves an empty answer. Tags that come after the answer has begun
    stay as text, so that a policy cannot hide its answer's tail in them.
    """
    pieces = text.split(CLOSE)
    start = 1 if len(pieces) > 1 and OPEN not in pieces[0] else 0
    while start < len(pieces) and pieces[start].lstrip().startswith(OPEN):
        start += 1
    return CLOSE.join(pieces[start:]).strip()
