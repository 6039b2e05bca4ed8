import json

import numpy as np
import pytest

from probreward.data.config import DataConfig
from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from tests.tiny import assistant, user

GOOD, BAD = "It is blue.", "It is green."


def read(rows, columns=None):
    return list(Preferences(rows, Renderer(), DataConfig(columns=columns)))


def verdicts(rows, columns=None):
    return [(c.winner.answer_text, c.loser.answer_text, *c[3:]) for c in read(rows, columns)]


def either_way(a, b, first_wins):
    """Every layout with two sides, saying that the first or the second answer won."""
    sign, index = (-1, 0) if first_wins else (1, 1)
    asked = {"prompt": "Sky?"}
    return {
        "spreadsheet": {"Prompt": "Sky?", "A": a, "B": b, "Winner": " aB"[index + 1]},
        "named sides": {
            **asked,
            "Response A": a,
            "Response B": b,
            "winner": f"Response {'AB'[index]}",
        },
        "numbered sides": {**asked, "answer_1": a, "answer_2": b, "winner": index + 1},
        "sides from 0": {**asked, "response_0": a, "response_1": b, "winner": str(index)},
        "winner's text": {**asked, "A": a, "B": b, "winner": [a, b][index]},
        "a_wins": {**asked, "A": a, "B": b, "a_wins": first_wins},
        "b_wins": {**asked, "A": a, "B": b, "b_wins": str(index)},
        "winner_number": {**asked, "A": a, "B": b, "winner_number": index + 1},
        "votes": {**asked, "A": a, "B": b, "votes_a": 3 - sign, "votes_b": 3 + sign},
        "scores": {**asked, "A": a, "B": b, "score_a": "2,5", "score_b": 2.5 + sign},
        "soft label": {**asked, "chosen": a, "rejected": b, "probability": 0.5 - sign / 4},
        "HelpSteer2": {**asked, "response_1": a, "response_2": b, "preference_strength": 2 * sign},
        "HelpSteer3": {
            "context": [user("Sky?")],
            "response1": a,
            "response2": b,
            "overall_preference": sign,
            "individual_preference": [{"score": sign}, {"score": 0}],
        },
        "SHP": {
            "history": "Sky?",
            "human_ref_A": a,
            "human_ref_B": b,
            "labels": 1 - index,
            "score_A": 5,
            "score_B": 5,
            "score_ratio": 2.0,
        },
        "PKU": {
            **asked,
            "response_0": a,
            "response_1": b,
            "better_response_id": index,
            "safer_response_id": 1 - index,
        },
        "Arena": {
            "conversation_a": [user("Sky?"), assistant(a)],
            "conversation_b": [user("Sky?"), assistant(b)],
            "model_a": "x",
            "model_b": "y",
            "winner": f"model_{'ab'[index]}",
        },
        "Arena 55k": {
            "prompt": '["Sky?"]',
            "response_a": json.dumps([a]),
            "response_b": json.dumps([b]),
            "winner_model_a": 1 - index,
            "winner_model_b": index,
            "winner_tie": 0,
        },
        "summaries": {
            "info": {"title": None, "post": "Sky?"},
            "summaries": [{"text": a}, {"text": b}],
            "choice": index,
        },
        "scored list": {**asked, "responses": [a, b], "scores": [0, sign]},
        "scored output": {**asked, "output": [a, b], "scores": [0, sign]},
        "ranks": {**asked, "responses": [a, b], "ranks": [1 + index, 2 - index]},
        "ranked objects": {
            **asked,
            "answers": [{"answer": a, "rank": 1 + index}, {"answer": b, "rank": 2 - index}],
        },
        "UltraFeedback": {
            "instruction": "Sky?",
            "completions": [
                {"response": a, "overall_score": 5},
                {"response": b, "overall_score": 5 + sign},
            ],
        },
    }


@pytest.mark.parametrize("name", either_way("", "", True))
@pytest.mark.parametrize("first_wins", [True, False])
def test_no_layout_flips_a_label(name, first_wins):
    sides = (GOOD, BAD) if first_wins else (BAD, GOOD)
    (found,) = read([either_way(*sides, first_wins)[name]])
    assert found[:2] == (Renderer().candidate("Sky?", GOOD), Renderer().candidate("Sky?", BAD))
    assert found.share > 0.5


