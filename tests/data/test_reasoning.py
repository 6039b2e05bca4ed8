import pytest

from probreward.data.reasoning import strip_reasoning


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Paris.", "Paris."),
        ("<think>hmm</think>\n\nParis.", "Paris."),
        ("hmm\n</think>Paris.", "Paris."),
        ("<think>a</think>\n<think>b</think>Paris.", "Paris."),
        ("Paris.<think>not hidden</think>", "Paris.<think>not hidden</think>"),
        ("  <think>hmm, and then", ""),
        ("<think>a</think> <think>and more", ""),
        ("<think>only this</think>", ""),
        ("Paris. <think>not hidden", "Paris. <think>not hidden"),
        ("<think>a</think>not hidden</think>Paris.", "not hidden</think>Paris."),
    ],
)
def test_reasoning_is_left_out(text, answer):
    assert strip_reasoning(text) == answer
