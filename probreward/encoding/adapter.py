"""A low-rank change to an encoder's weights. It is merged on loading, so scoring pays nothing."""

import hashlib

from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

Adapter = dict[str, Tensor]  # NAME.up @ NAME.down is added to the weight of the module NAME


def merge(model: nn.Module, adapter: Adapter) -> None:
    modules = dict(model.named_modules())
    for name in {key.rpartition(".")[0] for key in adapter}:
        change = adapter[f"{name}.up"] @ adapter[f"{name}.down"]
        change = change.T if isinstance(modules.get(name), Conv1D) else change
        weight = getattr(modules.get(name), "weight", None)
        if weight is None or weight.shape != change.shape:
            raise ValueError(
                f"The encoder has changed since this model was fitted: its adapter does not fit "
                f"{name}. Restore the original encoder, or train again."
            )
        weight.data = weight.data.float() + change


def checksum(adapter: Adapter) -> str:
    total = hashlib.sha256()
    for key in sorted(adapter):
        total.update(adapter[key].numpy().tobytes())
    return total.hexdigest()
