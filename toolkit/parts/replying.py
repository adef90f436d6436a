"""Makes any plain `Replier` a cascade's chat model. It is given the whole history with each turn.

A replier may add to the protocol: `reply` may take `tools` (their JSON schemas) and `settings`, and may yield
`ToolCall`, `Notice`, `Step`, `Token`, `End` and `PromptTokens`; `positions` is its context length; and with
`waits = True` a server serves other callers while it blocks.
"""

from __future__ import annotations

import codecs
import inspect
import json
import math
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from toolkit.engine import Capabilities, Replier
from toolkit.errors import ModelError, ToolkitError, require
from toolkit.events import End, Event, Notice, Step, Text, Token, ToolCall
from toolkit.generation.chat import Chat
from toolkit.generation.eviction import make_room, require_fit
from toolkit.generation.roles import Entry, entries
from toolkit.generation.sampling import Sampling

UNKNOWN_ID = -1  # repliers give text, not ids
BYTES_PER_TOKEN, TOKENS_PER_MESSAGE = 3, 6  # cautious guesses, for text that the replier has not counted
WORD = re.compile(r"\S{1,16}")  # it has at least one token


@dataclass(frozen=True)
class PromptTokens:
    """The tokens in the messages that a replier was given, by its own count."""

    tokens: int


class ReplierModel:
    def __init__(self, replier: Replier, info: Mapping[str, str]) -> None:
        self.replier, self.info, self.name = replier, info, f"the chat model {info['llm']}"
        require(callable(getattr(replier, "reply", None)), f"{self.name} has no method reply(messages)")
        self.takes = {"tools", "settings"} & set(inspect.signature(replier.reply).parameters)
        waits = bool(getattr(replier, "waits", False))
        self.capabilities = Capabilities(endpoint=waits, tools="tools" in self.takes, measures=True)

    def adapter(self) -> ReplierAdapter:
        return ReplierAdapter(self)


class ReplierAdapter:
    """Sizes are the replier's last count, plus a guess."""

    def __init__(self, model: ReplierModel) -> None:
        self._model, self._takes_tools = model, model.capabilities.tools
        self._positions = getattr(model.replier, "positions", None)
        self._sampling = Sampling()  # the last that it was said to ignore
        self.close()

    def prefill(self, chat: Chat, words: str) -> Iterator[Event]:
        kept = yield from self._fit(chat, None)
        self.length = self._size(kept, None) if kept.history else 0

    def reply(self, chat: Chat, words: str) -> Iterator[Event]:
        chat = yield from self._fit(chat, words)
        settings, self.length = chat.settings, self._size(chat, words)
        if "settings" not in self._model.takes and settings.sampling != self._sampling:
            self._sampling = settings.sampling
            yield Notice(f"{self._model.name} takes no `settings`, so the sampling options do not reach it")
        room = min(settings.max_new_tokens, settings.max_context - self.length)
        end = yield from self._stream(replace(chat, settings=replace(settings, max_new_tokens=room)), words)
        yield End("limit", "max_context") if end.reason == "limit" and room < settings.max_new_tokens else end

    def require_fit(self, chat: Chat, what: str) -> None:
        require_fit(chat.within(self._positions), lambda c: self._size(c, None), what)

    def close(self) -> None:
        self._counted: list[Entry] = []  # the last messages whose size the replier told
        self._count = self.length = 0

    def _stream(self, chat: Chat, words: str) -> Generator[Event, None, End]:
        end, room, last = End("finished"), chat.settings.max_new_tokens, ""  # `last` is a word that may go on
        with closing(self._output(chat, words)) as items:
            for item in items:
                if isinstance(item, PromptTokens):
                    self._counted, self._count = self._messages(chat, words), item.tokens
                elif isinstance(item, End):
                    end = item
                elif isinstance(item, str):
                    found = list(WORD.finditer(last + item))
                    if text := item[: found[room].start() - len(last)] if len(found) > room else item:
                        yield from (self._token(), Text(text))
                    if len(found) > room:
                        return End("limit", "max_new_tokens")
                    last = "" if item[-1].isspace() else found[-1][0]
                    room -= len(found) - bool(last)
                else:
                    yield self._token() if isinstance(item, Token) else item
        yield Step("chat model")  # the step that follows a wait must not go on to the voice's work
        return end

    def _output(self, chat: Chat, words: str) -> Generator[str | Event | PromptTokens, None, None]:
        """What the replier gives, made plain. Closing this closes the replier's own generator."""
        replier, name, given = self._model.replier, self._model.name, None
        extras = {"tools": [tool.schema() for tool in chat.tools], "settings": chat.settings}
        waiting = [Step("chat model", waits=True)] if self._model.capabilities.endpoint else []
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        try:
            yield from waiting
            given = replier.reply(
                self._messages(chat, words), **{key: extras[key] for key in self._model.takes}
            )
            for index, item in enumerate(_deltas(given, name)):
                if waiting and not index:
                    yield Step("request")
                yield _checked(decoder.decode(item) if isinstance(item, bytes) else item, name)
                yield from waiting
        except ToolkitError:
            raise
        except Exception as error:
            raise ModelError(f"{name} failed: {type(error).__name__}: {error}") from error
        finally:
            if close := getattr(given, "close", None):
                close()

    def _token(self) -> Token:
        self.length += 1
        return Token(UNKNOWN_ID, self.length - 1)

    def _fit(self, chat: Chat, words: str | None) -> Generator[Event, None, Chat]:
        return make_room(
            chat.within(self._positions), lambda c: self._size(c, words), answering=words is not None
        )

    def _messages(self, chat: Chat, words: str | None) -> list[Entry]:
        """Without those of which nothing was said or heard, since many servers refuse them."""
        listed = entries(chat, words, self._takes_tools)
        return [e for e in listed if e["content"].strip() or e["role"] == "tool" or "tool_calls" in e]

    def _size(self, chat: Chat, words: str | None) -> int:
        messages, known = self._messages(chat, words), len(self._counted)
        if known and messages[:known] == self._counted:
            return self._count + _guess(messages[known:])
        schemas = [{"content": json.dumps(tool.schema())} for tool in chat.tools if self._takes_tools]
        scale = max(1, self._count / _guess(self._counted + schemas)) if known else 1
        return math.ceil(_guess(messages + schemas) * scale)


def _guess(messages: list[Entry]) -> int:
    texts = (message["content"] + str(message.get("tool_calls", "")) for message in messages)
    return sum(TOKENS_PER_MESSAGE + len(text.encode()) // BYTES_PER_TOKEN for text in texts)


def _deltas(given: object, name: str) -> Iterable[Any]:
    if isinstance(given, str | bytes | ToolCall):
        return [given]
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise ModelError(f"{name} must return text or yield pieces of it, not {type(given).__name__}")
    return given


def _checked(item: object, name: str) -> str | Event | PromptTokens:
    if item is None or (isinstance(item, str) and not item):  # as the clients of chat APIs give between texts
        return Step("chat model")
    if isinstance(item, str):
        return item.encode(errors="replace").decode()
    if isinstance(item, ToolCall) and not isinstance(item.arguments, str):
        return replace(item, arguments=json.dumps(item.arguments))
    if isinstance(item, ToolCall | Notice | Step | Token | End | PromptTokens):
        return item
    raise ModelError(f"{name} must yield pieces of text, not {type(item).__name__}")
