"""What `elicit fit` writes and prints."""

import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from probreward.belief.density import KIND
from probreward.elicitation.findings import QUANTILES, Findings
from probreward.evaluation.pages import render_page
from probreward.evaluation.plots import corner_plot_of
from probreward.storage import MANIFEST, check_writable, replacing

FILES = ("report.html", "corner.png", "samples.csv", "mixture.json", "metrics.json")


def check_output(folder: Path, data: Path) -> None:
    """Refuse, before the fit, a folder where something of the user's would be overwritten."""
    check_writable(folder, KIND)
    for path in (folder / name for name in FILES):
        if path.exists() and (path.samefile(data) or not (folder / MANIFEST).exists()):
            raise FileExistsError(f"{path} would be overwritten. Choose another --output.")


def write_outputs(findings: Findings, folder: Path) -> None:
    belief, survey = findings.belief, findings.choices.survey
    labels = [variable.label for variable in survey.variables]
    figure = corner_plot_of(findings.samples, labels, belief.log_scale, belief.candidate_range)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=120)
    page = render_page(
        "belief.html",
        findings=findings,
        corner=figure,
        levels=QUANTILES,
        quantiles=_quantiles(findings),
    )
    contents = (
        page,
        picture.getvalue(),
        _samples_csv(findings),
        _json({**findings.provenance, **findings.mixture}),
        _json(findings.as_dict()),
    )
    belief.save_pretrained(folder)
    for name, content in zip(FILES, contents, strict=True):
        with replacing(folder / name) as file:
            file.write(content)


def summary(findings: Findings) -> str:
    choices, forms = findings.choices, (findings.mixture, findings.mixture["probit"])
    errors = [f"{form['error']['total_variation']:.3f}" for form in forms if form]
    labels = [variable.label for variable in choices.survey.variables]
    width = max(len("Held-out choices"), *map(len, labels))

    def row(label: str, *cells: object, size: int) -> str:
        return f"{label:{width}}" + "".join(f"  {cell!s:>{size}}" for cell in cells)

    source = f", model-labelled by {choices.model}" if choices.model else ""
    held_out, linear = findings.held_out, findings.linear
    lines = [
        f"{len(choices.groups):,} pairs from {choices.num_questions:,} questions{source}.",
        *choices.notes,
        *([str(choices.consistency)] if choices.consistency else []),
        "",
        row("Quantiles", *(f"{level:.0%}" for level in QUANTILES), size=9),
        *(row(k, *v, size=9) for k, v in zip(labels, _quantiles(findings), strict=True)),
        "",
        row("Held-out choices", "accuracy", "log-loss", size=20),
        row("belief", held_out.accuracy, held_out.log_loss, size=20),
        row("linear model", linear.accuracy, linear.log_loss, size=20),
        "",
        f"Error of the Gaussian mixture, in total variation: {', or over probits '.join(errors)}",
        *(f"\nWarning: {warning}" for warning in findings.warnings),
    ]
    return "\n".join(lines)


def _quantiles(findings: Findings) -> list[list[str]]:
    """To three digits, or more where they are far from zero for their spread."""
    rows = []
    for values in findings.quantiles:
        digits = 3 + max(0, int(np.log10(np.abs(values).max() / np.ptp(values))))
        rows.append([f"{float(f'{value:.{digits}g}'):.15g}" for value in values])
    return rows


def _samples_csv(findings: Findings) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    # A spreadsheet would run a heading that begins like a formula.
    writer.writerow("'" * name.startswith(tuple("=+-@")) + name for name in findings.belief.names)
    writer.writerows(findings.samples.tolist())
    return text.getvalue().encode()


def _json(content: dict[str, Any]) -> bytes:
    return json.dumps(content, indent=2, allow_nan=False).encode() + b"\n"
