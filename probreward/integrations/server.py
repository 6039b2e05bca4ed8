"""Rewards over HTTP, in OpenRLHF's protocol and in a plain one."""

import asyncio
import base64
import binascii
import hmac
import json
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from probreward.data.records import Candidate
from probreward.integrations import openrlhf
from probreward.integrations.merging import Merger
from probreward.reward.reward_func import RewardFunc, Score

MAX_BODY_BYTES = 2**24
MAX_TEXTS = 4096
ReplyFn = Callable[[list[Score]], dict[str, Any]]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def make_app(merger: Merger, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)

    async def health(request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    async def reward(request: Request) -> JSONResponse:
        _authorise(request, token)
        body = await _body(request)
        try:
            candidates, reply_fn = _read(merger.reward_func, body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, str(error).encode(errors="replace").decode()) from error
        return JSONResponse(reply_fn(await asyncio.wrap_future(merger.submit(candidates))))

    app.add_route("/health", health, ["GET"])
    for path in ("/reward", "/get_reward"):
        app.add_route(path, reward, ["POST"])
    return app


def _authorise(request: Request, token: str | None) -> None:
    if token is None:
        # Any web page can make a browser post to loopback, but not without naming itself.
        if "origin" in request.headers:
            raise HTTPException(403, "Browsers need a token. Set PROBREWARD_TOKEN, and send it.")
        return
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    given = credentials.encode("latin-1")
    if scheme.lower() == "basic":  # what a URL's password becomes: OpenRLHF can set no header
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except binascii.Error:
            given = b""
    if not hmac.compare_digest(given, token.encode()):
        raise HTTPException(
            401, "Send the token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"}
        )


async def _body(request: Request) -> bytearray:
    too_large = HTTPException(
        413, f"The limit is {MAX_BODY_BYTES:,} bytes. Send fewer texts at once."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return body


def _read(rewards: RewardFunc, body: bytearray) -> tuple[list[Candidate], ReplyFn]:
    try:
        fields = json.loads(body)
    except ValueError as error:
        raise ValueError(f"The body is not valid JSON ({error}).") from error
    fields = fields if isinstance(fields, dict) else {}
    prompts, texts = fields.get("prompts"), fields.get("completions", fields.get("query"))
    if not (isinstance(texts, list) and isinstance(prompts, list | str)):
        raise ValueError(
            "Send an object with the lists `prompts` and `completions`, or `prompts` and `query`."
        )
    if len(texts) > MAX_TEXTS:
        raise HTTPException(413, f"The limit is {MAX_TEXTS:,} texts. Send fewer at once.")
    if "completions" in fields:
        return rewards.scorer.candidates(prompts, texts), _plain_reply
    return openrlhf.read_queries(rewards, texts, prompts), openrlhf.reply


def _plain_reply(scores: list[Score]) -> dict[str, Any]:
    return {
        "rewards": [score.reward for score in scores],
        "std": [score.std for score in scores],
        "in_support": [not score.outside_support for score in scores],
        "too_long": [bool(score.too_long) for score in scores],
    }
