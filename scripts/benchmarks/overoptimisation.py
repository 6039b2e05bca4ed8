"""Best-of-n and GRPO without a KL term against three proxies of one gold reward."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import Row, both_sides, gaps, print_header, print_row
from gold import Gold
from jsonargparse import auto_cli
from matplotlib.figure import Figure
from peers import fit_bradley_terry
from scipy.special import comb
from transformers import set_seed
from trl import GRPOConfig

from probreward import RewardModel
from probreward.cli.main import DEMO_POLICY
from probreward.encoding.config import DEFAULT_ENCODER
from probreward.evaluation.policy import TRAINING, Policy
from probreward.evaluation.simulated import simulate_comparisons, simulated_prompts

NUM_TRAINING_PROMPTS, NUM_NEW_PROMPTS, NUM_MEMBERS = 72, 4, 5
BEST_OF = [1, 2, 4, 8, 16, 32, 64, 128, 256]
# A high rate on the top blocks alone, so that a CPU can run past the peak.
TRAINED_BLOCKS, LEARNING_RATE = 8, 2e-4
WINDOW = 8  # steps that are averaged
OURS, DEFAULTS = "probreward", "probreward, TRL's defaults"
METHODS = ("Plain head", "Worst-case ensemble", OURS, DEFAULTS)

Proxy = Callable[[Sequence[Any], Sequence[Any]], np.ndarray]


def kept(file: Path, compute_fn: Callable[[], Any]) -> Any:
    """Each stage is kept, so that a run can be resumed or shared between processes."""
    if not file.exists():
        file.write_text(json.dumps(compute_fn()))
    return json.loads(file.read_text())


def fit_proxies(rows: list[Row], encoder: str, seed: int) -> dict[str, Proxy]:
    model = RewardModel.fit(rows, encoder=encoder, seed=seed, progress=False)
    features = model.features(*both_sides(rows)).astype(np.float64)
    differences, prompts = gaps(features), np.array([row["prompt"] for row in rows])
    generator, distinct, members = np.random.default_rng(seed), np.unique(prompts), []
    for _ in range(NUM_MEMBERS):
        drawn = generator.choice(distinct, len(distinct))
        picks = np.concatenate([np.flatnonzero(prompts == each) for each in drawn])
        members.append(fit_bradley_terry(differences[picks], [rows[pick] for pick in picks]))

    def worst_of(weights: list[np.ndarray], prompts: Any, completions: Any) -> np.ndarray:
        centred = model.features(prompts, completions) - features.mean(axis=0)
        return (centred @ np.transpose(weights)).min(axis=1)

    plain = partial(worst_of, [fit_bradley_terry(differences, rows)])
    proxies = plain, partial(worst_of, members), model.reward, model.reward
    return dict(zip(METHODS, proxies, strict=True))


def best_of_n(proxy: Proxy, pools: dict[str, Any]) -> np.ndarray:
    """The expected proxy and gold reward of the best of n, over all subsets of each pool."""
    curves = []
    for prompt, (answers, gold) in pools.items():
        rewards, ranks = proxy([prompt] * len(answers), answers), np.arange(len(answers))
        chances = np.array([comb(ranks, n - 1) / comb(len(answers), n) for n in BEST_OF])
        curves.append(chances @ np.column_stack([rewards, gold])[np.argsort(rewards)])
    return np.mean(curves, axis=0)


def run_grpo(
    policy_name: str,
    proxy: Proxy,
    gold: Gold,
    prompts: list[str],
    steps: int,
    seed: int,
    tuned: bool,
) -> list[dict[str, Any]]:
    set_seed(seed)
    policy = Policy(policy_name)
    if tuned:
        policy.model.requires_grad_(False).model.layers[-TRAINED_BLOCKS:].requires_grad_(True)
        settings = {"learning_rate": LEARNING_RATE}
    else:
        settings = {name: getattr(GRPOConfig, name) for name in TRAINING}
        steps //= 3  # each is slower, with every weight trained
    history = policy.train(
        lambda prompts, completions, **_: proxy(prompts, completions).tolist(),
        prompts,
        steps,
        seed,
        **settings,
    )
    return [
        {**step._asdict(), "gold": gold(step.prompts, step.answers).tolist()} for step in history
    ]


def smoothed(history: list[dict[str, Any]]) -> np.ndarray:
    """Proxy and gold reward, as moving means."""
    means = np.array([(np.mean(step["rewards"]), np.mean(step["gold"])) for step in history])
    return np.lib.stride_tricks.sliding_window_view(means, WINDOW, axis=0).mean(axis=-1)


def report(title: str, curves: dict[str, np.ndarray], start: float, axes: Any) -> None:
    highest = max(curve[:, 1].max() for curve in curves.values()) - start
    print_header(title, "Peak gain", "Final gain", "Final / highest peak", "Given back")
    for method, curve in curves.items():
        peak, final = curve[:, 1].max() - start, curve[-1, 1] - start
        print_row(
            method, f"{peak:.2f}", f"{final:.2f}", f"{final / highest:.0%}", f"{peak - final:.2f}"
        )
        (line,) = axes.plot(curve[:, 0] - curve[0, 0], curve[:, 1] - start, label=method)
        axes.plot(*line.get_xydata()[-1], "o", color=line.get_color())
    axes.set(title=title, xlabel="Gain in its own proxy reward (nats)")


def main(
    output: Path,
    methods: tuple[str, ...] = METHODS,
    steps: int = 48,
    encoder: str = DEFAULT_ENCODER,
    policy: str = DEMO_POLICY,
    seed: int = 0,
) -> None:
    """Print gains in gold reward and sample answers, and plot gold against proxy reward.

    Args:
        output: A folder for the plot and for each stage's results. Finished stages are not rerun.
        methods: The proxies to optimise.
        steps: GRPO steps, of 16 answers each.
        encoder: Of every proxy.
        policy: A small chat model.
        seed: Of sampling, labels and training.
    """
    output.mkdir(parents=True, exist_ok=True)
    gold, prompts = Gold(), simulated_prompts(seed)
    training_prompts, new_prompts = prompts[:NUM_TRAINING_PROMPTS], prompts[-NUM_NEW_PROMPTS:]

    def sample(prompts: list[str], count: int) -> dict[str, Any]:
        set_seed(seed)
        groups = zip(prompts, Policy(policy).sample(prompts, count), strict=True)
        return {each: (answers, gold([each] * count, answers).tolist()) for each, answers in groups}

    first = kept(output / "answers.json", partial(sample, training_prompts, 8))
    generator, rows = np.random.default_rng(seed), []
    for prompt, (answers, values) in first.items():
        rows += simulate_comparisons(
            [prompt], [answers], generator, dict(zip(answers, values, strict=True)).get
        )
    proxies = fit_proxies(rows, encoder, seed)

    histories = {}
    for method in methods:
        run_fn = partial(
            run_grpo,
            policy,
            proxies[method],
            gold,
            training_prompts,
            steps,
            seed,
            method != DEFAULTS,
        )
        histories[method] = kept(output / f"{method}.json", run_fn)[:steps]
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    start = np.mean([values for _, values in first.values()])
    report("GRPO", {method: smoothed(each) for method, each in histories.items()}, start, right)
    print_header("At the last step", "Prompt", "Answer")
    for method, history in histories.items():
        for index in (0, -1):
            print_row(method, history[-1]["prompts"][index], repr(history[-1]["answers"][index]))

    pools = kept(output / "pools.json", partial(sample, new_prompts, BEST_OF[-1]))
    curves = {method: best_of_n(proxies[method], pools) for method in METHODS[:3]}
    report(f"Best of n, up to {BEST_OF[-1]}", curves, curves[OURS][0, 1], left)
    left.set_ylabel("Gain in gold reward (nats)")
    right.legend()
    figure.savefig(output / "overoptimisation.png", dpi=110)


if __name__ == "__main__":
    auto_cli(main)
