"""Which device, which precision, and the quickest matrix products there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from probreward.team import runs_on_cpu

Precision = Literal["float32", "bfloat16", "float16"]


def default_device() -> torch.device:
    """This process's accelerator if it has one, or else the CPU."""
    accelerator = torch.accelerator.current_accelerator()
    if accelerator is None or runs_on_cpu():
        return torch.device("cpu")
    # A launcher numbers its processes before any trainer has given each its device.
    index = int(os.environ.get("LOCAL_RANK", -1))
    if index < 0:
        index = torch.accelerator.current_device_index()
    return torch.device(accelerator.type, index % torch.accelerator.device_count())


def find_device(name: str | None) -> torch.device:
    if name is None:
        return default_device()
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(
            f"The device {name!r} cannot be used ({error}). Leave `device` unset, or use cpu."
        ) from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    cpu = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(cpu.get("avx512_bf16") or cpu.get("amx_bf16"))


def has_flash_attention(device: torch.device, precision: Precision, head_size: int) -> bool:
    is_built = device.type == "cuda" and torch.backends.cuda.is_flash_attention_available()
    fits = precision != "float32" and head_size % 8 == 0 and head_size <= 256
    return is_built and fits and has_bfloat16(device)


def fastest_precision(device: torch.device) -> Precision:
    """On a GPU, float16: it is as fast as bfloat16, and rounds an eighth as much."""
    if device.type == "cuda":
        return "float16"
    return "bfloat16" if has_bfloat16(device) else "float32"


@contextmanager
def float32_by_default() -> Iterator[None]:
    """Set aside any other default dtype that the caller's program has chosen."""
    chosen = torch.get_default_dtype()
    if chosen == torch.float32:  # nothing to restore, whatever other threads do meanwhile
        yield
        return
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(chosen)


def place(model: nn.Module, blocks: nn.Module, device: torch.device, precision: Precision) -> None:
    """Only matrix products gain from half precision. The residual stream keeps its digits."""
    products = {module for module in blocks.modules() if isinstance(module, nn.Linear | Conv1D)}
    for module in model.modules():
        dtype = getattr(torch, precision if module in products else "float32")
        for parameter in module.parameters(recurse=False):
            parameter.data = parameter.data.to(device, dtype)
    model.requires_grad_(False).eval().to(device)


def arrange_weights(model: nn.Module) -> None:
    """On an x86 CPU, lay each weight out for oneDNN now, and not in every product."""
    if not (torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")):
        return
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and child.weight.is_cpu:
                is_native = child.weight.dtype == torch.float32 or (
                    child.weight.dtype == torch.bfloat16 and has_bfloat16(child.weight.device)
                )
                if is_native:
                    setattr(parent, name, _ArrangedLinear(child))


class _ArrangedLinear(nn.Module):
    """The two operators are those that `torch.compile` uses for frozen weights."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.dtype, self.bias = linear.weight.dtype, linear.bias
        self.arranged = torch.ops.mkldnn._reorder_linear_weight(linear.weight.data, 256)

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            x.to(self.dtype), self.arranged, self.bias, "none", [], ""
        )
