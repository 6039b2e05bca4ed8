"""A Hugging Face model, run as far as the highest layer wanted and no further."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from transformers import AutoModel
from transformers.pytorch_utils import Conv1D
from transformers.utils import logging as transformers_logging

Precision = Literal["float32", "bfloat16"]


def default_device() -> torch.device:
    """This process's accelerator if it has one, or else the CPU."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        return torch.device("cpu")
    return torch.device(accelerator.type, torch.accelerator.current_device_index())


def fastest_precision(device: torch.device) -> Precision:
    """bfloat16 where the hardware has instructions for it. Emulated, it is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        cpu = torch.cpu.get_capabilities()
        native = device.type == "cpu" and (cpu.get("avx512_bf16") or cpu.get("amx_bf16"))
    return "bfloat16" if native else "float32"


class Backbone:
    """Sums the hidden states of chosen tokens. Layer k is the output of the k-th block."""

    def __init__(
        self,
        name: str,
        revision: str | None,
        device: torch.device,
        precision: Precision,
        top_layer: int | None = None,
    ) -> None:
        self.device, self.precision = device, precision
        self.model = _load(name, revision)
        config = self.model.config.get_text_config()
        self.num_layers: int = config.num_hidden_layers
        self.width: int = config.hidden_size
        self.max_positions: int | None = getattr(config, "max_position_embeddings", None)
        config.use_cache = False

        stacks = [module for module in self.model.modules() if isinstance(module, nn.ModuleList)]
        self.blocks = max(stacks, key=lambda stack: sum(p.numel() for p in stack.parameters()))
        self.drop_layers_above(top_layer or self.num_layers)
        for block in self.blocks:
            block.register_forward_hook(_pool_block_output)

        # Only matrix products gain from bfloat16. The residual stream keeps its digits.
        for module in self.model.modules():
            if precision == "bfloat16" and isinstance(module, nn.Linear | Conv1D):
                module.bfloat16()
            else:
                for parameter in module.parameters(recurse=False):
                    parameter.data = parameter.data.float()
        self.model.requires_grad_(False).eval().to(device)

    def drop_layers_above(self, layer: int) -> None:
        """Free the weights of blocks that will never run."""
        del self.blocks[layer:]

    @torch.inference_mode()
    def __call__(
        self, tokens: Tensor, attended: Tensor, pooled: Tensor, layers: Sequence[int]
    ) -> Tensor:
        """Run a batch.

        Args:
            tokens: Token ids, padded on the right, shape (batch, length).
            attended: False at padding, same shape.
            pooled: Each token's weight in each sum, shape (batch, sums, length).
            layers: Ascending layer numbers, from 1.

        Returns:
            Float32 sums on the CPU, shape (batch, sums, len(layers), width).
        """
        run = _Run(layers, attended.to(self.device), pooled.to(self.device))
        reset = _current_run.set(run)
        reduced = self.precision == "bfloat16"
        try:
            # Stated either way, since a trainer may call us inside its own autocast.
            with (
                torch.autocast(self.device.type, torch.bfloat16, enabled=reduced),
                contextlib.suppress(_TopLayerReached),
            ):
                self.model(
                    input_ids=tokens.to(self.device),
                    attention_mask=run.attended.long(),
                )
        finally:
            _current_run.reset(reset)
        if len(run.sums) < len(layers):
            raise ValueError(
                f"Layer {layers[-1]} of {type(self.model).__name__} never ran. "
                "Choose lower `layers`, or another encoder."
            )
        return torch.stack(run.sums, dim=2).cpu()


class _TopLayerReached(Exception):
    """Ends the forward pass. `transformers` has no general way to stop at a layer."""


@dataclass
class _Run:
    layers: Sequence[int]
    attended: Tensor
    pooled: Tensor
    depth: int = 0
    sums: list[Tensor] = field(default_factory=list)


# Not an attribute, so that threads can share one backbone.
_current_run: ContextVar[_Run] = ContextVar("current_run")


def _pool_block_output(block: nn.Module, inputs: Any, output: Any) -> None:
    run = _current_run.get()
    run.depth += 1
    if run.depth in run.layers:
        states = output if isinstance(output, Tensor) else output[0]
        states = states[:, : run.attended.shape[1]].float()  # some models add padding of their own
        with torch.autocast(states.device.type, enabled=False):
            run.sums.append(run.pooled @ states.where(run.attended[..., None], 0.0))
    if run.depth == run.layers[-1]:
        raise _TopLayerReached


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


def _load(name: str, revision: str | None) -> Any:
    with quiet_loading(), torch.random.fork_rng(devices=[]):
        model, report = AutoModel.from_pretrained(
            name, revision=revision, trust_remote_code=False, output_loading_info=True
        )
    unused = ("pooler.", "decoder.") if model.config.is_encoder_decoder else ("pooler.",)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise ValueError(
            f"The encoder {name} lacks {len(missing)} of its weights, such as {missing[0]}, "
            "so they would be random. Download or save it again."
        )
    return model.get_encoder() if model.config.is_encoder_decoder else model
