import http.client
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import numpy as np
import pytest
from fastapi.testclient import TestClient

from probreward.cli.main import main
from probreward.integrations.merging import Merger
from probreward.integrations.server import MAX_BODY_BYTES, MAX_TEXTS, make_app
from tests import tiny

PROMPTS, ANSWERS, _ = tiny.columns(tiny.preferences(128, seed=1))
PLAIN = {"prompts": ["question"], "completions": ["kind"]}


@pytest.fixture(scope="module")
def port(model_folder):
    command = [sys.executable, "-m", "probreward", "serve", "--model", model_folder, "--port", "0"]
    command += ["--precision", "float32"]
    environment = os.environ | {"PROBREWARD_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            announcement = server.stdout.readline()
            assert "127.0.0.1" in announcement
            yield int(announcement.split()[-1])
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def client(port):
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        yield client


def test_64_clients_each_get_their_own_reward(client, model):
    def call(prompt, answer):
        body = {"query": [f"{prompt} {answer}</s>"], "prompts": [prompt], "labels": [None]}
        return client.post("/get_reward", json=body).json()["rewards"][0]

    with ThreadPoolExecutor(64) as pool:
        found = list(pool.map(call, PROMPTS, ANSWERS))
    np.testing.assert_allclose(found, model.reward(PROMPTS, ANSWERS), atol=0.01)
    assert client.get("/health").json() == {"status": "ok"}


def test_the_plain_protocol_takes_messages_empty_lists_and_overlong_rollouts(client, model):
    body = {
        "prompts": [[tiny.user("question")]] * 2,
        "completions": [[tiny.assistant("kind")], "a " * 40_000],
    }
    reply = client.post("/reward", json=body).json()
    assert reply["rewards"] == pytest.approx(model.reward("question", ["kind", ""]), abs=1e-4)
    assert reply["too_long"] == [False, True]
    assert client.post("/get_reward", json={"query": [], "prompts": []}).json()["rewards"] == []


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (b"{oops", 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "recursion"),
        (b"[]", 400, "Send an object"),
        (b'{"prompts": ["a"], "completions": []}', 400, "one prompt for each"),
        (b'{"prompts": ["a"], "completions": [[{"role": "\\ud83d"}]]}', 400, "Index 0"),
        (b'{"prompts": ["a"], "query": [1]}', 400, "lists of strings"),
        (b'{"prompts": "a", "completions": [""' + b',""' * MAX_TEXTS + b"]}", 413, "Send fewer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_refused_with_the_cause(client, content, status, message):
    reply = client.post("/reward", content=content)
    assert reply.status_code == status
    assert message in reply.json()["detail"]


def test_an_oversized_request_is_refused_before_its_body_is_sent(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("POST", "/reward", headers={"Content-Length": MAX_BODY_BYTES + 1})
        assert connection.getresponse().status == 413


def test_a_web_page_cannot_use_a_server_that_has_no_token(client):
    assert client.post("/reward", json=PLAIN, headers={"Origin": "null"}).status_code == 403


def test_a_token_is_checked_as_a_header_or_a_password(model):
    with closing(Merger(model.as_reward_func())) as merger:
        post = (client := TestClient(make_app(merger, "secret"))).post
        for header, status in (
            ("Bearer secret", 200),
            ("Bearer secre", 401),
            ("Basic a", 401),
            ("", 401),
        ):
            assert (
                post("/reward", json=PLAIN, headers={"Authorization": header}).status_code == status
            )
        assert post("/reward", json=PLAIN, auth=("any", "secret")).status_code == 200
        assert (
            post("/reward", content=iter([bytes(2**20)] * 17), auth=("", "secret")).status_code
            == 413
        )
        assert client.get("/health").status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_any_other_address_needs_a_token(host, monkeypatch, capsys):
    monkeypatch.delenv("PROBREWARD_TOKEN", raising=False)
    assert main(["serve", "--model", "absent", "--host", host]) == 1
    assert "Set PROBREWARD_TOKEN" in capsys.readouterr().err
