from probreward.data.messages import Renderer
from probreward.data.preferences import Preferences
from probreward.data.splits import as_hashes, candidate_digest, digest, group_hashes
from tests import tiny


def grouped(rows, seed=0):
    digests = b"".join(
        digest(winner.prompt) + candidate_digest(winner) + candidate_digest(loser)
        for winner, loser, *_ in Preferences(rows, Renderer())
    )
    table = as_hashes(digests).reshape(-1, 3).T
    return group_hashes(table[0], table[1:], seed)


def hashes(rows, seed=0):
    values, unit = grouped(rows, seed)
    return values[0].tolist(), unit


def test_new_rows_and_another_order_move_no_old_row():
    rows = tiny.preferences(50)
    before, unit = hashes(rows)
    after, _ = hashes([*tiny.preferences(20, seed=1), *reversed(rows)])
    assert (after[20:], unit) == (before[::-1], "prompt")
    assert hashes(rows, seed=1)[0] != before


def test_a_prompt_has_one_hash_however_it_is_written():
    rows = tiny.preferences(20)
    again = {"prompt": [tiny.user(rows[0]["prompt"])], "chosen": "other", "rejected": "answers"}
    values, _ = hashes([*rows, again])
    assert values[0] == values[-1]
    assert len(set(values)) == 20


def test_with_one_prompt_each_answer_has_one_hash_and_small_groups_share_it():
    pairs = ["ab", "xy", "cb", "xa", *(f"a{each}" for each in "defghijk")]
    rows = [{"prompt": "p", "chosen": a, "rejected": b} for a, b in pairs]
    values, unit = grouped(rows)
    by_answer = set(zip("".join(pairs), values.T.ravel(), strict=True))
    found = dict(by_answer)
    assert len(found) == len(by_answer)
    assert found["a"] == found["b"] == found["c"] != found["x"] == found["y"]
    assert (found["k"] != found["a"], unit) == (True, "answer")
