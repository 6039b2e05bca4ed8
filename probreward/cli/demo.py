"""`probreward demo`."""

from statistics import fmean

from transformers import set_seed

from probreward.evaluation.policy import Policy
from probreward.evaluation.recovery import fit_to_annotator, measure_recovery
from probreward.evaluation.simulated import TASTE, simulated_prompts, true_utility

NUM_TRAINING_PROMPTS = 60
NUM_NEW_PROMPTS = 12


def run(encoder: str, policy: str, steps: int, seed: int, output: str | None) -> None:
    set_seed(seed)
    prompts = simulated_prompts(seed)
    training_prompts, new_prompts = prompts[:NUM_TRAINING_PROMPTS], prompts[-NUM_NEW_PROMPTS:]

    print(f"1. A simulated annotator compares answers of {policy}.")
    print(f"   No person labelled these. It likes {TASTE}.\n", flush=True)
    chat_model = Policy(policy)
    model = fit_to_annotator(chat_model, training_prompts, encoder, seed)
    print(model.report)
    if output:
        model.save_pretrained(output)
        print(f"Saved to {output}")

    print(
        f"\n2. Rewards against its true utility, on {len(new_prompts)} new prompts.\n", flush=True
    )
    recovery = measure_recovery(model, chat_model, new_prompts)
    print(f"correlation       {recovery.correlation:.2f}")
    print(f"slope             {recovery.slope:.2f}  (1 if rewards are in true nats)")
    print(f"information gain  {recovery.information_share:.0%}   (of the true utility's)")

    print(f"\n3. {steps} steps of TRL's GRPOTrainer, which sees the reward only.\n", flush=True)
    history = chat_model.train(model.as_reward_func(), training_prompts, steps, seed)
    print("step  reward  true utility  (means of 16 answers, so single steps are noisy)")
    for number, step in enumerate(history, 1):
        utility = fmean(map(true_utility, step.answers))
        print(f"{number:4}  {fmean(step.rewards):6.2f}  {utility:12.2f}")
