"""The model card that is saved with a reward model."""

from probreward.encoding.config import EncoderConfig
from probreward.reward.report import FitReport


def model_card(config: EncoderConfig, report: FitReport) -> str:
    revision = f" at revision `{config.revision}`" if config.revision else ""
    return f"""\
---
library_name: probreward
tags:
- reward-model
---

# A probreward reward model

A score-based head on the encoder `{config.encoder}`{revision}, fitted on pairwise
comparisons. The encoder is not in this folder, and neither is any of the training text.
Each training prompt has left a hash.

```python
from probreward import RewardModel

model = RewardModel.from_pretrained("this/folder")
model.reward(["A prompt"], ["An answer"])
reward_funcs = model.as_reward_func()  # for TRL's GRPOTrainer
```

## Results

```text
{report}
```

## Reading the rewards

- Rewards are in nats. For two answers to one prompt, sigmoid(r_a - r_b) is the probability
  that the annotator prefers a. The data cannot say how rewards compare between prompts.
- Degenerate answers fall outside the support and are penalised. `model.predict` says which.
- The model has the annotator's biases. Fluent nonsense and flattery can still fool it.
"""
