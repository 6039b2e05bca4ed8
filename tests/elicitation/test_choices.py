import json

import numpy as np
import pytest
from openpyxl import Workbook

from probreward.elicitation.answers import Answer, Header
from probreward.elicitation.choices import read_choices
from probreward.elicitation.survey import Survey, Variable

# Each table says that (1.5, 2) beat (3, 4), and (7, 8) beat (5, 6). A slash ends a row.
WINNERS, LOSERS = [[1.5, 2], [7, 8]], [[3, 4], [5, 6]]
ORDERED = "1.5,2,3,4/7,8,5,6"
LONG = "question,rank,x,y/1,1,1.5,2/1,2,3,4/2,2,5,6/2,1,7,8"


def sided(first, second, heading="a_x,a_y,b_x,b_y,winner"):
    return f"{heading}/1.5,2,3,4,{first}/5,6,7,8,{second}"


@pytest.fixture
def read(tmp_path):
    def read(table, *survey, **options):
        (path := tmp_path / "table.csv").write_text(table.replace("/", "\n"))
        return read_choices(path, *survey, **options)

    return read


@pytest.mark.parametrize(
    "table",
    [
        f"winner_x,winner_y,loser_x,loser_y/{ORDERED}",
        f"x (Chosen),y (Chosen),X (Rejected),Y (Rejected)/{ORDERED}",
        "winner_id,winner_x,winner_y,loser_y,loser_x,loser_id/9,1.5,2,4,3,1/4,7,8,6,5,2",
        sided("A", "b"),
        sided("1.0", "2.0"),
        sided("Case A", "option_b", "x_a,y_a,x_b,y_b,Choice"),
        sided("left", "right", "Left x,Left y,Right x,Right y,preferred"),
        sided(1, 2, "x1,y1,x2,y2,answer"),
        sided(1, 0, "a_x,a_y,b_x,b_y,a_wins"),
        sided("no", "yes", "a_x,a_y,b_x,b_y,chose_b"),
        sided("1,0", "0,1", "a_x,a_y,b_x,b_y,winner_a,winner_b"),
        sided("a", "b") + "/1,1,2,2,tie/1,1,2,2,",
        LONG,
        "My study//Question ID;Rank;x;y/1;1;1,5;2/;;;/1;2;3;4/2;2;5;6/2;1;7;8",
        "id,chosen,x,y/q1,x,1.5,2/q2,,5,6/q1,,3,4/q2,TRUE,7,8",
        "expert,trial,rank,x,y/Al,1,0,1.5,2/Al,1,1,3,4/Bo,1,1,5,6/Bo,1,0,7,8",
        "question,rank,n,age,note,x,y/1,1,1,40,ok,1.5,2/1,2,2,40,,3,4/2,2,3,51,,5,6/2,1,4,51,,7,8",
    ],
)
def test_every_layout_gives_the_same_pairs(read, table):
    choices = read(table)
    assert choices.survey.names == ["x", "y"]
    assert (choices.winners.tolist(), choices.losers.tolist()) == (WINNERS, LOSERS)


@pytest.mark.parametrize("x_y", ["x1,x2", "a,b", "win_rate,lose_rate", "index,q"])
def test_variables_are_not_taken_for_sides_or_labels(read, x_y):
    x, y = x_y.split(",")
    for table in (
        f"question,chosen,{x_y}/1,1,1.5,2/1,0,3,4/2,0,5,6/2,1,7,8",
        sided("a", "b", f"a_{x},a_{y},b_{x},b_{y},winner"),
    ):
        choices = read(table)
        assert (choices.survey.names, choices.winners.tolist()) == ([x, y], WINNERS)


def test_a_workbook_and_json_lines_are_tables_too(tmp_path):
    header, *rows = (row.split(",") for row in LONG.split("/"))
    rows, book = [list(map(float, row)) for row in rows], Workbook()
    for row in (["Title"], header, *rows):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    lines = (json.dumps(dict(zip(header, row, strict=True))) for row in rows)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    for name in ("a.xlsx", "a.jsonl"):
        assert read_choices(tmp_path / name).winners.tolist() == WINNERS


def test_a_ranking_gives_every_pair_but_the_tied_ones(read):
    choices = read("question,rank,x/a,2,20/a,1,10/a,2,25/a,4,40/b,1,7/b,1,9")
    pairs = np.hstack([choices.winners, choices.losers]).tolist()
    assert pairs == [[10, 20], [10, 25], [10, 40], [20, 40], [25, 40]]
    assert set(choices.groups) == {0}
    assert choices.notes == ["Questions left out as skipped or tied: 1 of 2."]


