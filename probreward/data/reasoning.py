"""Separating a model's reasoning from its answer."""

OPEN, CLOSE = "<think>", "</think>"


def strip_reasoning(text: str) -> str:
    """Remove `<think>` blocks, and whatever comes before a lone `</think>`.

    Reasoning that never ends leaves an empty answer. A stray tag after the answer has begun
    stays as text, so that it cannot hide what follows.
    """
    *closed, rest = text.split(CLOSE)
    kept = []
    for index, piece in enumerate(closed):
        before, opened, _ = piece.partition(OPEN)
        if opened:
            kept.append(before)
        elif index > 0:
            kept.append(piece + CLOSE)
    answer = "".join([*kept, rest]).strip()
    return "" if answer.startswith(OPEN) else answer
