"""Sending one conversation to an OpenAI-compatible server, and reading how its answer ended."""

import logging
import os
import re
import time
import weakref
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import stylekit
from stylekit_plugins.systems.prompting import Messages

Json = dict[str, Any]

# The values of `finish_reason` by which servers say that the model finished its answer.
GOOD_ENDINGS = {"stop", "eos", "eos_token", "end_turn", "stop_sequence"}
BAD_ENDINGS = {"length": "cut off", "content_filter": "refused"}  # any other is "broken off"
# What servers say of a request that fails because of its own text, where others would not.
OF_THE_TEXT = {
    "refused": re.compile(r"content.(filter|policy)|invalid_prompt|moderation|flagged", re.I),
    "too long": re.compile(r"context.(length|size|window)|prompt is too long", re.I),
}
REJECTIONS = (400, 403, 413, 422, 451)  # the statuses that may be about one request's text
REJECTED = "rejected"  # the reason for a rejection that says nothing of the kind
# The only headers that go to a server other than OpenAI's, beside the recipe's own key.
PLAIN_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
}
log = logging.getLogger("stylekit")


class NoAnswer(Exception):
    """The server gave one request no whole answer, though it may answer others."""

    def __init__(self, reason: str, message: str = "") -> None:
        self.reason = reason  # a word or two, for a `NoRewrite`
        self.message = message  # what the server said


