"""What each of two launched processes runs: FOLDER ENCODER POLICY."""

import json
import sys
from pathlib import Path

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from probreward import RewardModel
from probreward.cli.main import main
from probreward.encoding.encoder import Encoder
from probreward.reward import survey
from probreward.team import launched_team

folder, encoder, policy = sys.argv[1:]
survey.SAMPLE_SIZE = 200
counts, encode = [], Encoder.encode


def counted(self, candidates, *args):
    counts.append(len(candidates))
    return encode(self, candidates, *args)


Encoder.encode = counted
data, model, worked = ["--data", f"{folder}/data.jsonl"], ["--model", f"{folder}/model"], {}
for command, *options in (
    [
        "train",
        "--encoder",
        encoder,
        "--precision",
        "float32",
        "--output",
        f"{folder}/model",
        "--cache_dir",
        folder,
    ],
    ["reward", *model, "--output", f"{folder}/rewards.jsonl"],
    ["evaluate", *model, "--output", folder],
):
    assert main([command, *data, *options]) == 0
    worked[command] = sum(counts)
    counts.clear()
    launched_team().each(lambda: None)

lora = {"lora_rank": 2, "layers": [2], "residual": False, "method": "score", "progress": False}
adapted = RewardModel.fit(
    f"{folder}/data.jsonl", encoder=encoder, cache=False, precision="float32", **lora
)
worked["adapter"] = sum(
    each.abs().sum().item() for name, each in adapted.scorer.encoder.adapter.items() if "up" in name
)

# The last answer is too long, and only one process meets it. Both must stop.
worked["refused"] = main(["reward", *model, "--data", f"{folder}/long.jsonl"])

trainer = GRPOTrainer(
    model=policy,
    reward_funcs=RewardModel.from_pretrained(f"{folder}/model").as_reward_func(),
    train_dataset=Dataset.from_list([{"prompt": f"question {i}"} for i in range(8)]),
    args=GRPOConfig(
        output_dir=folder,
        max_steps=2,
        per_device_train_batch_size=6,  # so that a group of four is split between them
        num_generations=4,
        max_completion_length=8,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    ),
)
trainer.train()
worked["steps"], worked["weight"] = (
    trainer.state.log_history[:2],
    trainer.model.lm_head.weight.sum().item(),
)
Path(folder, f"{launched_team().rank}.json").write_text(json.dumps(worked))
