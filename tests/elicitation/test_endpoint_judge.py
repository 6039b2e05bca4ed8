import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from probreward.elicitation.answers import read_answers
from probreward.elicitation.endpoint_judge import read_verdict

KEY = "sk-not-a-real-key"


def completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return 200, json.dumps({"choices": [choice]})


class Handler(BaseHTTPRequestHandler):
    """Plays the server's script. At None and after its end, it prefers the larger effect."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Authorization"])
        a, b = map(float, re.findall(r"effect = (\S+)", request["messages"][0]["content"]))
        step = self.server.script.pop(0) if self.server.script else None
        if step == "hang":
            self.rfile.read(1)  # until the client gives up
            return
        status, body = step or completion("Case A" if a > b else "**B**")
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def run(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def run(script, *options):
            server.script, server.keys = list(script), set()
            url = f"http://127.0.0.1:{server.server_port}/v1"
            status = ask("--model=judge", f"--endpoint={url}", "--questions=2", *options)
            assert server.keys == {f"Bearer {KEY}"}
            return status

        yield run
        server.shutdown()


def recorded(output):
    answers = read_answers(output)[1].values()
    assert all(each.choice == ("a" if each.a > each.b else "b") for each in answers)
    return [answer.number for answer in answers]


@pytest.mark.parametrize(
    "failure",
    [
        "hang",
        (429, '{"error": {"message": "A"}}'),
        (500, KEY),
        (200, "<html>A</html>"),
        (200, '{"choices": []}'),
        (200, '"A"'),
        completion(None),
        completion(f"A or B, {KEY}"),
        completion("A", "length"),
    ],
)
def test_a_failure_in_the_second_order_records_nothing(run, output, capsys, failure):
    timeout = 0.5 if failure == "hang" else 60
    assert run([None, failure], "--retries=0", f"--timeout={timeout}") == 0
    assert 1 not in recorded(output)
    printed = capsys.readouterr()
    assert "Question 1 was not recorded" in printed.err
    assert KEY not in printed.out + printed.err + output.read_text()


def test_a_rate_limit_and_an_unreadable_reply_are_tried_again(run, output):
    assert run([(429, "{}"), completion("Hmm.")]) == 0
    assert recorded(output) == [1, 2]


@pytest.mark.parametrize(
    ("failures", "remedy"),
    [([(503, "")] * 5, "same command to carry on"), ([(401, KEY)], "Set OPENAI_API_KEY")],
)
def test_a_broken_endpoint_stops_the_run_and_a_rerun_carries_on(
    run, output, capsys, failures, remedy
):
    assert run([None, None, *failures], "--retries=0") == 1
    error = capsys.readouterr().err
    assert remedy in error
    assert KEY not in error
    assert recorded(output) == [1]
    assert run([]) == 0
    assert recorded(output) == [1, 2]


def test_a_judge_that_always_picks_the_first_gives_ties(run, output, capsys):
    run([completion("A")] * 4)
    assert [answer.choice for answer in read_answers(output)[1].values()] == ["tie", "tie"]
    assert "shown first was picked 100.0%" in capsys.readouterr().out


@pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://127.0.0.1:port/v1"])
def test_a_malformed_url_is_refused(ask, capsys, url):
    assert ask("--model=judge", f"--endpoint={url}") == 1
    assert "--endpoint is not a URL" in capsys.readouterr().err


def test_only_a_plain_verdict_is_read():
    plain = ["b", "Case B.", '{"answer": "B"}', "<think>A?</think>\nThe answer is **Case B**"]
    assert {read_verdict(reply) for reply in plain} == {"b"}
    other = ["", "A good question", "Not A", "A?", "A/B", "Both", "Case A is less plausible"]
    assert {read_verdict(reply) for reply in other} == {None}