class Server:
    """A chat model's server. Several threads may ask it at once.

    Args:
        url: Requests go to URL/chat/completions.
        key_variable: The environment variable that holds its key. With None, OpenAI's own address
            gets OPENAI_API_KEY, and any other gets no key.
        retries: Of a request that times out, or that the server is too busy for.
        timeout: Seconds to wait for each answer.
    """

    def __init__(self, url: str, key_variable: str | None, retries: int, timeout: int) -> None:
        if not find_spec("openai"):
            raise stylekit.StylekitError(
                "It needs the extra [openai]. In stylekit's clone, run: pip install '.[openai]'"
            )
        import openai

        self.url = url
        self.retries = retries
        self.is_openai = is_openai(url)
        self.key_variable = key_variable or ("OPENAI_API_KEY" if self.is_openai else "")
        self._key = os.environ.get(self.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise stylekit.StylekitError(
                f"The key in {self.key_variable} has white space or a character beyond ASCII."
            )
        self._refused_fields: set[str] = set()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # or the client would look for a key of its own
            max_retries=retries,  # it waits as Retry-After says, up to two minutes
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [self._keep_secrets]}
            ),
        )
        weakref.finalize(self, self._client.close)

    def complete(self, messages: Messages, fields: Json) -> Json:
        """Return the "text" of the model's answer, and the "tokens" that it used.

        Args:
            messages: The conversation.
            fields: The rest of the request, such as "model" and "temperature".

        Raises:
            NoAnswer: If this request was refused, or its answer is not known to be whole.
        """
        import openai

        busy = 0
        while True:
            sent = self._accepted(fields)
            try:
                reply = self._client.post(
                    "/chat/completions", body={"messages": messages, **sent}, cast_to=object
                )
            except openai.APIStatusError as error:
                self._check_rejection(error.status_code, str(error.body), sent)
                continue
            except openai.APIError as error:
                raise self.error(str(error.__cause__ or error)) from None
            # A server that passes requests on reports the other's errors under the status 200.
            fault = reply.get("error") if isinstance(reply, dict) else None
            if not fault:
                return self._answer_in(reply)
            status = fault.get("code") if isinstance(fault, dict) else None
            _check_text(str(fault))
            if status in REJECTIONS or busy == self.retries:
                self._check_rejection(status, str(fault), sent)
            else:
                time.sleep(0.5 * 2**busy)
                busy += 1

    def error(self, message: str, about_the_key: bool = False) -> stylekit.StylekitError:
        """Return the error that stops a run, given what the server said."""
        advice = "The answers so far are in the cache."
        if about_the_key and self._key:
            advice = f"Check the key in {self.key_variable}."
        elif about_the_key and self.key_variable:
            advice = f"Set {self.key_variable}."
        elif about_the_key:
            advice = "If it wants a key, name the variable that holds one in api_key_env."
        message = self._without_key(message)[:400]
        return stylekit.StylekitError(f"{self.url} gave no answer: {message}\n{advice}")

    def _accepted(self, fields: Json) -> Json:
        """Put a request's fields in the form that this server takes."""
        accepted = {name: fields[name] for name in fields if name not in self._refused_fields}
        if "max_tokens" in fields and "max_tokens" not in accepted:
            accepted["max_completion_tokens"] = fields["max_tokens"]
        return accepted

    def _check_rejection(self, status: Any, message: str, sent: Json) -> None:
        """Raise the error that a rejection means, or return if another form is worth sending."""
        message = self._without_key(f"{status}: {message}")
        if status not in REJECTIONS:
            # Not chained, since a server may repeat the key in its message.
            raise self.error(message, about_the_key=status == 401) from None
        _check_text(message)
        # Reasoning models refuse these. Any other temperature is one that the user chose.
        spare = ["max_tokens", "seed"] + ["temperature"] * (sent.get("temperature") in (0, 1))
        refused = {name for name in spare if name in sent and re.search(rf"\b{name}\b", message)}
        if not refused:
            raise NoAnswer(REJECTED, message) from None
        is_new = refused - self._refused_fields - {"max_tokens"}
        self._refused_fields |= refused
        for name in sorted(is_new):
            log.warning(f"{self.url} takes no {name}, so its answers may not be repeatable.")

    def _answer_in(self, reply: Any) -> Json:
        try:
            if reply["choices"] == []:  # as some servers answer a prompt that they filter
                raise NoAnswer("refused")
            choice = reply["choices"][0]
            ending = str(choice.get("finish_reason")).lower()
            if (choice.get("message") or {}).get("refusal"):
                raise NoAnswer("refused")
            if ending not in GOOD_ENDINGS or choice.get("error"):
                raise NoAnswer(BAD_ENDINGS.get(ending, "broken off"))
            text = choice["message"].get("content") or ""
            if isinstance(text, list):  # its other parts are reasoning
                text = "".join(part["text"] for part in text if part["type"] == "text")
            text = text.encode(errors="replace").decode()  # JSON can hold half of a character
            if not text.strip():
                raise NoAnswer("empty")
            usage = reply.get("usage") or {}
            tokens = {kind: usage.get(kind) or 0 for kind in ("prompt_tokens", "completion_tokens")}
        except (AttributeError, LookupError, TypeError):
            raise stylekit.StylekitError(
                f"{self.url}/chat/completions did not answer with a chat completion. "
                "Most addresses end in /v1."
            ) from None
        return {"text": self._without_key(text), "tokens": tokens}

    def _keep_secrets(self, request: Any) -> None:
        """Remove the headers that the client makes from variables such as OPENAI_ORG_ID."""
        if not self.is_openai:
            for name in set(request.headers) - PLAIN_HEADERS:
                del request.headers[name]
            request.headers["Authorization"] = f"Bearer {self._key or 'none'}"

    def _without_key(self, text: str) -> str:
        # A shorter one is a stand-in such as "none", and may be an ordinary word.
        return text.replace(self._key, "[the key]") if len(self._key) >= 8 else text


def _check_text(message: str) -> None:
    """Raise `NoAnswer` if a server's error is about the request's own text."""
    for reason, pattern in OF_THE_TEXT.items():
        if pattern.search(message):
            raise NoAnswer(reason) from None


def is_openai(url: str) -> bool:
    """Say whether an address is OpenAI's own, or that of one of its regions, over HTTPS."""
    parts = urlsplit(url)
    return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")
