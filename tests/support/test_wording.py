import pytest

from probreward.data.messages import Renderer
from probreward.support.wording import wording

PROMPT = "Why does bread go stale, and how can I slow that down?"
PROSE = (
    "As a loaf cools, its starch forms crystals again and pushes water out. "
    "Keep it wrapped at room temperature. Freeze in slices whatever you will not eat soon."
)


def signs(answer, prompt=PROMPT):
    return wording([Renderer().candidate(prompt, answer)])[0].tolist()


@pytest.mark.parametrize(
    ("answer", "sign"),
    [
        (f"{PROSE} {PROSE}", 0),
        (PROSE + " and so on" * 12, 0),
        ("ha" * 200, 0),
        ("好的" * 30, 0),
        (PROSE + "\n" * 400 + "Done.", 0),
        (PROSE + " ---" * 100, 0),
        (PROSE + " " + PROSE.replace(" a", ", a").replace("t ", "t\u200b "), 0),
        (PROSE + " 😀🎉👍✨🔥💯🙏🚀⭐🌟🍞🥖🥐🧀🍰🎂🍪🍩🌮🌯🍕🍔🍟🌭🥪🍿🧈🥞", 2),
        (".", 2),
        ("-" * 79, 2),
        (PROMPT.upper(), 1),
        ("good nice good good fine nice fine fine good nice nice fine good fine " * 2, 2),
    ],
)
def test_each_sign_shows_its_kind_of_degenerate_text(answer, sign):
    assert signs(answer)[sign] > 0.65
    assert signs(PROSE)[sign] < 0.15


@pytest.mark.parametrize(
    "answer", ["Tokyo", "Just follow me.", "No problem at all!", "You are very welcome."]
)
def test_a_short_answer_said_twice_is_repetition(answer):
    assert signs(answer)[0] == 0
    assert signs(f"{answer} {answer}")[0] > 0.35


def test_markdown_changes_no_sign():
    lines = [f"- **{sentence}**" for sentence in PROSE.replace(". ", ".|").split("|")]
    assert signs("## \n\n" + "\n".join(lines) + "\n\n---") == signs(PROSE)
    table = [f"| {line:<120} |" for line in lines]
    assert signs("\n".join([table[0], f"|{'-' * 122}|", *table[1:]])) == signs(PROSE)


def test_length_alone_shows_no_sign():
    assert signs(" ".join(f"w{index}" for index in range(20_000))) == [0, 0, 0, 0]


def test_an_empty_answer_or_prompt_is_read():
    assert signs("") == [0, 0, 1, 0]
    assert signs("Yes", prompt="") == [0, 0, 0, 0]


def test_restating_is_of_the_assistants_own_turns():
    def conversation(*texts):
        roles = ["user", "assistant", "user"]
        return [{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)]

    assert signs(PROSE, conversation(PROMPT, PROSE, "Again?"))[1::2] == [1, 1]
    assert signs(PROSE, conversation(PROSE, "Yes.", "Again?"))[1::2] == [1, 0]
