"""One conversation with a chat endpoint, as a `Replier`."""

from __future__ import annotations

import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import httpx2

from toolkit.events import Notice, Step, ToolCall
from toolkit.generation.chat import Settings
from toolkit.generation.message import new_id
from toolkit.generation.roles import Entry
from toolkit.models.remote.chat_request import CallContext, ChatRequest, options_of
from toolkit.models.remote.chat_stream import Completion
from toolkit.models.remote.escape import unescape
from toolkit.models.remote.event_stream import DONE, Refused
from toolkit.parts.replying import PromptTokens

if TYPE_CHECKING:
    from toolkit.models.remote.chat_endpoint import ChatEndpoint

THOUGHT = 4096  # tokens for a model to reason in, beyond those of its answer
WAIT = 0.05  # seconds that one step waits for the server
WAITING = Step("chat server", waits=True)
BACKOFF = (0.25, 0.5, 1.0)  # seconds before each retry, unless the server names its own
MAX_DELAY = 10.0  # seconds of them in all; a listener waits no longer
TEMPLATE = re.compile(r"jinja|template|\broles?\b|unsupported", re.IGNORECASE)


class EndpointReplier:
    waits = True

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self._endpoint, self.positions = endpoint, endpoint.positions
        self._contexts: dict[str, CallContext] = {}
        self._told: set[str] = set()  # what the server was said to refuse

    def reply(
        self,
        messages: list[Entry],
        tools: list[dict[str, Any]] | None = None,
        settings: Settings | None = None,
    ) -> Iterator[Any]:
        ids = {call["id"] for message in messages for call in message.get("tool_calls", ())}
        self._contexts = {name: context for name, context in self._contexts.items() if name in ids}
        with self._endpoint.explained():
            completion = yield from self._ask(messages, tools or [], settings or Settings())
        end = completion.close()
        yield from completion.release()
        shared = CallContext(None, completion.signatures, completion.thought)
        for call in completion.calls:
            name = new_id() if call["id"] in ("", *ids, *self._contexts) else call["id"]
            self._contexts[name], shared = replace(shared, extra_content=call["extra_content"]), CallContext()
            yield ToolCall(name, call["name"], unescape(call["arguments"]) or "{}")
        yield end

    def _ask(
        self, messages: list[Entry], tools: list[dict[str, Any]], settings: Settings
    ) -> Generator[Any, None, Completion]:
        """Until the model has written something, a busy or fussy server is asked again."""
        endpoint, conceded, delays = self._endpoint, self._endpoint.conceded, list[float]()
        while True:
            options = options_of(settings, self._max_tokens(settings))
            request = ChatRequest(messages, tools, options, endpoint.fields, self._contexts)
            completion = Completion(endpoint.reasoning, settings.max_new_tokens)
            try:
                yield from self._read(conceded.body(request), completion)
                if not completion.cramped:
                    break
            except Refused as error:
                if completion.begun:
                    raise
                endpoint.reasoning.used |= "'max_completion_tokens' instead" in error.body
                # llama.cpp answers 500 to messages that its template refuses.
                fussy = error.status in (400, 422) or (error.status == 500 and TEMPLATE.search(error.body))
                if fussy and (further := conceded.after(error.body, request)):
                    conceded = further
                else:
                    delays.append(_delay(error, delays))
                    yield from _pause(delays[-1])
        endpoint.conceded = replace(conceded, toolless=False)  # each reply offers its tools
        if lost := [name for name in conceded.lost(request) if name not in self._told]:
            self._told.update(lost)
            yield Notice(
                f"the chat server at {endpoint.where} refuses {', '.join(lost)}, so it answers without"
            )
        return completion

    def _max_tokens(self, settings: Settings) -> int | None:
        """None where the server's context is the nearer limit, since vLLM refuses to be asked for more."""
        if not self._endpoint.reasoning.used:
            return settings.max_new_tokens
        cramped = self.positions and self.positions < settings.max_context + THOUGHT
        return None if cramped else settings.max_new_tokens + THOUGHT

    def _read(self, body: dict[str, Any], completion: Completion) -> Iterator[Any]:
        """Text goes out whenever nothing more has come, since a `</think>` may still take it back."""
        done = False
        echoes = any(context != CallContext() for context in self._contexts.values())
        with closing(self._endpoint.complete(body, WAIT)) as stream:
            for data in stream:
                if not data:
                    yield from completion.release()
                    yield WAITING
                elif not (done := done or data == DONE):
                    # Reasoning that is sent back is in the server's count, but is no part of the history.
                    yield from (
                        i for i in completion.read(data) if not (echoes and isinstance(i, PromptTokens))
                    )
                if completion.cramped or completion.cut:
                    return
        if not (done or completion.finish):
            raise httpx2.ReadError("the stream ended before the reply did")


def _delay(error: Refused, earlier: list[float]) -> float:
    """Seconds until the next try. Raises `error` if there is to be none."""
    if (error.status != 429 and error.status < 500) or len(earlier) == len(BACKOFF):
        raise error
    delay = BACKOFF[len(earlier)] if error.retry_after is None else error.retry_after
    if sum(earlier) + delay > MAX_DELAY:
        raise error
    return delay


def _pause(seconds: float) -> Iterator[Step]:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0:
        yield WAITING
        time.sleep(min(left, WAIT))
