"""Elicitation: an LLM's rankings of Californian districts, a simulated expert and a small LLM."""

import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from common import print_header, print_row, timed
from jsonargparse import auto_cli
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from probreward.cli.main import DEMO_POLICY, main
from probreward.elicitation.answers import read_answers
from probreward.elicitation.choices import read_choices
from probreward.elicitation.findings import fit_choices, linear_bradley_terry, on_scale
from probreward.elicitation.simulated import TRIAL_BELIEF, answer_as_expert, asking, trial_utility
from probreward.elicitation.survey import Survey
from probreward.evaluation.distances import wasserstein
from probreward.metrics import choice_metrics, log_losses, standard_error

SURVEY = Path(__file__).parents[2] / "configs/elicit/trial.yaml"
NUM_COMPARED = 2000


def california(data: Path, output: Path) -> None:
    """Five folds by question. The belief predicts by its `log_prob`, as a user's would."""
    path = data / "california_rankings.csv"
    choices = read_choices(path)
    winners, losers, groups = choices.winners, choices.losers, choices.groups
    # The box is part of the question, so the held-out districts lie within it too.
    cases = np.concatenate([winners, losers]).T
    boxed = zip(choices.survey.variables, cases, strict=True)
    survey = Survey("", tuple(replace(each, range=(x.min(), x.max())) for each, x in boxed))
    ours, linear = np.empty((2, len(groups)))
    for seen, unseen in GroupKFold(5, shuffle=True, random_state=0).split(groups, groups=groups):
        part = {name: getattr(choices, name)[seen] for name in ("winners", "losers", "groups")}
        belief = fit_choices(replace(choices, survey=survey, **part))
        gaps = belief.log_prob(winners[unseen]) - belief.log_prob(losers[unseen])
        ours[unseen] = gaps / belief.config.choice_noise
        linear[unseen] = (winners - losers)[unseen] @ linear_bradley_terry((winners - losers)[seen])

    print_header("Predicted by", "Accuracy", "Log-loss")
    for name, margins in (("The belief", ours), ("Linear Bradley-Terry", linear)):
        metrics = choice_metrics(margins, groups)
        print_row(name, metrics.accuracy, metrics.log_loss)
    print_row("A coin", "0.500", f"{math.log(2):.3f}")
    gain = log_losses(linear) - log_losses(ours)
    print(f"\nGain over linear: {gain.mean():.3f} +- {standard_error(gain, groups):.3f} nats\n")
    main(["elicit", "fit", f"--data={path}", f"--output={output / 'california'}", "--model=an LLM"])


def expert(output: Path, seeds: int, questions: int) -> None:
    """Distances are in units of each range, so that no variable's unit decides them."""
    pairs = np.triu_indices(3, 1)
    deviations = np.sqrt(np.diag(TRIAL_BELIEF.cov))
    print_header("Seed", "W1", "Of the candidates", "Ratio", "Correlations", "Width", "Seconds")
    for seed in range(seeds):
        answers = output / f"expert-{questions}-{seed}.jsonl"
        answer_as_expert(SURVEY, answers, trial_utility, questions, seed)
        belief, seconds = timed(fit_choices, read_choices(answers))
        low, high = on_scale(belief.bounds.T, belief)
        generator = np.random.default_rng(seed)
        truth = TRIAL_BELIEF.rvs(NUM_COMPARED, random_state=generator)
        samples = on_scale(belief.sample(NUM_COMPARED), belief)
        ours, uniform = (
            wasserstein(each / (high - low), truth / (high - low))
            for each in (samples, generator.uniform(low, high, truth.shape))
        )
        correlations = ", ".join(f"{each:.2f}" for each in np.corrcoef(samples.T)[pairs])
        width = (samples.std(axis=0) / deviations).mean()
        distances = f"{ours:.3f}", f"{uniform:.3f}", f"{ours / uniform:.2f}"
        print_row(seed, *distances, correlations, f"{width:.2f}", f"{seconds:.0f}")


def kills(output: Path, count: int) -> None:
    """Kill `ask` just after a key, or while it starts. Answers that it moved on from must stay."""
    answers, generator = output / "killed.jsonl", np.random.default_rng(0)
    confirmed: list[str] = []
    num_lost = 0
    for _ in range(count):
        with asking(SURVEY, answers, "--questions=100000") as terminal:
            terminal.screen()
            for key in generator.choice(["a", "b"], generator.integers(1, 5)):
                terminal.press(key)
                terminal.screen()
                confirmed.append(key)
            terminal.press("a")
            time.sleep(generator.uniform(0, 0.003))
        with asking(SURVEY, answers):
            time.sleep(generator.uniform(0, 0.3))
        kept = [answer.choice for answer in read_answers(answers)[1].values()]
        num_lost += kept not in (confirmed, [*confirmed, "a"])
        confirmed = kept
    print(f"{2 * count} kills, {len(confirmed)} answers kept, {num_lost} runs that lost one")


def small_model(output: Path, questions: int) -> None:
    answers = output / "small_model.jsonl"
    ask = "elicit", "ask", f"--survey={SURVEY}", f"--output={answers}", f"--model={DEMO_POLICY}"
    _, seconds = timed(main, [*ask, f"--questions={questions}", "--seed=0"])
    print(f"Asking took {seconds:.0f} s.")
    for name, options in (("small_model", []), ("decisive", ["--decisive"])):
        print(f"\n{name}")
        main(["elicit", "fit", f"--data={answers}", f"--output={output / name}", *options])


def benchmark(
    part: Literal["california", "expert", "kills", "model"],
    data: Path | None = None,
    output: Path | None = None,
    seeds: int = 5,
    questions: int = 200,
) -> None:
    """Run one part, on one core. Answers already in `output` are kept.

    Args:
        part: Which.
        data: The folder that holds california_rankings.csv.
        output: A folder in which to keep the answers and the reports.
        seeds: Simulated experts.
        questions: For each of them, or for the model.
    """
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        output = output or Path(scratch)
        if part == "california":
            california(data or Path(), output)
        elif part == "expert":
            expert(output, seeds, questions)
        elif part == "kills":
            kills(output, 50)
        else:
            small_model(output, questions)


if __name__ == "__main__":
    auto_cli(benchmark)
