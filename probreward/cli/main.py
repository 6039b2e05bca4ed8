"""Parsing arguments. Each command imports its own dependencies, so that `--help` is quick."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from jsonargparse import ArgumentParser
from jsonargparse.typing import NonNegativeInt, PositiveInt, restricted_number_type

from probreward import __version__
from probreward.cli.elicit_parser import add_elicit
from probreward.data.config import DataConfig
from probreward.encoding.config import DEFAULT_ENCODER, PrecisionSetting
from probreward.reward.config import NUM_PROBED, RewardConfig, Scoring

DEMO_POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSPECTED = {"encoder", "window_tokens", "keep_reasoning"}
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
Port = restricted_number_type("Port", int, [(">=", 0), ("<=", 65535)])


def build_parser() -> ArgumentParser:
    inspect = _reading("Show how preferences are read, and what in them would hurt training.")
    inspect.add_class_arguments(
        RewardConfig, skip={name for name in vars(RewardConfig()) if name not in INSPECTED}
    )

    train = _reading("Fit a reward model on preferences, and save it.")
    train.add_argument("--config", action="config", help="A YAML file with any of these options.")
    train.add_argument("--output", type=str, required=True, help="The folder to save in.")
    train.add_class_arguments(RewardConfig, skip={*vars(DataConfig())})

    reward = _loading(_reading("Write each row with its reward, as JSON Lines."))
    reward.add_argument("--model", type=str, required=True, help="A folder that train wrote.")
    reward.add_argument("--output", type=str | None, help="A file. By default, standard output.")
    reward.add_class_arguments(Scoring)

    evaluate = _loading(_reading("Measure reward models on preferences, and write a report."))
    evaluate.add_argument(
        "--model",
        required=True,
        **SEVERAL,
        help="Folders that train wrote, or any sequence classifiers.",
    )
    evaluate.add_argument("--output", type=str, required=True, help="The folder to write in.")
    evaluate.add_argument("--texts", type=bool, default=True, help="Quote the worst mistakes.")
    evaluate.add_argument(
        "--num_probed", type=NonNegativeInt, default=NUM_PROBED, help="Answers to try hacks on."
    )

    serve = _loading(ArgumentParser(description="Serve rewards over HTTP."))
    serve.add_argument("--model", type=str, required=True, help="A folder that train wrote.")
    serve.add_argument(
        "--host", type=str, default="127.0.0.1", help="Any but loopback needs PROBREWARD_TOKEN."
    )
    serve.add_argument("--port", type=Port, default=8000, help="0 picks a free one.")
    serve.add_class_arguments(Scoring)
    serve.add_argument(
        "--allow_unlearned", type=bool, default=False, help="Serve a model that learned nothing."
    )

    demo = ArgumentParser(description="Learn a simulated annotator, then run GRPO against it.")
    demo.add_argument("--encoder", type=str, default=DEFAULT_ENCODER, help="The reward's encoder.")
    demo.add_argument("--policy", type=str, default=DEMO_POLICY, help="A small chat model.")
    demo.add_argument("--steps", type=PositiveInt, default=5, help="GRPO steps.")
    demo.add_argument("--seed", type=int, default=0, help="Of sampling, labels and training.")
    demo.add_argument("--output", type=str | None, help="A folder to save the reward model in.")

    parser = ArgumentParser(
        prog="probreward",
        description="Calibrated log-density rewards from pairwise comparisons.",
        version=__version__,
    )
    commands = parser.add_subcommands(dest="command")
    parsers = {"inspect": inspect, "train": train, "reward": reward, "evaluate": evaluate}
    for name, command in (parsers | {"serve": serve, "demo": demo}).items():
        commands.add_subcommand(name, command, help=command.description)
    add_elicit(commands)
    return parser


def _reading(description: str) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--data", required=True, **SEVERAL, help="Files, folders or Hub ids.")
    parser.add_class_arguments(DataConfig)
    return parser


def _loading(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--encoder", type=str | None, help="Where the encoder is, if it has moved.")
    parser.add_argument("--device", type=str | None, help="By default, a GPU if there is one.")
    parser.add_argument(
        "--precision", type=PrecisionSetting | None, help="By default, as in training."
    )
    parser.add_argument("--batch_tokens", type=int | None, help="Tokens in a batch.")
    parser.add_argument("--max_answer_tokens", type=int | None, help="By default, as in training.")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = build_parser().parse_args(_config_first(arguments))
    options = parsed[parsed.command].as_dict()
    options.pop("config", None)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack some of the data's text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        import_module(f"probreward.cli.{parsed.command}").run(**options)
    except BrokenPipeError:  # as under `| head`: the reader has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError) as error:
        print(f"probreward: {error}", file=sys.stderr)
        return 1
    return 0


def _config_first(arguments: Sequence[str] | None) -> list[str]:
    """Later options win, and a flag should win over a file wherever it stands."""
    finder = argparse.ArgumentParser(prog="probreward", add_help=False, allow_abbrev=False)
    finder.add_argument("--config", action="append", default=[])
    found, rest = finder.parse_known_args(arguments)
    return [*rest[:1], *(f"--config={path}" for path in found.config), *rest[1:]]
