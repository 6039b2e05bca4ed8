"""Loading a Hugging Face model: whole, quietly, and without running any of its code."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerBase
from transformers.integrations import deepspeed
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

FSDP_SWITCH = "FSDP_CPU_RAM_EFFICIENT_LOADING"
_LOADING = threading.RLock()  # loading changes global state, here and in `transformers`


def pin(name: str, revision: str | None) -> tuple[str, str | None]:
    """Resolve a folder to its absolute path, and a Hub id to its commit."""
    if Path(name).is_dir():
        return str(Path(name).resolve()), None
    try:
        config_file = cached_file(name, "config.json", revision=revision)
    except OSError as error:
        raise OSError(
            f"{name} is neither a folder nor a model that the Hub serves here. "
            "Check the name and the connection, or give the folder that holds it."
        ) from error
    # The Hub's cache keeps each file in a folder named after its commit.
    return name, Path(str(config_file)).parent.name


def load_config(name: str, revision: str | None) -> Any:
    return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)


def count_labels(name: str, revision: str | None) -> int:
    """How many outputs the model has as a sequence classifier, or 0 if it is none."""
    config = load_config(name, revision)
    is_classifier = any(
        each.endswith("ForSequenceClassification") for each in config.architectures or ()
    )
    return config.num_labels if is_classifier else 0


def load_model(name: str, revision: str | None, auto_class: Any = AutoModel) -> Any:
    with _LOADING, quiet_loading(), _unsharded(), torch.random.fork_rng(devices=[]):
        model, report = auto_class.from_pretrained(
            name, revision=revision, trust_remote_code=False, output_loading_info=True
        )
    unused = ("pooler.", "decoder.") if model.config.is_encoder_decoder else ("pooler.",)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(
            f"The model {name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "so they would be random. Download or save it again."
        )
    return model


def load_tokenizer(name: str, revision: str | None) -> PreTrainedTokenizerBase:
    tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # what missing files load as
        raise ValueError(f"The model {name} has no tokenizer. Save its tokenizer beside it.")
    return tokenizer


@contextlib.contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide the loader's bar, and its report of heads that go unused. Downloads still show."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(
        lambda bar_fn, args, kwargs: bar_fn(*args, **{**kwargs, "disable": True})
    )
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)


@contextlib.contextmanager
def _unsharded() -> Iterator[None]:
    """Hide a trainer's ZeRO-3 and FSDP settings, which `from_pretrained` applies to any model.

    The first would partition our weights, and the second leave all but one process without them.
    """
    zero_config, fsdp = deepspeed._hf_deepspeed_config_weak_ref, os.environ.pop(FSDP_SWITCH, None)
    deepspeed.unset_hf_deepspeed_config()
    try:
        yield
    finally:
        deepspeed._hf_deepspeed_config_weak_ref = zero_config
        if fsdp is not None:
            os.environ[FSDP_SWITCH] = fsdp
