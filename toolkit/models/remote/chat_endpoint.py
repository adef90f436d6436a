"""Any OpenAI-compatible chat endpoint as the cascade's chat model."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpx

from toolkit.errors import ModelError, require
from toolkit.events import End, Event, Step, Text, Token
from toolkit.generation.chat import Chat, make_room
from toolkit.generation.sampling import Sampling
from toolkit.models.options import EngineOptions
from toolkit.models.remote.address import address, public
from toolkit.models.remote.escape import escape
from toolkit.models.remote.event_stream import EventStream, Refused

KEY = "TOOLKIT_LLM_KEY"
TIMEOUT = httpx.Timeout(120, connect=10)  # seconds; a server may load its model on the first request
WAIT = 0.05  # seconds that one step waits for the server
UNKNOWN_ID = -1  # servers send text, not ids
BYTES_PER_TOKEN, TOKENS_PER_MESSAGE = 3, 6  # cautious guesses, for text that the server has not counted
ENDS = {"length": End("limit", "max_new_tokens"), "content_filter": End("invalid", "the server's filter")}


def load(options: EngineOptions) -> ChatEndpoint:
    return ChatEndpoint(options.llm_url or "", options.llm)


class ChatEndpoint:
    """A model on a server. `name` may be left out for the first that the server lists."""

    def __init__(self, url: str, name: str | None = None) -> None:
        base = httpx.URL(address(url, ("http", "https"), "/v1"))
        self._base = base.copy_with(path=base.path.removesuffix("/chat/completions"))
        self._key, self._tls = os.environ.get(KEY, "").strip(), httpx.create_ssl_context()
        require(self._key.isascii() and self._key.isprintable(), f"{KEY} holds characters that no key has")
        self.where = public(str(self._base))
        with self._explained():
            self.name, self.positions = self._choose(name)
        self.info = {"llm": self.name, "llm_url": self.where, "llm_backend": "remote"}

    def responder(self) -> RemoteResponder:
        return RemoteResponder(self)

    def complete(self, request: dict[str, Any]) -> Generator[tuple[str, str, int] | None, None, None]:
        """Each chunk's text, finish reason and count of prompt tokens, or None while waiting."""
        body = {"model": self.name, "stream": True, "stream_options": {"include_usage": True}, **request}
        finished = False
        with (
            self._explained(),
            closing(EventStream(self._client, self._url("chat/completions"), body)) as got,
        ):
            for data in got.data(WAIT):
                if data == b"[DONE]":
                    return
                chunk = _read_chunk(data) if data else None
                finished = finished or bool(chunk and chunk[1])
                yield chunk
            if not finished:
                raise httpx.ReadError("the stream ended before the reply did")

    def _choose(self, name: str | None) -> tuple[str, int | None]:
        """The model's name, and its context length if the server tells."""
        with self._client() as http:
            response = http.get(self._url("models"), timeout=TIMEOUT.connect)
        if not response.is_success:
            raise Refused(response.status_code, response.content)
        models = {str(model["id"]): model for model in response.json()["data"] or ()}
        if not (name := name or next(iter(models), None)):
            raise ModelError(f"the chat server at {self.where} lists no model; load one there")
        model = models.get(name) or models.get(f"{name}:latest")  # Ollama's default tag
        if model is None and models:
            raise ModelError(
                f"{self.where} has no model {name!r}; set --llm to one of {', '.join(models):.300}"
            )
        positions = model and (model.get("max_model_len") or (model.get("meta") or {}).get("n_ctx"))
        return name, int(positions) if positions else None

    def _client(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        return httpx.Client(headers=headers, timeout=TIMEOUT, verify=self._tls)

    def _url(self, path: str) -> httpx.URL:
        return self._base.copy_with(path=f"{self._base.path}/{path}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        server = f"the chat server at {self.where}"
        try:
            yield
        except Refused as error:
            said = _complaint(error.body, self._key)
            raise ModelError(
                f"{server} answered {error.status}: {said}; {_remedy(error.status, said)}"
            ) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ModelError(f"cannot reach {server} ({error}); start it, or correct --llm-url") from error
        except httpx.HTTPError as error:
            raise ModelError(f"lost {server} ({error}); check that it still runs, then ask again") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ModelError(f"{server} does not speak OpenAI's chat API; correct --llm-url") from error


class RemoteResponder:
    """Sends the whole history with each turn. Sizes are the server's last count, plus a guess."""

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self._endpoint = endpoint
        self._counted: list[dict[str, str]] = []  # the last request whose size the server told
        self._count = self.length = 0

    def prefill(self, chat: Chat, words: str) -> Iterator[Event]:
        kept = yield from self._fit(chat, None)
        self.length = self._size(_messages(kept, None)) if kept.history else 0

    def reply(self, chat: Chat, words: str) -> Iterator[Event]:
        kept = yield from self._fit(chat, words)
        settings, messages = kept.settings, _messages(kept, words)
        self.length, end = self._size(messages), End("finished")
        tokens = min(settings.max_new_tokens, settings.max_context - self.length)
        request = {"messages": messages, "max_tokens": tokens, **_sampling(settings.sampling)}
        with closing(self._endpoint.complete(request)) as chunks:
            for chunk in chunks:
                text, finish, count = chunk or ("", "", 0)
                end = ENDS.get(finish, end)
                if count:
                    self._counted, self._count = messages, count
                if text:
                    yield Token(UNKNOWN_ID, self.length)
                    self.length += 1
                    yield Text(text)
                else:
                    yield Step("chat server")
        yield (
            End("limit", "max_context") if end.reason == "limit" and tokens < settings.max_new_tokens else end
        )

    def close(self) -> None:
        self._counted, self._count, self.length = [], 0, 0

    def _fit(self, chat: Chat, words: str | None) -> Generator[Event, None, Chat]:
        chat = chat.within(self._endpoint.positions)
        return make_room(chat, lambda c: self._size(_messages(c, words)), answering=words is not None)

    def _size(self, messages: list[dict[str, str]]) -> int:
        known = len(self._counted)
        if messages[:known] == self._counted:
            return self._count + _guess(messages[known:])
        return math.ceil(_guess(messages) * max(1, self._count / _guess(self._counted)))


def _guess(messages: list[dict[str, str]]) -> int:
    return sum(TOKENS_PER_MESSAGE + len(m["content"].encode()) // BYTES_PER_TOKEN for m in messages)


def _messages(chat: Chat, words: str | None) -> list[dict[str, str]]:
    turns = [("system", chat.settings.system)] if chat.settings.system else []
    turns += [(message.role, message.text) for message in chat.history]
    turns += [] if words is None else [("user", words)]
    return [{"role": role, "content": escape(text)} for role, text in turns]


def _sampling(sampling: Sampling) -> dict[str, Any]:
    """Fields beyond OpenAI's own go only when they were changed, since strict servers refuse them."""
    values = {"temperature": sampling.temperature, "top_p": sampling.top_p, "seed": sampling.seed}
    if sampling.top_k != Sampling().top_k:
        values["top_k"] = sampling.top_k
    if sampling.repetition_penalty != 1:  # vLLM's name, and llama.cpp's
        values["repetition_penalty"] = values["repeat_penalty"] = sampling.repetition_penalty
    return values


def _read_chunk(data: bytes) -> tuple[str, str, int]:
    chunk = json.loads(data)
    if "choices" not in chunk and ("error" in chunk or "message" in chunk):
        raise Refused(500, data)
    choice = (chunk.get("choices") or [{}])[0]
    text = ((choice.get("delta") or {}).get("content") or "").encode(errors="replace").decode()
    return (
        text,
        str(choice.get("finish_reason") or ""),
        int((chunk.get("usage") or {}).get("prompt_tokens") or 0),
    )


def _complaint(body: bytes, key: str) -> str:
    """What a server said, on one line and without the key, which some repeat."""
    said: Any = body.decode(errors="replace")
    try:
        said = json.loads(said)
        said = said.get("error", said)
        said = said.get("message", said)
    except (ValueError, AttributeError):
        pass
    text = str(said).replace(key, "***") if key else str(said)
    return " ".join(text.split())[:300] or "no reason given"


def _remedy(status: int, said: str) -> str:
    if status in (401, 403):
        return f"put its API key in the environment variable {KEY}"
    if status < 400 or status in (404, 405):
        return "check --llm and --llm-url, which usually ends in /v1"
    if "context" in said.lower():
        return "lower --max-context, or give the server a longer context"
    return "try again, or see the server's log"
