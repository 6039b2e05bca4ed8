"""Tiny random models and a simple annotator, so that tests need no download."""

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from probreward.evaluation.simulated import simulate_comparisons

GOOD = ["clear", "kind", "right", "useful"]
BAD = ["vague", "rude", "wrong", "useless"]
PLAIN = ["the", "answer", "is", "a", "very", "and", "it", "seems"]
WIDTH = 32
CHAT_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}[SEP]{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def make_tokenizer(bare=False):
    """Byte-level, so it reads anything. A bare one adds no tokens and has no pad, like GPT-2's."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["[CLS]", "[PAD]", "[SEP]"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([*GOOD, *BAD, *PLAIN, "User: Assistant: System: question"], trainer)
    if bare:
        return PreTrainedTokenizerFast(tokenizer_object=core)
    core.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 0), ("[SEP]", 2)]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="[PAD]", eos_token="[SEP]", chat_template=CHAT_TEMPLATE
    )


def save_model(folder, model_type="bert", seed=0, bare=False, auto_class=AutoModel, **settings):
    tokenizer = make_tokenizer(bare)
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": WIDTH,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "intermediate_size": 64,
        "max_position_embeddings": 130,
        "initializer_range": 0.1,
        "bos_token_id": 0,
        "pad_token_id": 1,
        "eos_token_id": 2,
    }
    defaults = {k: v for k, v in (defaults | settings).items() if v is not None}
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = auto_class.from_config(AutoConfig.for_model(model_type, **defaults))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def utility(answer):
    words = answer.split()
    return 4 * (sum(map(words.count, GOOD)) - sum(map(words.count, BAD))) / max(len(words), 1)


def preferences(num_pairs, seed=0, utility_fn=utility):
    generator = np.random.default_rng(seed)

    def answer():
        return " ".join(generator.choice(GOOD + BAD + PLAIN, generator.integers(4, 10)))

    prompts = [f"question {seed} {index}" for index in range(num_pairs)]
    answers = [[answer(), answer()] for _ in prompts]
    return simulate_comparisons(prompts, answers, generator, utility_fn)


def columns(rows):
    return [[row[name] for row in rows] for name in ("prompt", "chosen", "rejected")]


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}
