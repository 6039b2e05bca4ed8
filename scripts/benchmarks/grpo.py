"""A longer GRPO run against a reward model of the simulated annotator."""

import numpy as np
from common import print_header, print_row
from jsonargparse import auto_cli
from transformers import set_seed

from probreward.cli.main import DEMO_POLICY
from probreward.encoding.config import DEFAULT_ENCODER
from probreward.evaluation.policy import Policy
from probreward.evaluation.recovery import fit_to_annotator
from probreward.evaluation.simulated import simulated_prompts, true_utility


def main(
    steps: int = 40, encoder: str = DEFAULT_ENCODER, policy: str = DEMO_POLICY, seed: int = 0
) -> None:
    """Print the true utility during the run, and on prompts that neither model trained on.

    Args:
        steps: GRPO steps, of 16 answers each.
        encoder: The reward model's encoder.
        policy: A small chat model.
        seed: Of sampling, labels and training.
    """
    set_seed(seed)
    prompts, chat_model = simulated_prompts(seed), Policy(policy)
    training_prompts, new_prompts = prompts[:72], prompts[72:]
    model = fit_to_annotator(chat_model, training_prompts, encoder, seed)

    before = chat_model.sample(new_prompts, 8)
    history = chat_model.train(model.as_reward_func(), true_utility, training_prompts, steps, seed)
    after = chat_model.sample(new_prompts, 8)

    print_header("Steps", "Reward", "True utility")
    for start in range(0, steps, 10):
        reward, utility = np.mean(history[start : start + 10], axis=0)
        print_row(f"{start + 1} to {min(start + 10, steps)}", f"{reward:.2f}", f"{utility:.2f}")
    print_header("New prompts", "True utility (95% interval)", f"An answer to {new_prompts[0]!r}")
    for label, answers in (("Before", before), ("After", after)):
        means = np.array([np.mean([*map(true_utility, group)]) for group in answers])
        margin = 1.96 * means.std(ddof=1) / np.sqrt(len(means))
        print_row(label, f"{means.mean():.2f} ± {margin:.2f}", repr(answers[0][0]))


if __name__ == "__main__":
    auto_cli(main)
