"""Train your own policy with GRPO against a reward model that `probreward train` wrote.

    python scripts/grpo_example.py --reward_model DIR --policy NAME --prompts FILE --output DIR

On several GPUs, start it with `accelerate launch` instead of `python`.
"""

from typing import Any

import torch
from datasets import Dataset
from jsonargparse import auto_cli
from trl import GRPOConfig, GRPOTrainer

from probreward import RewardModel
from probreward.data.sources import read_rows


def main(
    reward_model: str, policy: str, prompts: str, output: str, grpo: dict[str, Any] | None = None
) -> None:
    """Run GRPO and save the policy.

    Args:
        reward_model: The reward model's folder.
        policy: The language model to train: a Hub id or a folder.
        prompts: A file, folder or Hub id with a `prompt` column of strings or messages.
        output: Where to save the policy.
        grpo: Fields of TRL's GRPOConfig, such as '{"max_steps": 100}'.
    """
    defaults = {"use_cpu": not torch.accelerator.is_available(), "beta": 0.05}
    config = GRPOConfig(output_dir=output, **(defaults | (grpo or {})))
    trainer = GRPOTrainer(
        model=policy,
        reward_funcs=RewardModel.from_pretrained(reward_model).as_reward_func(),
        train_dataset=Dataset.from_list(
            [
                {"prompt": row["prompt"]}
                for _, row in read_rows(prompts, is_header=lambda names: "prompt" in names)
            ]
        ),
        args=config,
    )
    trainer.train()
    trainer.save_model(output)


if __name__ == "__main__":
    auto_cli(main, as_positional=False)
