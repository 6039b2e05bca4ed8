"""A model behind an OpenAI-compatible endpoint as the judge, read from its replies."""

import os
import re
from collections.abc import Sequence

from probreward.elicitation.judging import NoAnswer
from probreward.elicitation.survey import printable

try:
    import openai
except ImportError as error:
    raise ValueError('An endpoint needs the openai extra: pip install ".[openai]"') from error

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_QUOTED = 200
_URL = re.compile(r"https?://([^\s/]+@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?")
# The whole reply must be a verdict: "A or B" and "A good question" are none.
_VERDICT = re.compile(
    r"(?:(?:the |my )?(?:final )?(?:answer|choice) (?:is )?)?(?:case )?([ab])"
    r"(?: is (?:the )?more (?:plausible|likely|probable))?"
)


class EndpointJudge:
    """Asks one question at a time, so that no paid answer waits in memory."""

    batch_size = 1

    def __init__(self, name: str, endpoint: str, timeout: float, retries: int) -> None:
        if not _URL.fullmatch(endpoint):
            raise ValueError("--endpoint is not a URL. Give one like http://localhost:8000/v1")
        self.name, self.retries = name, retries
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError(f"{KEY_VARIABLE} holds characters that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=endpoint,
            api_key=self._key or "none",  # local servers need none, but the client insists
            timeout=timeout,
            max_retries=retries,  # it backs off, and honours Retry-After
        )

    def __call__(self, prompts: Sequence[str]) -> list[float]:
        return [self._pick(prompt) for prompt in prompts]

    def _pick(self, prompt: str) -> float:
        for _ in range(1 + self.retries):
            if letter := read_verdict(reply := self._reply(prompt)):
                return float(letter == "a")
        raise NoAnswer(f"the reply {self._quote(reply)!r} names neither case alone.")

    def _reply(self, prompt: str) -> str:
        # Errors are raised `from None`, since a server may repeat the key in its message.
        try:
            (choice,) = self._client.chat.completions.create(
                model=self.name, messages=[{"role": "user", "content": prompt}]
            ).choices
            is_cut = choice.finish_reason in ("length", "content_filter")
            reply = choice.message.content or ""
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            remedy = f"Set {KEY_VARIABLE} to a key that may use this model."
            raise OSError(f"The endpoint refused: {self._quote(error)}. {remedy}") from None
        except openai.NotFoundError as error:
            remedy = "Check --model, and that --endpoint ends as its server says, often in /v1."
            raise OSError(f"The endpoint refused: {self._quote(error)}. {remedy}") from None
        except openai.OpenAIError as error:
            raise NoAnswer(self._quote(error)) from None
        except (AttributeError, TypeError, ValueError):
            raise NoAnswer("the reply is not a chat completion.") from None
        if is_cut:
            raise NoAnswer("the server cut the reply short.")
        return str(reply)

    def _quote(self, message: object) -> str:
        text = printable(str(message))
        return (text.replace(self._key, "[key]") if self._key else text)[:MAX_QUOTED]


def read_verdict(reply: str) -> str | None:
    """Return "a" or "b", or None if the reply says anything else. Reasoning is passed over."""
    words = re.findall(r"[^\W_]+|\?", reply.rpartition("</think>")[2].lower())
    found = _VERDICT.fullmatch(" ".join(words))
    return found[1] if found else None
