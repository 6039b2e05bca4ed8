import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from probreward.integrations import openrlhf, verl
from probreward.integrations.merging import Merger
from tests import tiny

PROMPTS, ANSWERS, _ = tiny.columns(tiny.preferences(40, seed=1))


def test_waiting_calls_make_one_batch_and_a_bad_one_fails_alone():
    batches, started, release = [], threading.Event(), threading.Event()

    class Doubler:
        def scores(self, numbers):
            started.set()
            release.wait()
            batches.append(numbers)
            return [2 * number for number in numbers]

    with closing(Merger(Doubler())) as merger:
        first = merger.submit([1])
        started.wait()
        second, gone, bad, third = map(merger.submit, ([2, 3], [9], [None], [4]))
        gone.cancel()
        release.set()
    assert batches[:2] == [[1], [2, 3, None, 4]]
    assert [each.result() for each in (first, second, third)] == [[2], [4, 6], [8]]
    assert isinstance(bad.exception(), TypeError)


def test_openrlhf_loads_the_file_and_calls_it_from_threads(model, model_folder, monkeypatch):
    monkeypatch.setenv("PROBREWARD_MODEL", str(model_folder))
    reward_func = runpy.run_path(openrlhf.__file__)["reward_func"]

    def call(prompt, answer):
        prompt = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
        return reward_func([f"{prompt}{answer}<|im_end|>"], [prompt], [None])

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(call, PROMPTS, ANSWERS))
    np.testing.assert_allclose(
        [r["rewards"][0] for r in replies], model.reward(PROMPTS, ANSWERS), atol=0.01
    )
    assert all(0 < reply["scores"][0] < 1 for reply in replies)
    assert all(type(value) is float for value in replies[0]["extra_logs"].values())
    assert reward_func([], [], [])["rewards"] == []


@pytest.mark.parametrize(
    "info", [{"prompt": "question"}, {"raw_prompt": np.array([tiny.user("question")])}]
)
def test_verl_gets_the_same_keys_every_time(model, model_folder, info):
    fixed = {
        "data_source": "x",
        "ground_truth": None,
        "extra_info": info,
        "reward_router_address": "y",
    }
    usual, long = (
        verl.compute_score(solution_str=text, **fixed, model=str(model_folder), std_penalty=1.0)
        for text in ("kind", "kind " * 40_000)
    )
    assert usual["score"] == pytest.approx(model.reward("question", "kind", std_penalty=1)[0])
    assert usual.keys() == long.keys()
    assert (long["too_long"], np.isfinite(long["score"])) == (1, True)


def test_verl_says_what_is_missing(monkeypatch):
    monkeypatch.delenv("PROBREWARD_MODEL", raising=False)
    with pytest.raises(ValueError, match=r'extra_info\["prompt"\]'):
        verl.compute_score("x", "kind", None, {"index": 1})
    with pytest.raises(ValueError, match="set PROBREWARD_MODEL"):
        verl.compute_score("x", "kind", None, {"prompt": "question"})
