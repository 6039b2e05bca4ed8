"""What people would use instead."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from common import Row, both_sides, gaps
from datasets import Dataset
from remembering import candidates_of
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GroupKFold
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PrinterCallback
from trl import RewardConfig, RewardTrainer

from probreward.encoding.hardware import default_device, fastest_precision, has_bfloat16
from probreward.encoding.loading import quiet_loading


def fit_bradley_terry(differences: np.ndarray, rows: Sequence[Row]) -> np.ndarray:
    """Logistic regression on winner - loser, with its penalty cross-validated by prompt."""
    signs = (-1.0) ** np.arange(len(differences))  # the solver needs both classes
    inputs = differences * signs[:, None]
    folds = GroupKFold(5).split(inputs, groups=[row["prompt"] for row in rows])
    regression = LogisticRegressionCV(
        Cs=np.logspace(-3, 2, 11) / np.square(inputs).sum(axis=1).mean(),
        cv=list(folds),
        scoring="neg_log_loss",
        fit_intercept=False,
        max_iter=1000,
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    return regression.fit(inputs, signs).coef_[0]


def length_differences(rows: Sequence[Row]) -> np.ndarray:
    return gaps(np.log1p([[len(answer)] for answer in both_sides(rows)[1]]))


class EmbeddingHead:
    """A sentence embedding of prompt plus answer, under Bradley-Terry.

    It too gets the fastest precision, and encodes each distinct text once.
    """

    def __init__(self, name: str) -> None:
        precision = fastest_precision(default_device())
        with quiet_loading():
            self.model = SentenceTransformer(name, model_kwargs={"dtype": precision})
        self.embeddings: dict[str, np.ndarray] = {}

    def fit(self, rows: Sequence[Row]) -> "EmbeddingHead":
        self.weights = fit_bradley_terry(self._differences(rows), rows)
        return self

    def margins(self, rows: Sequence[Row]) -> np.ndarray:
        return self._differences(rows) @ self.weights

    def _differences(self, rows: Sequence[Row]) -> np.ndarray:
        texts = [f"{prompt} {answer}" for prompt, answer in zip(*both_sides(rows), strict=True)]
        if new := [text for text in dict.fromkeys(texts) if text not in self.embeddings]:
            self.embeddings.update(zip(new, self.model.encode(new, batch_size=16), strict=True))
        return gaps(np.array([self.embeddings[text] for text in texts], dtype=np.float64))


class FineTune:
    """TRL's `RewardTrainer`, by default for one epoch. `settings` go to its configuration.

    Set up to be quick: texts keep their last 256 tokens, and activations are not checkpointed.
    """

    def __init__(self, name: str, chat_template: str | None = None, **settings: Any) -> None:
        self.settings = {"num_train_epochs": 1, **settings}
        self.tokenizer = AutoTokenizer.from_pretrained(name, truncation_side="left")
        self.tokenizer.chat_template = chat_template
        self.tokenizer.eos_token = self.tokenizer.eos_token or self.tokenizer.sep_token
        with quiet_loading():
            self.model = AutoModelForSequenceClassification.from_pretrained(
                name, num_labels=1, dtype=torch.float32
            )

    def fit(self, rows: Sequence[Row]) -> "FineTune":
        tokens, device = self._tokens(rows), default_device()
        columns = {"chosen_ids": tokens[: len(rows)], "rejected_ids": tokens[len(rows) :]}
        with tempfile.TemporaryDirectory() as scratch:
            trainer = RewardTrainer(
                model=self.model,
                processing_class=self.tokenizer,
                train_dataset=Dataset.from_dict(columns),
                args=RewardConfig(
                    output_dir=scratch,
                    use_cpu=device.type == "cpu",
                    bf16=has_bfloat16(device),
                    activation_checkpointing=False,
                    save_strategy="no",
                    disable_tqdm=True,
                    report_to="none",
                    **self.settings,
                ),
            )
            trainer.remove_callback(PrinterCallback)
            trainer.train()
        return self

    @torch.no_grad()
    def margins(self, rows: Sequence[Row]) -> np.ndarray:
        self.model.eval()
        inputs = (torch.tensor([ids], device=self.model.device) for ids in self._tokens(rows))
        return gaps(np.array([float(self.model(ids).logits) for ids in inputs]))

    def _tokens(self, rows: Sequence[Row]) -> list[list[int]]:
        if self.tokenizer.chat_template:
            turns = (each.prompt + each.completion for each in candidates_of(rows))
            chats = [[{"role": role, "content": text} for role, text in chat] for chat in turns]
            return self.tokenizer.apply_chat_template(chats, truncation=True)["input_ids"]
        texts = [f"{prompt} {answer}" for prompt, answer in zip(*both_sides(rows), strict=True)]
        return self.tokenizer(texts, truncation=True, max_length=256)["input_ids"]
