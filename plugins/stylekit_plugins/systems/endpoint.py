"""A chat model behind a server."""

import os
import re
import weakref
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

import stylekit
from stylekit import Candidate, NoRewrite, Style
from stylekit_plugins.systems.prompting import PROMPT, Messages, Prompting, usable

# What servers say of a request that fails because of its own text, where others would not.
OF_THE_TEXT = {
    "refused": re.compile(r"content.(filter|policy)", re.I),
    "too long": re.compile(r"context.(length|size|window)|prompt is too long", re.I),
}


# A recipe is copied into its run folder, so these three refuse a key, and do not repeat it.
def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise stylekit.StylekitError("Expected an address such as http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or parts.query:
        raise stylekit.StylekitError("It may hold no password and no query. Use api_key_env.")
    return url


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or (len(name) > 24 and not name.isupper()):
        raise stylekit.StylekitError("Give the name of the variable that holds the key.")
    return name


def _fields(request: dict[str, Any] | None) -> dict[str, Any] | None:
    if any(re.search(r"api.?key|secret|authorization", name, re.I) for name in request or ()):
        raise stylekit.StylekitError("It may hold no key. Use api_key_env.")
    return request


class Endpoint(Prompting):
    """Asks any OpenAI-compatible server, with the prompts of `chat`.

    Answers are kept in stylekit's cache, by the address, the model and the whole request, so no
    run pays for one twice. The key is never written anywhere.

    Options:
        base_url: Requests go to BASE_URL/chat/completions.
        model: The server's name for the model.
        api_key_env: The environment variable that holds the key, if the server wants one.
        prompt: The user's turn, with {text}, and perhaps {style} and {examples}.
        system_prompt: A turn before the others.
        descriptions: What {style} becomes for each style. By default, its name.
        examples: How many of the most similar training examples to show.
        temperature: Above 0, the run's seed is sent too. With false, it is the server's.
        max_tokens: The longest answer. With false, it is the server's.
        request: Further fields of each request, such as reasoning_effort.
        attempts: The most times to ask for an answer that comes back empty.
        candidates: Answers for rerankers to choose among. All but the first are sampled.
        concurrency: Requests at a time.
        retries: Of a request that times out, or that the server is too busy for.
        timeout: Seconds to wait for each answer.
    """

    free_options = ("api_key_env", "concurrency", "retries", "timeout")
    guarded_options = ("base_url", "api_key_env")

    def __init__(
        self,
        context: stylekit.Context,
        *,
        base_url: Annotated[str, AfterValidator(_address)],
        model: str,
        api_key_env: Annotated[str, AfterValidator(_variable)] = "OPENAI_API_KEY",
        prompt: str = PROMPT,
        system_prompt: str | None = None,
        descriptions: dict[str, str] | None = None,
        examples: NonNegativeInt = 0,
        temperature: NonNegativeFloat | None = 0.0,
        max_tokens: PositiveInt | None = 1024,
        request: Annotated[dict[str, Any] | None, AfterValidator(_fields)] = None,
        attempts: PositiveInt = 1,
        candidates: PositiveInt = 1,
        concurrency: Annotated[int, Field(ge=1, le=128)] = 8,
        retries: NonNegativeInt = 5,
        timeout: PositiveInt = 300,
    ) -> None:
        super().__init__(prompt, system_prompt, descriptions, examples)
        self.url = base_url.rstrip("/")
        self.model = model
        self.variable = api_key_env
        sampling = {"temperature": temperature, "max_tokens": max_tokens}
        self.fields = {key: value for key, value in sampling.items() if value is not None}
        self.fields |= request or {}
        self.seed = context.seed
        self.samples = candidates
        self.attempts = attempts
        self.concurrency = concurrency
        self.retries = retries
        self.timeout = timeout
        self.used = Counter[str]()

    @cached_property
    def client(self) -> Any:
        """The OpenAI client, which is made on first use and follows no redirects."""
        if not find_spec("openai"):
            raise stylekit.StylekitError(
                "It needs the extra [openai]. In stylekit's clone, run: pip install '.[openai]'"
            )
        if not re.fullmatch(r"[!-~]*", self._key):
            raise stylekit.StylekitError(
                f"The key in {self.variable} has white space or a character beyond ASCII."
            )
        import openai

        client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",  # or the client would look for a key of its own
            max_retries=self.retries,  # it waits as Retry-After says, up to two minutes
            timeout=self.timeout,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        weakref.finalize(self, client.close)
        return client

    def rewrite(self, texts: Sequence[str], to: Style) -> list[str]:
        return [candidates[0].text for candidates in self._candidates(texts, to, 1)]

    def candidates(self, texts: Sequence[str], to: Style) -> list[list[Candidate]]:
        return self._candidates(texts, to, self.samples)

    def statistics(self) -> dict[str, float]:
        """Count the tokens of every answer used. `paid_tokens` leaves out the cached answers."""
        return dict(self.used)

    def _candidates(self, texts: Sequence[str], to: Style, count: int) -> list[list[Candidate]]:
        requests = [
            self._request(self.messages(text, to, shown), sample)
            for text, shown in zip(texts, self.nearest(texts, to), strict=True)
            for sample in range(count)
        ]
        self.client  # noqa: B018  (made once, before the threads)
        pool = ThreadPoolExecutor(self.concurrency)
        candidates = []
        progress = stylekit.Progress("Answering a group of prompts", len(requests))
        try:
            for index, (answer, paid) in enumerate(pool.map(self._answer, requests)):
                tokens = answer["tokens"]
                self.used.update(tokens, paid_tokens=sum(tokens.values()) if paid else 0)
                source = texts[index // count]
                failure = answer["failure"]
                text = (
                    NoRewrite(source, failure)
                    if failure
                    else self.taken_from(answer["text"], source, to)
                )
                candidates.append(Candidate(text))
                progress.advance()
        finally:
            pool.shutdown(cancel_futures=True)  # those on their way still reach the cache
        return [
            usable(candidates[first : first + count]) for first in range(0, len(candidates), count)
        ]

    def _request(self, messages: Messages, sample: int) -> dict[str, Any]:
        fields = dict(self.fields)
        if sample and fields.get("temperature") == 0:
            fields["temperature"] = 1.0
        if fields.get("temperature") != 0:
            fields.setdefault("seed", (1000 * self.seed + sample) % 2**31)
        return {
            "model": self.model,
            "messages": messages,
            "extra_body": dict(sorted(fields.items())),
        }

    def _answer(self, request: dict[str, Any]) -> tuple[dict[str, Any], bool]:
        """Return a request's answer, and whether it came from the server and not the cache."""
        posted = []

        def post() -> dict[str, Any]:
            posted.append(request)
            return self._post(request)

        for attempt in range(self.attempts):
            answer = stylekit.cached("answers", [self.url, request, attempt], post)
            if answer["text"].strip() or answer["failure"]:
                break
        return answer, bool(posted)

    def _post(self, request: dict[str, Any]) -> dict[str, Any]:
        import openai

        try:
            response = self.client.chat.completions.create(**request)
            choice = response.choices[0]
            text = self._without_key(choice.message.content or "")
            finish_reason = choice.finish_reason
        except openai.APIError as error:
            for failure, pattern in OF_THE_TEXT.items():
                if isinstance(error, openai.BadRequestError) and pattern.search(str(error.body)):
                    return {"text": "", "failure": failure, "tokens": {}}
            # Not chained, since a server may repeat the key in its message.
            raise stylekit.StylekitError(self._explained(error)) from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise stylekit.StylekitError(
                f"{self.url}/chat/completions did not answer with a chat completion. "
                "Most addresses end in /v1."
            ) from None
        refused = finish_reason == "content_filter" or getattr(choice.message, "refusal", None)
        failure = ""
        if refused:
            failure = "refused"
        elif finish_reason == "length":
            failure = "cut off"
        kinds = "prompt_tokens", "completion_tokens"
        tokens = {kind: getattr(response.usage, kind, 0) or 0 for kind in kinds}
        return {"text": text, "failure": failure, "tokens": tokens}

    def _explained(self, error: Exception) -> str:
        advice = "The answers so far are in the cache."
        if getattr(error, "status_code", None) in (401, 403):
            advice = f"Check the key in {self.variable}." if self._key else f"Set {self.variable}."
        reason = self._without_key(str(error.__cause__ or error))
        return f"{self.url} gave no answer: {reason[:400]}\n{advice}"

    @property
    def _key(self) -> str:
        return os.environ.get(self.variable, "").strip()

    def _without_key(self, text: str) -> str:
        # A shorter one is a stand-in such as "none", and may be an ordinary word.
        return text.replace(self._key, "[the key]") if len(self._key) >= 8 else text
