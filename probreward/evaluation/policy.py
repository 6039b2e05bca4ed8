"""A small chat policy: sampling its answers, and training it with TRL's GRPO."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, ProgressCallback
from trl import GRPOConfig, GRPOTrainer

from probreward.data.messages import Message
from probreward.encoding.hardware import default_device, has_bfloat16
from probreward.encoding.loading import quiet_loading

ANSWER_TOKENS = 24
SAMPLING = {"temperature": 0.8, "top_k": 50}
TRAINING: dict[str, Any] = {"learning_rate": 2e-5, "lr_scheduler_type": "constant"}
SAMPLES_PER_BATCH = 96


class Step(NamedTuple):
    """The rollouts of one training step."""

    prompts: list[str]
    answers: list[str]
    rewards: list[float]


class Policy:
    def __init__(self, name: str) -> None:
        self.device = default_device()
        self.bfloat16 = has_bfloat16(self.device)
        with quiet_loading():
            model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.model = model.to(self.device)
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
        if self.tokenizer.chat_template is None:
            raise ValueError(f"The policy {name} has no chat template. Use a chat model.")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token

    @torch.no_grad()
    def sample(self, prompts: Sequence[str], count: int) -> list[list[str]]:
        """Return `count` answers to each prompt."""
        answers: list[str] = []
        size = max(1, SAMPLES_PER_BATCH // count)
        for start in tqdm(range(0, len(prompts), size), "Sampling answers", leave=False):
            inputs = self.tokenizer.apply_chat_template(
                [_chat(prompt) for prompt in prompts[start : start + size]],
                add_generation_prompt=True,
                padding=True,
                return_tensors="pt",
            ).to(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                tokens = self.model.eval().generate(
                    **inputs,
                    do_sample=True,
                    max_new_tokens=ANSWER_TOKENS,
                    num_return_sequences=count,
                    pad_token_id=self.tokenizer.pad_token_id,
                    use_cache=True,
                    **SAMPLING,
                )
            new_tokens = tokens[:, inputs["input_ids"].shape[1] :]
            answers += self.tokenizer.batch_decode(new_tokens, skip_special_tokens=True)
        return [answers[start : start + count] for start in range(0, len(answers), count)]

    def train(
        self,
        reward_func: Callable[..., list[float]],
        prompts: Sequence[str],
        num_steps: int,
        seed: int,
        **settings: Any,
    ) -> list[Step]:
        """Run GRPO on the reward, without a KL term. `settings` go to `GRPOConfig`."""
        steps = []

        def reward(prompts: list[Any], completions: list[Any], **extras: Any) -> list[float]:
            rewards = reward_func(prompts=prompts, completions=completions, **extras)
            questions, answers = (
                [c[-1]["content"] for c in each] for each in (prompts, completions)
            )
            steps.append(Step(questions, answers, rewards))
            return rewards

        with tempfile.TemporaryDirectory() as scratch:
            trainer = GRPOTrainer(
                model=self.model,
                processing_class=self.tokenizer,
                reward_funcs=reward,
                train_dataset=Dataset.from_list([{"prompt": _chat(each)} for each in prompts]),
                args=GRPOConfig(
                    output_dir=scratch,
                    max_steps=num_steps,
                    per_device_train_batch_size=16,
                    num_generations=8,
                    max_completion_length=ANSWER_TOKENS,
                    use_cpu=self.device.type == "cpu",
                    bf16=self.bfloat16,
                    activation_checkpointing=False,
                    logging_steps=1,
                    save_strategy="no",
                    report_to="none",
                    seed=seed,
                    **(SAMPLING | TRAINING | settings),
                ),
            )
            trainer.remove_callback(PrinterCallback)
            trainer.remove_callback(ProgressCallback)
            trainer.add_callback(_QuietProgress)
            trainer.train()
        return steps


class _QuietProgress(ProgressCallback):  # type: ignore[misc]
    """The trainer's progress bar, without a page of metrics at each step."""

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        pass


def _chat(prompt: str) -> list[Message]:
    # A short system message, since templates fill in a long one that would slow every step.
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
