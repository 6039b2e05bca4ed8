import pytest

from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from tests.tiny import assistant, user

HISTORY = [user("Hi"), assistant("Hello"), user("Sky?")]
TRANSCRIPT = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Sky?\n\nAssistant:"
BLUE, BLACK = assistant("It is blue."), assistant("It is black.")


def read(row):
    (contest,) = Preferences([row], Renderer()).contests()
    return tuple(contest.candidates)


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": HISTORY, "chosen": [BLUE], "rejected": [BLACK]},
        {"prompt": HISTORY, "chosen": BLUE, "rejected": BLACK},
        {" Prompt": HISTORY, "CHOSEN": "It is blue.", "Rejected ": "It is black."},
        {"chosen": [*HISTORY, BLUE], "rejected": [*HISTORY, BLACK]},
        {"prompt": "Hi", "chosen": [*HISTORY, BLUE], "rejected": [*HISTORY, BLACK]},
        {"prompt": HISTORY, "chosen": [*HISTORY, BLUE], "rejected": [*HISTORY, BLACK]},
        {
            "history": [["Hi", "Hello"]],
            "instruction": "Sky?",
            "input": "",
            "chosen": BLUE,
            "rejected": BLACK,
        },
        {
            "prompt": "Hi\n<extra_id_1>Assistant\nHello\n<extra_id_1>User\nSky?",
            "chosen": BLUE,
            "rejected": BLACK,
        },
        {"chosen": TRANSCRIPT + " It is blue.", "rejected": TRANSCRIPT + " It is black."},
        {"prompt": TRANSCRIPT, "chosen": " It is blue.", "rejected": " It is black."},
    ],
)
def test_every_layout_gives_the_candidates_that_scoring_would(row):
    assert read(row) == tuple(Renderer().candidate(HISTORY, [each]) for each in (BLUE, BLACK))


@pytest.mark.parametrize(
    ("chosen", "rejected", "expected"),
    [
        ("The sky is blue.", "The sky is black.", ("The sky is", "blue.", "black.")),
        ("The sky is blue", "The sky is blue today", ("The sky is", "blue", "blue today")),
        ("यह किताब है", "यह किला है", ("यह", "किताब है", "किला है")),
        ("2+2? <think>Let me add</think>4", "2+2? <think>Let me guess", ("2+2?", "4", "")),
        ("天空是蓝色的", "天空是黑色的", ("天空是", "蓝色的", "黑色的")),
    ],
)
def test_an_implicit_text_prompt_never_ends_inside_a_word(chosen, rejected, expected):
    winner, loser = read({"chosen": chosen, "rejected": rejected})
    assert (winner.prompt[0].text, winner.completion[0].text, loser.completion[0].text) == expected


def test_a_transcript_splits_after_the_last_shared_assistant_mark():
    winner, loser = read(
        {"chosen": TRANSCRIPT + " Blue.\n\nAssistant: Mostly.", "rejected": TRANSCRIPT + " Black."}
    )
    assert len(winner.prompt) == len(loser.prompt) == 3
    assert [turn.text for turn in winner.completion] == ["Blue.", "Mostly."]


def test_a_shared_tool_call_is_part_of_both_answers_as_in_scoring():
    start = [
        user("Sky?"),
        assistant("", tool_calls=[{"name": "look"}]),
        {"role": "tool", "content": "x"},
    ]
    winner, _ = read({"chosen": [*start, BLUE], "rejected": [*start, BLACK]})
    assert winner == Renderer().candidate("Sky?", [*start[1:], BLUE])


def test_an_answer_that_imitates_a_transcript_is_read_whole():
    answers = ["Human: Blue?\n\nAssistant: Yes.", "Human: Black?\n\nAssistant: No."]
    pair = read({"prompt": TRANSCRIPT, "chosen": answers[0], "rejected": answers[1]})
    assert [each.completion[0].text for each in pair] == answers


def test_real_transcripts_match_their_split_form(public_data):
    whole = list(Preferences(public_data / "layouts/hh_transcripts.jsonl", Renderer()))
    split = list(Preferences(public_data / "hh_helpful.jsonl.gz", Renderer()))
    assert whole[0][:2] == split[0][:2]
    assert all(each.winner.prompt[-1].role == "user" for each in whole)
