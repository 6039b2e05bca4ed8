"""What TRL does with a reward model's folder. As a command: NAME PRECISION BATCH_SIZE FILE."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging


class Classifier:
    def __init__(self, name: str, precision: str, batch_size: int = 1) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.tokenizer, self.batch_size = AutoTokenizer.from_pretrained(name), batch_size
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.model = AutoModelForSequenceClassification.from_pretrained(
            name, num_labels=1, dtype=precision, pad_token_id=self.tokenizer.pad_token_id
        ).to("cuda" if torch.cuda.is_available() else "cpu")
        self.model.config.use_cache = False

    @torch.inference_mode()
    def reward(self, prompts: Sequence[str], completions: Sequence[str]) -> list[float]:
        texts, logits = [f"{p} {c}" for p, c in zip(prompts, completions, strict=True)], []
        for start in range(0, len(texts), self.batch_size):
            batch = texts[start : start + self.batch_size]
            inputs = self.tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            logits.append(self.model(**inputs.to(self.model.device)).logits[:, 0])
        return torch.cat(logits).tolist()


if __name__ == "__main__":
    name, precision, batch_size, file = sys.argv[1:]
    rows = [*map(json.loads, Path(file).read_text().splitlines())]
    columns = ([row[key] for row in rows] for key in ("prompt", "completion"))
    rewards = Classifier(name, precision, int(batch_size)).reward(*columns)
    for row, reward in zip(rows, rewards, strict=True):
        print(json.dumps({**row, "reward": reward}))
