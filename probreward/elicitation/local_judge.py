"""A Hugging Face language model as the judge, read from its token probabilities."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from probreward.elicitation.judging import NoAnswer
from probreward.encoding.hardware import find_device
from probreward.encoding.loading import load_model, load_tokenizer, pin


class LocalJudge:
    """Begins the model's reply with "Case", and compares the next token's " A" with " B"."""

    def __init__(self, name: str, batch_size: int, device: str | None = None) -> None:
        self.batch_size, self.device = batch_size, find_device(device)
        name, revision = pin(name, None)
        self.model = load_model(name, revision, AutoModelForCausalLM)
        self.tokenizer: Any = load_tokenizer(name, revision)
        if "ForMaskedLM" in str(self.model.config.architectures):
            raise ValueError(f"{name} fills in blanks, and cannot reply. Use a chat model.")
        self.model.to(self.device, torch.float32 if self.device.type == "cpu" else None).eval()

    @torch.inference_mode()
    def __call__(self, prompts: Sequence[str]) -> list[float]:
        contexts, letters = zip(*map(self._encode, prompts), strict=True)
        tokens = pad_sequence(list(contexts), True, -1, padding_side="left").to(self.device)
        attended = (tokens >= 0).long()
        logits = self.model(
            input_ids=tokens.clamp(min=0),
            attention_mask=attended,
            position_ids=(attended.cumsum(dim=1) - 1).clamp(min=0),
            logits_to_keep=1,
            use_cache=False,
        ).logits[:, -1]
        picks = logits.cpu().double().gather(1, torch.tensor(letters)).softmax(dim=1)[:, 0]
        if picks.isnan().any():
            raise NoAnswer("the model's probabilities are not numbers.")
        return picks.tolist()

    def _encode(self, prompt: str) -> tuple[torch.Tensor, tuple[int, int]]:
        """The tokens up to the letter, and those of A and B at that place."""
        if is_chat := bool(self.tokenizer.chat_template):
            opening = self.tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}],
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=False,
            )
        else:
            opening = f"{prompt}\n\nAnswer: "
        replies = [f"{opening}Case {letter}" for letter in "AB"]
        a, b = self.tokenizer(replies, add_special_tokens=not is_chat, verbose=False).input_ids
        fork = next(
            (at for at, pair in enumerate(zip(a, b, strict=False)) if len(set(pair)) > 1), 0
        )
        if not fork:
            raise ValueError("The model's tokenizer cannot tell A from B. Use another model.")
        limit = getattr(self.model.config.get_text_config(), "max_position_embeddings", fork)
        if fork > limit:
            raise ValueError(
                f"A question takes {fork} tokens, and the model reads {limit}. "
                "Shorten the descriptions, or use another model."
            )
        return torch.tensor(a[:fork]), (a[fork], b[fork])
