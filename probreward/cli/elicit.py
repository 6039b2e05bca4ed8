"""`probreward elicit`. Asking a person starts at once, since it imports no PyTorch."""

import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from probreward.elicitation.answers import open_log
from probreward.elicitation.judging import Consistency, Judge, ask_model
from probreward.elicitation.survey import Survey, printable
from probreward.elicitation.terminal import ask_person


def run(step: str, **options: Any) -> None:
    (_ask if step == "ask" else _fit)(**options[step])


def _ask(
    survey: str, output: str, questions: int, seed: int | None, model: str | None, **options: Any
) -> None:
    if options["endpoint"] and not model:
        raise ValueError("--endpoint needs --model: the name that the server knows it by.")
    asked = Survey.load(Path(survey).expanduser())
    asked.check_askable()
    with open_log(Path(output).expanduser(), asked, model or None, seed) as log:
        try:
            with suppress(KeyboardInterrupt):
                if not model:
                    ask_person(log, questions)
                elif log.num_answered < questions:
                    ask_model(log, _judge(model, **options), questions)
        finally:
            kind = "model-labelled answers" if model else "answers"
            print(f"\n{output} holds {log.num_answered} {kind}, of {questions} wanted.")
    if consistency := Consistency.of(log.answers):
        print(consistency, *(f"Warning: {each}" for each in consistency.warnings), sep="\n")
    if log.num_answered < questions:
        print("Run the same command to carry on.")
    else:
        print(f"Next: probreward elicit fit --data {shlex.quote(output)} --output belief")


def _judge(
    model: str,
    endpoint: str | None,
    timeout: float,
    retries: int,
    batch_size: int,
    device: str | None,
) -> Judge:
    if endpoint:
        from probreward.elicitation.endpoint_judge import EndpointJudge

        return EndpointJudge(model, endpoint, timeout, retries)
    from probreward.elicitation.local_judge import LocalJudge

    return LocalJudge(model, batch_size, device)


def _fit(
    data: str,
    output: str,
    survey: str | None,
    model: str | None,
    split: str | None,
    choice_noise: float | None,
    seed: int,
    **reading: Any,
) -> None:
    from probreward.belief.config import BeliefConfig
    from probreward.elicitation.choices import read_choices
    from probreward.elicitation.findings import Findings
    from probreward.elicitation.report import check_output, summary, write_outputs

    path, folder = Path(data).expanduser(), Path(output).expanduser()
    stated = Survey.load(Path(survey).expanduser()) if survey else None
    choices = read_choices(path, stated, sheet=split, **reading)
    check_output(folder, path)
    if model and not choices.model:
        choices = replace(choices, model=printable(model))
    findings = Findings.of(
        choices, choice_noise=choice_noise or BeliefConfig.choice_noise, seed=seed
    )
    write_outputs(findings, folder)
    print(f"{summary(findings)}\n\nSaved to {output}. Open {folder / 'report.html'}")
