"""A chat completion's request, and what can be changed for a server that refuses it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from toolkit.errors import require
from toolkit.generation.chat import Settings
from toolkit.generation.roles import Entry, alternating, arguments_of, escaped, joined
from toolkit.generation.sampling import Sampling
from toolkit.models.remote.escape import escape, escape_result

LIMITS = ("max_tokens", "max_completion_tokens")
UNNOTICED = ("stream_options", "repeat_penalty", *LIMITS)  # others take their place
RESERVED = ("model", "messages", "tools", "stream", "n")
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # for a call made elsewhere


@dataclass(frozen=True)
class CallContext:
    """What came with a tool call, and what its server wants to see again."""

    extra_content: Any = None  # Gemini's thought signature
    reasoning_details: list[dict[str, Any]] = field(default_factory=list)  # the same, through OpenRouter
    reasoning_content: str = ""


@dataclass(frozen=True)
class ChatRequest:
    messages: list[Entry]
    tools: list[dict[str, Any]]
    options: dict[str, Any]  # ours, which can be given up
    fields: dict[str, Any]  # the user's, which cannot
    contexts: Mapping[str, CallContext]  # by the id of the call


@dataclass(frozen=True)
class Concessions:
    """A field is left out only while it has the value that was refused, which may have been the fault."""

    refused: dict[str, Any] = field(default_factory=dict)
    renamed: bool = False  # OpenAI's reasoning models know only the newer of `LIMITS`, and Ollama the older
    alternate: bool = False  # the server's template wants the user and the assistant by turns
    signed: bool = False  # it wants a thought signature with each round of calls
    reasoned: bool = False  # or their reasoning, as DeepSeek does
    effortless: bool = False  # it takes tools only with reasoning switched off
    toolless: bool = False  # or not at all

    def body(self, request: ChatRequest) -> dict[str, Any]:
        messages = request.messages
        shaped = alternating(messages, answering=True) if self.alternate else joined(messages)
        body = {"messages": [self._safe(message, request) for message in shaped], **self._kept(request)}
        if request.tools and not self.toolless:
            body |= {"tools": request.tools, "reasoning_effort": "none" if self.effortless else None}
        return {name: value for name, value in (body | request.fields).items() if value is not None}

    def after(self, complaint: str, request: ChatRequest) -> Concessions | None:
        """Those to try next, or None if nothing that is left to change would help."""
        if re.search(r"context[ _](length|size|window)", complaint, re.IGNORECASE):
            return None
        refused = self.body(request)
        return next((c for c in self._remedies(complaint, request) if c.body(request) != refused), None)

    def lost(self, request: ChatRequest) -> list[str]:
        """What of the request does not reach the model."""
        options = [name for name, value in request.options.items() if self.refused.get(name, ...) == value]
        tools = ["tools"] if self.toolless else ["reasoning beside tools"] if self.effortless else []
        return [name for name in options if name not in UNNOTICED] + (tools if request.tools else [])

    def _remedies(self, complaint: str, request: ChatRequest) -> Iterator[Concessions]:
        def says(pattern: str) -> bool:
            return bool(re.search(pattern, complaint, re.IGNORECASE))

        if says(r"thought.signature"):
            yield replace(self, signed=True)
        if says(r"reasoning_content"):
            yield replace(self, reasoned=True)
        if says(r"\bmax_tokens\b"):
            yield replace(self, renamed=True)
        for name, value in reversed(self._kept(request).items()):  # of top_p and temperature, one may stay
            if says(rf"\b{name}\b"):
                yield replace(self, refused=self.refused | {name: value})
        if says(r"reasoning_effort"):
            yield replace(self, effortless=self.effortless or says(r"\btools\b"))
        elif says(r"\btool(s|.choice)\b") and says(r"support|requires") and not says(r"tools\W\d|schema"):
            yield replace(self, toolless=True)  # a fault in one tool is no reason to answer without them all
        yield replace(self, alternate=True)

    def _kept(self, request: ChatRequest) -> dict[str, Any]:
        options = dict(request.options)
        limit = options.pop(LIMITS[0])
        if not request.fields.keys() & LIMITS:
            options[LIMITS[self.renamed]] = limit
        return {name: value for name, value in options.items() if self.refused.get(name) != value}

    def _safe(self, message: Entry, request: ChatRequest) -> Entry:
        content = (escape_result if message["role"] == "tool" else escape)(message["content"])
        contexts = [request.contexts.get(call["id"], CallContext()) for call in message.get("tool_calls", ())]
        if self.reasoned and message["role"] == "assistant":
            message = message | {"reasoning_content": escape("".join(c.reasoning_content for c in contexts))}
        if not contexts:
            return message | {"content": content}
        calls: list[dict[str, Any]] = []
        for call, context in zip(message["tool_calls"], contexts, strict=True):
            arguments = json.dumps(escaped(arguments_of(call), escape), ensure_ascii=False)
            function = {"name": escape(call["function"]["name"]), "arguments": arguments}
            extra = context.extra_content or (self.signed and not calls and UNSIGNED)
            calls.append(call | {"function": function} | ({"extra_content": extra} if extra else {}))
        if details := contexts[0].reasoning_details:
            message = message | {"reasoning_details": details}
        return message | {"content": content.strip() or None, "tool_calls": calls}


def options_of(settings: Settings, max_tokens: int | None) -> dict[str, Any]:
    """Fields beyond OpenAI's own go only when they were changed, since strict servers refuse them."""
    sampling = settings.sampling
    values: dict[str, Any] = {"stream_options": {"include_usage": True}, "max_tokens": max_tokens}
    values |= {"temperature": sampling.temperature, "top_p": sampling.top_p, "seed": sampling.seed}
    if sampling.top_k != Sampling().top_k:
        values["top_k"] = sampling.top_k
    if sampling.repetition_penalty != 1:  # vLLM's name, and llama.cpp's
        values["repetition_penalty"] = values["repeat_penalty"] = sampling.repetition_penalty
    return values


def fields_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """The chat model's part options as fields of a request. A name with dots is a path into objects."""
    fields: dict[str, Any] = {}
    for path, value in sorted(given.items()):
        *parents, name = path.split(".")
        require(path not in RESERVED, f"llm.{path} cannot be set, as the toolkit decides that field")
        broken = isinstance(value, str) and value.lstrip().startswith("{")
        require(
            not broken, f"llm.{path} is not valid JSON; quote it for the shell, or write llm.{path}.NAME="
        )
        holder = fields
        for parent in parents:
            require(isinstance(holder.get(parent, {}), dict), f"llm.{path} needs {parent} to be an object")
            holder[parent] = dict(holder.get(parent, {}))
            holder = holder[parent]
        holder[name] = value
    return fields