def test_rankings_written_out_as_pairs_are_grouped_again(read):
    pairs = [f"{n + a},{n + b}" for n in range(0, 60, 3) for a, b in ((0, 1), (0, 2), (1, 2))]
    assert np.bincount(read("/".join(["winner,loser", *pairs])).groups).tolist() == [3] * 20
    on_a_grid = [f"{n % 5},{n % 7}" for n in range(60)]
    assert len(set(read("/".join(["winner,loser", *on_a_grid])).groups)) == 60


def test_options_settle_what_is_ambiguous(read):
    assert read(sided(0, 1), a_wins="0").winners.tolist() == WINNERS
    assert read(sided(0, 1), a_wins="1").winners.tolist() == LOSERS
    for mark, value in (("comma", 1.25), ("point", 1250)):
        assert read("winner;loser/1,250;3", decimal=mark).winners == value
    assert read("winner;loser/1,250;\u22123,5").losers == -3.5
    assert read("winner;loser/1.250;1 000,5").winners == 1250
    assert read("winner;loser/1.250;3.125").winners == 1.25


def test_a_survey_picks_orders_and_checks_the_variables(read):
    def survey(**x):
        return Survey("Which?", (Variable("Y", unit="kg"), Variable("index", **x)))

    table = LONG.replace("x,y", "index,y (kg)")
    assert read(table, survey()).winners.tolist() == np.fliplr(WINNERS).tolist()
    with pytest.raises(ValueError, match=r"line 5: 'index' is '7', outside the range \[0, 6\]"):
        read(table, survey(range=(0, 6)))
    with pytest.raises(ValueError, match="line 3: 'index' is '0', which has no logarithm"):
        read(table.replace(",3,", ",0,"), survey(scale="log"))
    with pytest.raises(ValueError, match="lacks the survey's variable 'index'"):
        read(LONG, survey())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sided(0, 1), "does not say which side won.*--a_wins 1"),
        (sided(1, 1), "does not say which side won"),
        (sided(0, 2), "line 2: 'winner' is '0'. Write a, b or tie"),
        (sided("a", "c"), "line 3: 'winner' is 'c'"),
        (sided("a,a", "b,b", "a_x,a_y,b_x,b_y,winner,choice"), "both 'winner' and 'choice'"),
        (sided("a", "b", "a_x,a_y,b_x,b_z,winner"), "'a_y' has no twin"),
        (f"a_x,a_y,b_x,b_y/{ORDERED}", "no column says which case won"),
        ("winner;loser/1,250;3", "line 2: 'winner' is '1,250'.*--decimal"),
        ("winner;loser/1.250;300/950;2.100", "decimals or thousands"),
        ("winner;loser/1,5;2.5/3.5;4", "line 2: 'winner' is '1,5'.*decimal point"),
        ("winner,loser/1,5,2,5", "line 2: found 4 cells under 2 headings"),
        ("winner,loser/12 kg,15 kg", "without a unit"),
        (LONG.replace("3,4", ",4"), "line 3: 'x' is '', which is not a number"),
        (LONG.replace("3,4", "nan,4"), "line 3: 'x' is 'nan'"),
        (LONG.replace("/1,2,", "/,2,"), "line 3.*do not merge cells"),
        (LONG.replace("/1,2,", "/1,,"), "line 3.*a shared last rank"),
        (LONG.replace("/2,", "/1,"), "two people's questions share numbers"),
        (LONG.replace("rank", "chosen"), "line 3: 'chosen' is '2'. Write 1 where"),
        (LONG + "/3,1,0,0", "line 6.*no other row has the same question"),
        ("x,y/1,2", "not comparisons. Found 'x', 'y'"),
        ("question,rank,x", "has no rows"),
        ("winner,loser/tea,coffee", "has 0 variables.*not numbers"),
        pytest.param(
            "question,rank,x/" + "/".join(f"1,{n},{n / 2}" for n in range(500)),
            "124,750 pairs, and the limit is 100,000",
            id="long ranking",
        ),
    ],
)
def test_a_table_that_is_faulty_or_ambiguous_is_refused_with_the_cause(read, table, message):
    with pytest.raises(ValueError, match=message):
        read(table)


def test_a_models_votes_follow_its_probability_unless_told_to_be_decisive(output):
    survey = Survey("Which?", (Variable("x", range=(0, 1)),))
    # Log-odds of ln 6 and ln 2/3: a bias of ln 2, and odds of 3 to 1 for a.
    answers = (Answer(n, (1.0,), (0.0,), "a", (6 / 7, 0.4)).line(["x"]) for n in range(400))
    output.write_bytes(Header(survey, 0, "judge").line() + b"".join(answers))
    choices = read_choices(output)
    assert (choices.model, np.bincount(choices.groups).tolist()) == ("judge", [2] * 400)
    assert choices.winners.mean() == pytest.approx(0.75, abs=0.04)
    assert read_choices(output, decisive=True).winners.tolist() == [[1]] * 400
