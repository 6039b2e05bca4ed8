"""Rewards of a few built-in texts, which show whether an encoder still behaves as it did.

They are recorded in float32, which is the same on all hardware to far below the tolerance.
"""

import math
from dataclasses import replace

from probreward.data.messages import Renderer
from probreward.encoding.encoder import Encoder
from probreward.reward.head import RewardHead

TOLERANCE = 0.02  # nats

# Saved models hold the rewards of these texts: changing one changes the folder's format.
PROBES = [
    ("Is the shop open on Sundays?", "Yes."),
    ("What is 17 times 6?", "17 times 6 is 102."),
    ("What is 17 times 6?", "About a hundred, I think."),  # which checks a shared prompt too
    ("Help me move house next week.", "Sorry, I don't know how. Could you tell me more?"),
    ("Reverse a list in Python.", "```python\nitems = [3, 1, 2]\nprint(items[::-1])\n```"),
    ("Say good morning in three languages.", "- Guten Morgen!\n- ¡Buenos días!\n- 早上好。"),
    (
        "Why does bread go stale, and how can I slow that down?",
        "As bread cools, its starch slowly forms crystals again and pushes water out, so the "
        "crumb turns firm. A fridge speeds this up. Keep a loaf wrapped at room temperature for "
        "a day or two, and freeze in slices whatever you will not eat by then.",
    ),
]


def record_fingerprint(head: RewardHead, encoder: Encoder) -> tuple[list[float], Encoder]:
    """Return the fingerprint, and the encoder to score with: this one, or its float32 form."""
    exact = _in_float32(head, encoder)
    fingerprint = _probe_rewards(head, exact)
    return fingerprint, encoder if _shift(head, encoder, fingerprint) <= TOLERANCE else exact


def check_fingerprint(head: RewardHead, encoder: Encoder, fingerprint: list[float]) -> Encoder:
    """Return an encoder that reproduces the fingerprint: this one, or its float32 form."""
    if (shift := _shift(head, encoder, fingerprint)) <= TOLERANCE:
        return encoder
    exact = _in_float32(head, encoder)
    if (exact_shift := _shift(head, exact, fingerprint)) > TOLERANCE:
        raise ValueError(
            f"The encoder {encoder.config.encoder} has changed since this model was fitted: "
            f"rewards of built-in texts move by up to {exact_shift:.2f} nats. "
            "Restore the original encoder and its tokenizer, or train again."
        )
    if encoder.config.precision != "auto":
        raise ValueError(
            f"{encoder.config.precision} moves this model's rewards by up to {shift:.3f} nats, "
            f'past the tolerance of {TOLERANCE}. Use precision="auto" or "float32".'
        )
    return exact


def _in_float32(head: RewardHead, encoder: Encoder) -> Encoder:
    if encoder.backbone.precision == "float32":
        return encoder
    exact = Encoder(replace(encoder.config, precision="float32"), head.layers[-1], encoder.adapter)
    if encoder.config.precision == "auto":  # saved as such, since other hardware may do better
        exact.config = encoder.config
    return exact


def _probe_rewards(head: RewardHead, encoder: Encoder) -> list[float]:
    candidates = [Renderer().candidate(prompt, answer) for prompt, answer in PROBES]
    # Without the support's penalty, which would hide a change in any text that it flags.
    return head.estimator.utility(head.reader.read(encoder, candidates).features).tolist()


def _shift(head: RewardHead, encoder: Encoder, fingerprint: list[float]) -> float:
    backbone = encoder.backbone
    if (
        backbone.width != head.reader.feature_map.mix.shape[-1]
        or backbone.num_layers < head.layers[-1]
    ):
        return math.inf
    rewards = _probe_rewards(head, encoder)
    return max(abs(now - then) for now, then in zip(rewards, fingerprint, strict=True))
