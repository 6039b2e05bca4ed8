import json
import re

from probreward.cli.main import main


def inspected(tmp_path, capsys, rows, *options):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    status = main(["inspect", "--data", str(tmp_path / "a.jsonl"), *options])
    captured = capsys.readouterr()
    return status, re.sub(" +", " ", captured.out + captured.err)


def test_every_hazard_is_counted(tmp_path, capsys, encoder):
    table = [
        ("p", "long\x1b[2J", "b", "A"),
        ("p", "b", "long\x1b[2J", "B"),
        ("p", "long\x1b[2J", "b", "B"),
        ("q", "same", "same", "A"),
        ("q", "c", "d", "tie"),
        ("q", "c", "d", ""),
        ("question " * 100, "longer", "e", "A"),
    ]
    rows = [dict(zip(("Question", "A", "B", "winner"), row, strict=True)) for row in table]
    status, printed = inspected(tmp_path, capsys, rows, "--encoder", encoder)
    assert status == 0
    for line in (
        "Layout: A and B (7 rows)",
        " 5 comparisons",
        " 3 prompts",
        " 1 ties",
        "Left out 1 with no label",
        " 1 with identical answers",
        " 1 duplicates",
        " 3 contradictions",
        f" 1 with a prompt that {encoder} would shorten",
        " 75% of decided",
        "line 2: 100% for the chosen answer, weight 1\n user 'p'\n chosen 'long\\x1b[2J'",
    ):
        assert line in printed


def test_data_without_a_label_is_refused_with_the_reason(tmp_path, capsys):
    status, printed = inspected(
        tmp_path, capsys, [{"prompt": "p", "A": "a", "B": "b", "verdict": "A"}]
    )
    assert status == 1
    assert re.search("no comparisons.*1 with no label.*Not used: verdict.*winner=", printed)
