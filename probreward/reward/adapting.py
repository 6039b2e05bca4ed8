"""Adapting the encoder with LoRA, under a linear head that starts where the frozen fit ends."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers.pytorch_utils import Conv1D

from probreward.data.records import Comparison
from probreward.encoding.adapter import Adapter, checksum
from probreward.encoding.backbone import Backbone
from probreward.encoding.encoded import Encoded
from probreward.encoding.encoder import Encoder
from probreward.encoding.hardware import find_device, has_bfloat16
from probreward.encoding.style import styles
from probreward.reward.config import RewardConfig
from probreward.reward.features import FeatureMap
from probreward.storage import nested, replacing, with_prefix
from probreward.team import Team

BATCH_PAIRS = 32  # in a step, whatever the number of processes
WARM_UP_SHARE = 0.1
HEAD_RATE = 0.3  # beside that of the adapter
CHECKPOINT_SECONDS = 60.0
# Tokens with gradients take several times the memory, and a token is about four characters.
CHARACTERS_PER_BUDGETED_TOKEN = 2


class Adapting:
    """Bradley-Terry training of the blocks up to the feature map's top layer, and of `weights`.

    Args:
        config: Of the fit, with the encoder pinned.
        feature_map: From the encoder's states to features.
        weights: The linear head on those, shape (dim,).
        team: Its members each take a share of every step.
    """

    def __init__(
        self, config: RewardConfig, feature_map: FeatureMap, weights: Tensor, team: Team
    ) -> None:
        self.config, self.team, self.layers = config, team, feature_map.layers.tolist()
        self.device = find_device(config.device)
        # Gradients would underflow in float16.
        is_half = config.precision != "float32" and has_bfloat16(self.device)
        settings = replace(config, precision="bfloat16" if is_half else "float32")
        self.encoder = Encoder(settings, self.layers[-1], trainable=True)
        self.feature_map = FeatureMap(
            **{k: v.to(self.device) for k, v in vars(feature_map).items()}
        )

        self.adapter = _add_lora(self.encoder.backbone, config.lora_rank, config.seed)
        self.weights = nn.Parameter(weights.to(self.device, torch.float32))
        self.parameters = [*self.adapter.values(), self.weights]
        self.optimizer = torch.optim.Adam(self.adapter.values())
        self.optimizer.add_param_group({"params": [self.weights]})

    def train(
        self, comparisons: Sequence[Comparison], checkpoint: Path | None
    ) -> tuple[Adapter, Tensor]:
        """Return the adapter and the head's weights. A run that was killed carries on."""
        steps = self._steps(len(comparisons))
        mean_weight = sum(each.weight for each in comparisons) / len(comparisons)
        done, saved_at = self._resume(checkpoint), time.monotonic()
        quiet = not (self.config.progress and self.team.is_main)
        for step in tqdm(
            range(done, len(steps)), "Adapting", len(steps), initial=done, disable=quiet
        ):
            share = [comparisons[row] for row in steps[step][self.team.rank :: self.team.size]]
            for part in self._within_budget(share):
                (self._loss(part) / (BATCH_PAIRS * mean_weight)).backward()
            progress = (step + 0.5) / len(steps)
            self._update(min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE)))
            is_due = step + 1 == len(steps) or time.monotonic() - saved_at > CHECKPOINT_SECONDS
            if checkpoint and is_due and self.team.is_main:
                self._save(checkpoint, step + 1)
                saved_at = time.monotonic()
        adapter = {name: each.detach().cpu() for name, each in self.adapter.items()}
        return adapter, self.weights.detach().cpu()

    def _steps(self, count: int) -> tuple[Tensor, ...]:
        generator, epochs = torch.Generator().manual_seed(self.config.seed), self.config.lora_epochs
        order = [torch.randperm(count, generator=generator) for _ in range(math.ceil(epochs))]
        return torch.cat(order)[: math.ceil(epochs * count)].split(BATCH_PAIRS)

    def _within_budget(self, comparisons: list[Comparison]) -> Iterator[list[Comparison]]:
        part, size = list[Comparison](), 0
        for each in comparisons:
            part.append(each)
            size += sum(len(turn.text) for side in each[:2] for turns in side for turn in turns)
            if size > CHARACTERS_PER_BUDGETED_TOKEN * self.encoder.batch_tokens:
                yield part
                part, size = [], 0
        if part:
            yield part

    def _loss(self, comparisons: list[Comparison]) -> Tensor:
        encoder, candidates = self.encoder, [side for each in comparisons for side in each[:2]]
        pieces = encoder.pieces(candidates)
        pools, output = encoder.run(
            pieces, self.layers, self.feature_map.mix, encoder.backbone.precision
        )
        style, num_tokens = styles(candidates, pieces.num_tokens), pieces.num_tokens.to(self.device)
        encoded = Encoded(
            pools, torch.zeros_like(output), num_tokens, output, style.to(self.device)
        )
        winners, losers = (self.feature_map(encoded.summary()) @ self.weights).view(-1, 2).T
        shares, weights = winners.new_tensor([(each.share, each.weight) for each in comparisons]).T
        return nn.functional.binary_cross_entropy_with_logits(
            winners - losers, shares, weights, reduction="sum"
        )

    def _update(self, rate: float) -> None:
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        flat = torch.cat([each.flatten() for each in gradients])
        if self.team.size > 1:
            torch.distributed.all_reduce(flat, group=self.team.group if flat.is_cpu else None)
        flat /= flat.norm().clamp(min=1)
        for parameter, gradient in zip(
            self.parameters, flat.split([*map(torch.numel, gradients)]), strict=True
        ):
            parameter.grad = gradient.view_as(parameter)
        for group, factor in zip(self.optimizer.param_groups, (1.0, HEAD_RATE), strict=True):
            group["lr"] = rate * factor * self.config.lora_learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _save(self, checkpoint: Path, done: int) -> None:
        tensors = {"done": torch.tensor(done)}
        for index, parameter in enumerate(self.parameters):
            tensors |= with_prefix(
                str(index), {"value": parameter.detach(), **self.optimizer.state[parameter]}
            )
        # A full disk costs the checkpoint, and not the run.
        with contextlib.suppress(OSError), replacing(checkpoint) as file:
            file.write(safetensors.torch.save(tensors | {"checksum": _checksum(tensors)}))

    def _resume(self, checkpoint: Path | None) -> int:
        def read() -> dict[str, Tensor]:
            with contextlib.suppress(OSError, KeyError, safetensors.SafetensorError):
                tensors = safetensors.torch.load(checkpoint.read_bytes()) if checkpoint else {}
                if torch.equal(tensors.pop("checksum"), _checksum(tensors)):
                    return tensors
            return {}

        if not (tensors := self.team.once(read)):
            return 0
        states = {index: nested(str(index), tensors) for index in range(len(self.parameters))}
        for parameter, state in zip(self.parameters, states.values(), strict=True):
            parameter.data.copy_(state.pop("value"))
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})
        return int(tensors["done"])