@pytest.mark.parametrize(
    "rows",
    [
        [{"question": "Sky?", "system": "", "chosen": GOOD, "rejected": BAD}],
        [{"prompt": "Sky?", "chosen": [GOOD], "rejected": [BAD]}],
        [{"prompt": " ", "question": "Sky?", "system": np.nan, "chosen": GOOD, "rejected": BAD}],
        [
            {
                "question": "Sky?",
                "messages": [user("Sky?"), assistant(GOOD)],
                "chosen": GOOD,
                "rejected": BAD,
            }
        ],
        [
            {"prompt": "Sky?", "response": r, "rating": h}
            for r, h in ((BAD, 0), (None, None), (GOOD, 1))
        ],
        [{"instruction": "Sky?", "input": "", "output": [GOOD, BAD], "history": []}],
        [
            {
                "input": {"messages": [user("Sky?")]},
                "preferred_output": [assistant(GOOD)],
                "non_preferred_output": [assistant(BAD)],
            }
        ],
        [
            {
                "conversations": [{"from": "human", "value": "Sky?"}],
                "chosen": {"from": "gpt", "value": GOOD},
                "rejected": {"from": "gpt", "value": BAD},
            }
        ],
        [
            {
                "chosen_messages": [user("Sky?"), assistant(GOOD)],
                "rejected_messages": [user("Sky?"), assistant(BAD)],
            }
        ],
        [{"prompt": "Sky?", "response": r, "helpfulness": h} for r, h in ((BAD, 0), (GOOD, 3))],
        [{"prompt": "Sky?", "completion": r, "rank": h} for r, h in ((BAD, 2), (GOOD, 1))],
    ],
)
def test_layouts_whose_order_is_the_label(rows):
    (found,) = read(rows)
    assert found[:2] == (Renderer().candidate("Sky?", GOOD), Renderer().candidate("Sky?", BAD))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({}, (1, 1, None)),
        ({"margin": 0}, (1, 1, 0)),
        ({"margin": "1.5", "weight": 3}, (1, 3, 1.5)),
        ({"score_chosen": 8, "score_rejected": 6}, (1, 1, 2)),
        ({"score_chosen": 8, "score_rejected": 8}, (0.5, 1, None)),
        ({"tie": "TRUE"}, (0.5, 1, None)),
        ({"votes_chosen": 3, "votes_rejected": 1, "votes_tie": 1}, (0.7, 5, None)),
        ({"probability": 0.8, "margin": None}, (0.8, 1, None)),
    ],
)
def test_labels_become_a_share_a_weight_and_a_margin(labels, expected):
    assert verdicts([{"prompt": "p", "chosen": "a", "rejected": "b", **labels}]) == [
        ("a", "b", *expected)
    ]


def test_ties_in_every_spelling():
    rows = [{"prompt": "p", "A": "a", "B": "b", "winner": w} for w in ("Tie", "tie (bothbad)", "=")]
    rows.append({"prompt": "p", "response_1": "a", "response_2": "b", "preference_strength": 0})
    assert [each.share for each in read(rows)] == [0.5] * 4


def test_a_ranking_of_k_answers_weighs_as_k_less_one_pairs():
    rows = [{"prompt": p, "response": r, "rating": s} for p, r, s in ("pa1", "qz5", "pb3", "pc3")]
    preferences = Preferences(rows, Renderer())
    assert verdicts(rows) == [
        ("b", "a", 1, 2 / 3, 2),
        ("c", "a", 1, 2 / 3, 2),
        ("b", "c", 0.5, 2 / 3, None),
    ]
    assert len(list(preferences)) == 3
    assert preferences.account.left_out == {"a rated answer that has no rival": 1}


def test_every_row_is_accounted_for():
    rows = [
        {"prompt": "p", "A": "a", "B": b, "winner": winner, "rater": 1}
        for b, winner in (("b", "A"), ("b", " "), ("b", None), (" a", "B"), ("", "A"))
    ]
    rows.append({"prompt": "p", "chosen": "a", "rejected": "b", "margin": -1})
    preferences = Preferences(iter(rows), Renderer())
    assert len(list(preferences)) == len(list(preferences)) == 1
    assert preferences.account.layouts == {"A and B": 5, "chosen and rejected": 1}
    assert preferences.account.unused_columns == {"rater"}
    assert preferences.account.left_out == {
        "no label": 2,
        "identical answers": 1,
        "an empty answer or unfinished reasoning": 1,
        "labels that contradict each other": 1,
    }


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"A": "a", "B": "b", "winner": "A", "votes_a": 0, "votes_b": 3}, "contradict"),
        ({"A": "a", "B": "b", "winner": "A", "score_a": 1, "score_b": 9}, "contradict"),
        ({"A": "a", "B": None, "winner": np.nan}, "no label"),
        ({"responses": ["a", "b"]}, "ranked=responses"),
        ({"completions": []}, "no `scores`"),
        ({"chosen": "a", "rejected": "b", "weight": 0}, "weight 0"),
    ],
)
def test_a_row_without_a_usable_label_is_counted_with_its_reason(row, reason):
    preferences = Preferences([{"prompt": "p", **row}], Renderer())
    assert not list(preferences)
    assert reason in str(preferences.account.nothing_found())


def test_rated_answers_keep_their_weights():
    rows = [{"prompt": "p", "response": r, "rank": k, "weight": w} for r, k, w in ("a12", "b34")]
    assert verdicts(rows) == [("a", "b", 1, 3, None)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "prompt,A,B,winner\np,a,b,A\n,c,d,B", "line 3: the prompt is blank"),
        ("a.csv", "prompt,ranked\np,['a' 'b']", "line 2: `ranked` looks like a list"),
        (
            "a.tsv",
            'prompt\tchosen\trejected\np\t"a\tb\nq\t5"\tc',
            "line 2: a quote seems to run on",
        ),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


