"""Parsing arguments. Each command imports its own dependencies, so that `--help` is quick."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from jsonargparse import ArgumentParser
from jsonargparse.typing import PositiveInt

from probreward import __version__
from probreward.cli.elicit_parser import add_elicit
from probreward.encoding.config import DEFAULT_ENCODER, PrecisionSetting
from probreward.reward.config import RewardConfig, Scoring

DEMO_POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def build_parser() -> ArgumentParser:
    train = ArgumentParser(description="Fit a reward model on preferences, and save it.")
    train.add_argument("--config", action="config", help="A YAML file with any of these options.")
    train.add_argument("--data", type=str, required=True, help="A file, a folder or a Hub id.")
    train.add_argument("--output", type=str, required=True, help="The folder to save in.")
    train.add_class_arguments(RewardConfig)

    reward = ArgumentParser(description="Write each row with its reward, as JSON Lines.")
    reward.add_argument("--model", type=str, required=True, help="A folder that train wrote.")
    reward.add_argument(
        "--data",
        type=str,
        required=True,
        help="Rows with prompt and completion, or messages, or chosen and rejected.",
    )
    reward.add_argument("--output", type=str | None, help="A file. By default, standard output.")
    reward.add_argument("--split", type=str | None, help="The split of a folder or a Hub id.")
    reward.add_class_arguments(Scoring)
    reward.add_argument("--encoder", type=str | None, help="Where the encoder is, if it has moved.")
    reward.add_argument("--device", type=str | None, help="By default, a GPU if there is one.")
    reward.add_argument(
        "--precision", type=PrecisionSetting | None, help="By default, as in training."
    )
    reward.add_argument("--batch_tokens", type=int | None, help="Tokens in a batch.")
    reward.add_argument("--max_answer_tokens", type=int | None, help="By default, as in training.")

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
    for name, command in (("train", train), ("reward", reward), ("demo", demo)):
        commands.add_subcommand(name, command, help=command.description)
    add_elicit(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = build_parser().parse_args(_config_first(arguments))
    options = parsed[parsed.command].as_dict()
    options.pop("config", None)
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