def _add_lora(backbone: Backbone, rank: int, seed: int) -> Adapter:
    """Give each linear map of the blocks its two matrices, and return those."""
    from peft import LoraConfig, inject_adapter_in_model  # an extra

    maps = {each for each in backbone.blocks.modules() if isinstance(each, nn.Linear | Conv1D)}
    names = [name for name, module in backbone.model.named_modules() if module in maps]
    is_transposed = any(isinstance(each, Conv1D) for each in maps)
    lora = LoraConfig(r=rank, lora_alpha=rank, target_modules=names, fan_in_fan_out=is_transposed)
    with torch.random.fork_rng(devices=[]):
        inject_adapter_in_model(lora, backbone.model)
    generator, adapter = torch.Generator().manual_seed(seed), {}
    for name in names:
        wrapped = backbone.model.get_submodule(name)
        down = adapter[f"{name}.down"] = wrapped.lora_A["default"].float().weight
        adapter[f"{name}.up"] = wrapped.lora_B["default"].float().weight
        down.data.copy_(torch.randn(down.shape, generator=generator) / down.shape[1] ** 0.5)
    return adapter


def _checksum(tensors: dict[str, Tensor]) -> Tensor:
    return torch.tensor([*bytes.fromhex(checksum(tensors))], dtype=torch.uint8)
