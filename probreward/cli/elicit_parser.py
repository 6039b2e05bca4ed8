"""The arguments of `probreward elicit`."""

from typing import Any, Literal

from jsonargparse import ArgumentParser
from jsonargparse.typing import NonNegativeInt, PositiveFloat, PositiveInt


def add_elicit(commands: Any) -> None:
    ask = ArgumentParser(
        description="Ask a person or a language model which case is more plausible."
    )
    ask.add_argument(
        "--survey", type=str, required=True, help="The question and variables, in YAML."
    )
    ask.add_argument("--output", type=str, required=True, help="A .jsonl file. A rerun carries on.")
    ask.add_argument("--questions", type=PositiveInt, default=200, help="Answers to reach in all.")
    ask.add_argument("--seed", type=NonNegativeInt | None, help="Of the cases. By default, new.")
    ask.add_argument("--model", type=str | None, help="A language model. By default, you answer.")
    ask.add_argument(
        "--batch_size", type=PositiveInt, default=4, help="Of a local model's questions."
    )
    ask.add_argument("--device", type=str | None, help="By default, a GPU if there is one.")
    ask.add_argument(
        "--endpoint",
        type=str | None,
        help="An OpenAI-compatible URL that serves the model. Its key is read from OPENAI_API_KEY.",
    )
    ask.add_argument("--timeout", type=PositiveFloat, default=60.0, help="Seconds for a request.")
    ask.add_argument("--retries", type=NonNegativeInt, default=3, help="Of a request that failed.")

    fit = ArgumentParser(description="Fit a belief to the answers, and write it with a report.")
    fit.add_argument("--data", type=str, required=True, help="Answers, or a table of your own.")
    fit.add_argument("--output", type=str, required=True, help="The folder to write in.")
    fit.add_argument("--survey", type=str | None, help="A table's variables, in YAML.")
    fit.add_argument("--model", type=str | None, help="The language model that labelled a table.")
    fit.add_argument("--decimal", type=Literal["point", "comma"] | None, help="A table's mark.")
    fit.add_argument("--a_wins", type=str | None, help="The code that means the first case won.")
    fit.add_argument("--split", type=str | None, help="The sheet of a workbook.")
    fit.add_argument("--decisive", action="store_true", help="Count a model's lean as a choice.")
    fit.add_argument("--choice_noise", type=PositiveFloat | None, help="By default, 0.7797.")
    fit.add_argument("--seed", type=NonNegativeInt, default=0, help="Of the fit and the samples.")

    elicit = ArgumentParser(description="Elicit a prior from an expert or a language model.")
    commands.add_subcommand("elicit", elicit, help=elicit.description)
    steps = elicit.add_subcommands(dest="step")
    for name, step in (("ask", ask), ("fit", fit)):
        steps.add_subcommand(name, step, help=step.description)
