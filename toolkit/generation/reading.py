"""Reads a local model's tokens as text and tool calls."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from toolkit.errors import ModelError
from toolkit.events import Event, Text, ToolCall
from toolkit.generation.reasoning import CLOSING, OPENING
from toolkit.text.detokenizer import TextDeltaDecoder


class TextReader:
    """Leaves special tokens out, but for the tags of reasoning, by which the session drops that."""

    def __init__(self, tokenizer: Any, opening: str) -> None:
        self._decoder = TextDeltaDecoder(tokenizer, skip_special_tokens=True)
        self._tags = {tokenizer.convert_tokens_to_ids(tag): tag for tag in (OPENING, CLOSING)}
        self._tags.pop(tokenizer.unk_token_id, None)
        self._begun = OPENING if opening.rstrip().endswith(OPENING) else ""  # by the template itself

    def push(self, token: int) -> Iterator[Event]:
        text, self._begun = self._begun + (self._tags.get(token) or self._decoder.push([token])), ""
        if text:
            yield Text(text)

    def flush(self, whole: bool) -> Iterator[Event]:
        if text := self._decoder.flush():
            yield Text(text)


class ResponseReader:
    """Parses by a transformers response template, which knows the model's own form of calls and reasoning."""

    def __init__(self, tokenizer: Any, opening: str, template: Any, tools: list[dict[str, Any]]) -> None:
        self._parser = tokenizer.get_response_parser(template, prefix=opening, tools=tools, token_ids=True)

    def push(self, token: int) -> Iterator[Event]:
        try:
            yield from _read(self._parser.feed([token]))
        except (ValueError, LookupError, TypeError) as error:
            raise _unreadable(error) from error

    def flush(self, whole: bool) -> Iterator[Event]:
        """A reply that is not `whole` may stop in the middle of a call, which then does not count."""
        try:
            yield from _read(self._parser.finalize()[1])
        except (ValueError, LookupError, TypeError) as error:
            if whole:
                raise _unreadable(error) from error


def _read(regions: Iterable[dict[str, Any]]) -> Iterator[Event]:
    for region in regions:
        match region:
            case {"type": "region_chunk", "field": "content", "text": text} if text:
                yield Text(text)
            case {"type": "region_close", "field": "tool_calls", "value": calls}:
                for call in calls if isinstance(calls, list) else [calls]:
                    name, arguments = call["function"]["name"], call["function"].get("arguments", {})
                    text = (
                        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
                    )
                    yield ToolCall("", str(name), text)


def _unreadable(error: Exception) -> ModelError:
    return ModelError(f"the chat model wrote a tool call that cannot be read: {error!s:.200}")
