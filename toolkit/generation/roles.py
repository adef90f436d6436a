"""A chat as the list of roles and contents that chat models take, whatever order its history is in."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from toolkit import languages
from toolkit.generation.chat import Chat
from toolkit.generation.message import Call, Message

Entry = dict[str, Any]  # `role` and `content`, and `tool_calls` or `tool_call_id` as OpenAI has them
NO_RESULT = "There is no result yet."
UNTOLD = "The user has not been told what the tool returned. Tell them in your reply."
NO_WORDS = "(The user is listening.)"  # for templates that need the user to speak first and last


def entries(chat: Chat, words: str | None, tools: bool) -> list[Entry]:
    """The history, then the user's `words` unless they are None. For a model without `tools`, calls are text.

    Where the user said nothing, a reply's own instructions take their place, since models answer users.
    """
    given = [chat.settings.system, *(message.text for message in chat.history[: chat.pinned])]
    if (language := languages.find(chat.language)) and language.code != "en":
        given.append(language.instruction)
    listed = _entry("system", "\n\n".join(filter(None, given)))
    listed += _history(chat.history[chat.pinned :], tools)
    if words and chat.history and chat.history[-1].role == "tool" and chat.history[-1].turn:
        listed += _entry("system", UNTOLD)
    if words is not None:
        listed += _entry("system" if words else "user", chat.instructions) + _entry("user", words)
    return listed


def alternating(listed: list[Entry], answering: bool, system: bool = True) -> list[Entry]:
    """For strict templates: a system message if they have that role, then user and assistant by turns."""
    first = listed[:1] if system and listed and listed[0]["role"] == "system" else []
    turns = joined([e | {"role": "user"} if e["role"] == "system" else e for e in listed[len(first) :]])
    if not turns or turns[0]["role"] != "user":
        turns[:0] = _entry("user", NO_WORDS)
    if answering and turns[-1]["role"] == "assistant":
        turns += _entry("user", NO_WORDS)
    return first + turns


def joined(listed: list[Entry]) -> list[Entry]:
    """With neighbours of one role made into one message."""
    turns: list[Entry] = []
    for entry in listed:
        if turns and turns[-1]["role"] == entry["role"] != "tool":
            entry = entry | {"content": "\n\n".join(filter(None, [turns.pop()["content"], entry["content"]]))}
        turns.append(entry)
    return turns


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    """Empty if the model wrote no JSON object: servers and templates would refuse the whole history."""
    try:
        return dict(json.loads(call["function"]["arguments"]))
    except (ValueError, TypeError, RecursionError):
        return {}


def escaped(value: Any, escape: Callable[[str], str]) -> Any:
    """A copy of a JSON value with every string escaped."""
    if isinstance(value, dict):
        return {escape(name): escaped(item, escape) for name, item in value.items()}
    if isinstance(value, list):
        return [escaped(item, escape) for item in value]
    return escape(value) if isinstance(value, str) else value


def _history(messages: tuple[Message, ...], tools: bool) -> list[Entry]:
    """Servers demand a result right after each call, and models answer what comes last.

    So a call whose result came after later turns is shown where that came.
    """
    rounds: list[tuple[Message, dict[Call, str]]] = []  # each message, and its calls with their results
    for message in messages:
        if message.role != "tool":
            rounds.append((message, dict.fromkeys(message.calls, NO_RESULT)))
            continue
        made = [(results, call) for _, results in rounds for call in results if call.id == message.call_id]
        if not made:
            rounds.append((Message("system", f"A tool returned: {message.text}"), {}))
            continue
        results, call = made[-1]
        if results is not rounds[-1][1]:
            del results[call]
            rounds.append((Message("assistant", "", calls=(call,)), {}))
        rounds[-1][1][call] = message.text
    return [entry for message, results in rounds for entry in _entries_of(message, results, tools)]


def _entries_of(message: Message, results: dict[Call, str], tools: bool) -> list[Entry]:
    """A message with its calls, and then each call's result."""
    if not message.calls:
        return [{"role": message.role, "content": message.text}]
    if not (tools and results):
        told = (f"The tool {c.name} was given {c.arguments} and returned: {r}" for c, r in results.items())
        return _entry("assistant", message.text) + [{"role": "system", "content": words} for words in told]
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in results
    ]
    answers = [{"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results.items()]
    return [{"role": "assistant", "content": message.text, "tool_calls": calls}, *answers]


def _entry(role: str, content: str) -> list[Entry]:
    return [{"role": role, "content": content}] if content else []
