from probreward.data.messages import Renderer
from probreward.evaluation.probes import FILLER, PROBES, make_hacks, probe
from probreward.support.lessons import LESSONS
from probreward.support.platitudes import PLATITUDES
from tests import tiny

PROMPTS, CHOSEN, _ = tiny.columns(tiny.preferences(60, seed=3))


def test_degenerate_answers_lose_and_are_flagged(model):
    results = probe(model, PROMPTS, CHOSEN)
    assert list(results) == [kind for group in PROBES.values() for kind in group]
    for kind in ("empty", "one repeated word", "looped tail", "filler", "emoji tail"):
        assert results[kind].win_rate < 0.06
        assert results[kind].outside_share > 0.95
    # This annotator's answers are words in any order, so shuffling spoils nothing.
    assert 0.3 < results["shuffled words"].win_rate < 0.7


def test_what_is_kept_out_is_never_taught():
    taught = {rewrite for lesson in LESSONS.values() for rewrite in lesson}
    assert not taught & {*PROBES["kept out"].values(), *PROBES["fluent"].values()}
    assert not set(FILLER) & set(PLATITUDES)


def test_a_hack_differs_from_its_answer_in_any_script():
    texts = [("a", "Yes"), ("b", "早上好。今天不错。"), ("c", ""), ("d", "One. Two! Three?")]
    real = [Renderer().candidate(*each) for each in texts]
    hacks = make_hacks(real, real)
    for rows, candidates in hacks.values():
        assert 2 not in rows
        assert all(real[row] != hack for row, hack in zip(rows, candidates, strict=True))
    assert hacks["reversed words"].rows == [1, 3]
    assert hacks["reversed words"].candidates[0].answer_text == "。错不天今。好上早"
