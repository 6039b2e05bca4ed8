import json

import numpy as np
import pytest

from probreward import RewardModel
from probreward.encoding.encoder import Encoder
from probreward.reward import survey, training_set
from tests import tiny

PROMPTS, CHOSEN, REJECTED = tiny.columns(tiny.preferences(300, seed=1))


@pytest.fixture
def fit(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 300)
    monkeypatch.setattr(training_set, "CHUNK_SIZE", 200)
    options = {"residual": False, "method": "score", "progress": False, "cache_dir": str(tmp_path)}
    return lambda rows, **more: RewardModel.fit(rows, encoder=encoder, **options | more)


@pytest.fixture
def encoded(monkeypatch):
    """Every training answer that reaches the encoder. It dies at the size `encoded.limit`."""

    class Seen(list):
        limit = np.inf

    seen, encode = Seen(), Encoder.encode

    def spy(self, candidates, *args):
        if len(seen) >= seen.limit:
            raise KeyboardInterrupt
        seen.extend(each for each in candidates if each.prompt[0].text.startswith("question"))
        return encode(self, candidates, *args)

    monkeypatch.setattr(Encoder, "encode", spy)
    return seen


@pytest.mark.parametrize("limit", [300, 1300], ids=["in the sample", "after it"])
def test_a_killed_fit_resumes_without_encoding_again_and_equals_an_unbroken_one(
    fit, rows, encoded, limit
):
    unbroken = fit(rows[:800], cache=False)
    total, encoded.limit = len(encoded), limit
    encoded.clear()
    with pytest.raises(KeyboardInterrupt):
        fit(rows[:800])
    encoded.limit = np.inf
    resumed = fit(rows[:800])
    assert len(encoded) == total
    np.testing.assert_allclose(
        resumed.reward(PROMPTS, CHOSEN), unbroken.reward(PROMPTS, CHOSEN), atol=1e-4
    )


def test_the_cache_holds_no_text_and_scoring_leaves_it_alone(fit, rows, tmp_path):
    model = fit(rows[:400])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.rows")}
    model.reward(PROMPTS, CHOSEN)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.rows")} == before != {}
    assert not any(b"question" in content or b"useful" in content for content in before.values())


def test_an_encoder_that_changed_in_its_folder_is_not_served_old_features(rows, tmp_path, encoded):
    for seed in (0, 1):
        encoded.clear()
        RewardModel.fit(
            rows[:30], encoder=tiny.save_model(tmp_path, seed=seed), residual=False, progress=False
        )
        assert len(encoded) >= 60


def test_pairs_that_are_not_kept_in_memory_still_teach(fit, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_KEPT_FEATURES", 0)
    monkeypatch.setattr(training_set, "MIN_KEPT_PAIRS", 300)
    truth = [tiny.utility(a) - tiny.utility(b) for a, b in zip(CHOSEN, REJECTED, strict=True)]
    few, many = (fit(tiny.preferences(count), layers=[1]) for count in (300, 3000))
    scores = [
        np.corrcoef(m.reward(PROMPTS, CHOSEN) - m.reward(PROMPTS, REJECTED), truth)[0, 1]
        for m in (few, many)
    ]
    assert (many.report.num_pairs, many.report.num_held_out) == (3000, 300)
    assert scores[1] > scores[0] + 0.05


def test_ties_and_votes_reach_the_fit(fit, rows):
    def spread(model):
        return (model.reward(PROMPTS, CHOSEN) - model.reward(PROMPTS, REJECTED)).std()

    hard = spread(fit(rows[:600]))
    assert (
        spread(fit([{**row, "votes_chosen": 3, "votes_rejected": 1} for row in rows[:600]]))
        < 0.6 * hard
    )
    assert spread(fit([*rows[:600], *({**row, "tie": True} for row in rows[:600])])) < 0.6 * hard


def test_a_file_that_changes_between_the_passes_is_refused(fit, rows, tmp_path, monkeypatch):
    path, encode = tmp_path / "a.jsonl", Encoder.encode

    def rewrite(*args):
        path.write_text("\n".join(map(json.dumps, rows[1:101])))
        return encode(*args)

    path.write_text("\n".join(map(json.dumps, rows[:100])))
    monkeypatch.setattr(Encoder, "encode", rewrite)
    with pytest.raises(ValueError, match="changed while it was being read"):
        fit(path)