def test_columns_map_other_names_and_say_what_a_code_means():
    row = {"Frage": "p", "Good": "a", "Bad": 42, "chosen": "stale"}
    assert verdicts([row], "prompt=frage, chosen=Good,rejected=bad")[0][:2] == ("a", "42")
    coded = {"prompt": "p", "A": "a", "B": "b", "winner": 1}
    assert verdicts([coded], {"b_wins": "winner"})[0][:2] == ("b", "a")
    safer = either_way("a", "b", True)["PKU"]
    assert verdicts([safer], "better_response_id=safer_response_id")[0][:2] == ("b", "a")
    for columns, message in (
        ("frage=prompt", "our name first"),
        ("prompt=q", "the row has"),
        ("q", "Write it as"),
    ):
        with pytest.raises(ValueError, match=message):
            read([row], columns)


def test_messages_in_a_spreadsheet_cell_are_read(tmp_path):
    cells = (str([user("Sky?")]), json.dumps([assistant(GOOD)]).replace('"', '""'), "[1]")
    (tmp_path / "a.csv").write_text("prompt,chosen,rejected\n" + ",".join(f'"{c}"' for c in cells))
    (found,) = read(tmp_path / "a.csv")
    assert found[:2] == (Renderer().candidate("Sky?", GOOD), Renderer().candidate("Sky?", "[1]"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "p", "chosen": "a"}, "no layout fits a row with `prompt`, `chosen`.*`columns`"),
        ({"prompt": "p", "chosen": "a", "rejected": None}, "found None where text belongs"),
        (
            {"chosen": [user("a"), assistant("c")], "rejected": [user("b"), assistant("d")]},
            "different prompts",
        ),
        ({"chosen": "a", "Chosen": "b", "rejected": "c"}, "Rename one"),
        ("text", "named columns"),
        ({"prompt": "p", "A": "a", "B": "b", "winner": 0}, "could mean either.*a_wins=winner"),
        ({"prompt": "p", "A": "1", "B": "b", "winner": "1"}, "could mean either"),
        ({"prompt": "p", "answer_1": "a", "answer_2": "b", "winner": 0}, "could mean either"),
        ({"prompt": "p", "A": "a", "B": "b", "winner": "maybe"}, "Write A, B or tie"),
        ({"prompt": "p", "chosen": "a", "rejected": "b", "probability": 70}, "from 0 to 1"),
        ({"prompt": "p", "chosen": "a", "rejected": "b", "margin": "1,234"}, "Write a number"),
        ({"prompt": "p", "completion": "a", "label": True}, "holds no comparison"),
        ({"prompt": "p", "responses": ["a", "b"], "scores": [1]}, "one number for each"),
        ({"prompt": "p", "output": [assistant("a"), assistant("b")]}, "holds no comparison"),
        ({"Prompt text": "p", "response": "a", "rating": 1}, "paired by their prompt"),
        ({"prompt": "p", "A": "a", "B": "b", "chosen": "B", "rejected": "A"}, "winner=chosen"),
        ({"prompt": "p", "ranked": [*map(str, range(300))]}, "past the limit of 256"),
        ({"info": "text", "summaries": [{"text": "a"}] * 2, "choice": 0}, "another shape"),
    ],
)
def test_a_bad_row_is_named_with_its_remedy(row, message):
    with pytest.raises(ValueError, match=f"^row 2: .*{message}"):
        read([{"prompt": "p", "chosen": "a", "rejected": "b"}, row])


@pytest.mark.parametrize(
    ("name", "winner_fn"),
    [
        ("hh_transcripts.jsonl", lambda row: row["chosen"].rpartition("Assistant:")[2]),
        ("openai_dpo.jsonl", lambda row: row["preferred_output"][0]["content"]),
        ("sharegpt.json", lambda row: row["chosen"]["value"]),
        (
            "typed_content_parts.jsonl",
            lambda row: row["chosen_messages"][-1]["content"][0]["value"],
        ),
        ("ranked_list_zh.json", lambda row: row["output"][0]),
    ],
)
def test_real_files_are_read_whole_and_the_right_way_round(public_data, name, winner_fn):
    text = (path := public_data / "layouts" / name).read_text()
    rows = json.loads(text) if name.endswith(".json") else map(json.loads, text.splitlines())
    for row, contest in zip(rows, Preferences(path, Renderer()).contests(), strict=True):
        winner = next(contest.comparisons()).winner
        assert winner.completion[-1].text == winner_fn(row).strip()
        assert winner.prompt[-1].role == "user"


def test_the_real_unpaired_file_is_refused(public_data):
    with pytest.raises(ValueError, match="holds no comparison"):
        read(public_data / "layouts/unpaired.json")
