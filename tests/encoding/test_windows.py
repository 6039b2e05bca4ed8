import numpy as np
import pytest

from probreward.data.messages import Renderer
from probreward.encoding.windows import Windower
from tests import tiny
from tests.tiny import assistant, user

TOKENIZER = tiny.make_tokenizer()


def split(prompt, completion, window_tokens=100, max_answer_tokens=1000):
    windower = Windower(TOKENIZER, window_tokens, max_answer_tokens)
    return windower.split([Renderer().candidate(prompt, completion)])[0]


def context(window):
    return TOKENIZER.decode(window.tokens[: window.start])


def answer(window):
    return TOKENIZER.decode(window.tokens[window.start : window.stop])


@pytest.mark.parametrize("seed", range(20))
def test_every_answer_token_is_read_once_with_the_same_context(seed):
    generator = np.random.default_rng(seed)
    prompt, text = (
        " ".join(generator.choice(tiny.PLAIN, generator.integers(1, 400))) for _ in "pa"
    )
    size = int(generator.integers(16, 200))

    windows = split(prompt, text, size)

    assert "".join(map(answer, windows)) == " " + text
    assert max(len(window.tokens) for window in windows) <= size
    assert set(map(context, windows)) == {context(split(prompt, "kind", size)[0])}


def test_a_long_prompt_loses_its_oldest_turns_first():
    history = [each for i in range(30) for each in (user(f"q{i}"), assistant(f"a{i}"))]
    (window,) = split([{"role": "system", "content": "kind"}, *history, user("last")], "clear")
    kept = context(window)
    assert kept.index("System: kind") < kept.index("q29") < kept.index("a29") < kept.index("last")
    assert "q0" not in kept


def test_a_huge_system_message_and_question_both_keep_their_ends():
    prompt = [
        {"role": "system", "content": "kind " + "the " * 50_000 + "clear"},
        user("rude " + "a " * 50_000 + "vague"),
    ]
    (window,) = split(prompt, "right")
    assert all(word in context(window) for word in ("kind", "clear", "rude", "vague"))


def test_a_tool_result_is_context_for_the_answer_that_follows():
    call = {"function": {"name": "find", "arguments": {}}}
    result = {"role": "tool", "content": "useful"}
    first, second = split(
        "question", [assistant("", tool_calls=[call]), result, assistant("right")]
    )
    assert (answer(first), answer(second)) == (" find({})", " right")
    assert "useful" in context(second)


def test_special_tokens_in_a_text_stay_text():
    (window,) = split("[CLS]", "[SEP] [PAD]")
    assert window.tokens[window.tokens < 3].tolist() == [0, 2, 2]


def test_an_empty_answer_has_no_windows_and_one_past_the_limit_has_none_at_all():
    assert split("question", " ") == []
    assert split("question", "the " * 1000) is not None
    for too_long in ("the " * 1001, "x" * 10**7, [assistant("a")] * 257):
        assert split("question", too_long) is None
