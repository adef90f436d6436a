"""Reads the chunks of a streamed chat completion, and learns from them how the model reasons."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolkit.events import End, Token
from toolkit.generation.reasoning import CLOSING, OPENING, ReasoningFilter
from toolkit.models.remote.event_stream import Refused
from toolkit.parts.replying import UNKNOWN_ID, PromptTokens

ENDS = {"length": End("limit", "max_new_tokens"), "content_filter": End("invalid", "the server's filter")}
FAILURES = ("error", "abort")  # vLLM's finish reasons for a request that it gave up
THOUGHTS = ("reasoning_content", "reasoning")  # as llama.cpp names the field, and as Ollama and vLLM do
# Names of models whose reasoning shows no sign before it has done harm.
UNSEEN = re.compile(r"gemini|reason|think", re.IGNORECASE)
UNOPENED = re.compile(r"\br1\b|qwq|thinking|qwen3\.\d|minimax-m", re.IGNORECASE)


@dataclass
class Reasoning:
    """What is known of one model."""

    used: bool  # it reasons, and so needs more tokens than its answer does
    unopened: bool  # its template opens `<think>`, so its text is no answer before `</think>`

    @classmethod
    def guess(cls, names: str, fields: str) -> Reasoning:
        """From the names of the model, and of the fields that the user adds to a request."""
        unopened = bool(UNOPENED.search(names))
        return cls(unopened or bool(UNSEEN.search(f"{names} {fields}")), unopened)


class Completion:
    """`limit` is the longest answer, in tokens. Text waits for `release`."""

    def __init__(self, reasoning: Reasoning, limit: int) -> None:
        self.begun = False  # the model has written something, so that asking again would repeat it
        self.released = False  # some of its text has gone out
        self.cut = False  # it was given room to reason, and its answer has run into that
        self.finish = ""
        self.calls: list[dict[str, Any]] = []
        self.thought = ""
        self.signatures: list[dict[str, Any]] = []  # OpenRouter's, for the whole message
        self._reasoning, self._limit = reasoning, limit
        self._roomy, self._unopened = reasoning.used, reasoning.unopened
        self._filter = ReasoningFilter()
        self._texts: list[str] = []
        self._sent = 0  # of the texts

    @property
    def cramped(self) -> bool:
        """Whether it had better be asked again, with room to reason."""
        learnt = self._reasoning.used and not self._roomy
        return learnt and not self.released and self.finish in ("", "length")

    def read(self, data: str) -> Iterator[Token | PromptTokens]:
        chunk = json.loads(data)
        if chunk.get("error") or ("choices" not in chunk and "message" in chunk):
            raise Refused(500, data)
        choice = (chunk.get("choices") or [{}])[0]
        delta, usage = choice.get("delta") or {}, chunk.get("usage") or {}
        self.finish = str(choice.get("finish_reason") or self.finish)
        if not self._take(delta) and any(map(delta.get, ("content", "tool_calls", *THOUGHTS))):
            self.begun = True
            yield Token(UNKNOWN_ID)
        if self.finish in FAILURES:
            raise Refused(500, f"it gave the reply up, with the reason {self.finish!r}")
        # A token has at least one byte, so a shorter answer that meets the limit lost tokens to something.
        short = self.finish == "length" and len("".join(self._texts).encode()) < self._limit
        self._reasoning.used |= short or bool(self._filter.first_tag) or _counts_reasoning(usage)
        if tokens := usage.get("prompt_tokens"):
            yield PromptTokens(int(tokens))

    def release(self) -> Iterator[str]:
        """The text that has come, unless it may still prove to be reasoning."""
        while not self._doubtful and self._sent < len(self._texts):
            self.released, self._sent = True, self._sent + 1
            yield self._texts[self._sent - 1]

    def close(self) -> End:
        """Call `release` once more afterwards."""
        self._texts += filter(None, [self._filter.flush()])
        if self._texts and self.finish != "length":
            self._reasoning.unopened, self._unopened = self._filter.first_tag == CLOSING, False
        return ENDS.get("length" if self.cut else self.finish, End("finished"))

    @property
    def _doubtful(self) -> bool:
        return self._unopened and not self._filter.first_tag

    def _take(self, delta: dict[str, Any]) -> bool:
        """Whether it has words of the answer."""
        for piece in delta.get("tool_calls") or ():
            self._gather(piece)
        details = delta.get("reasoning_details") or ()
        self.signatures += [detail for detail in details if detail.get("type") == "reasoning.encrypted"]
        if thought := next(filter(None, map(delta.get, THOUGHTS)), ""):
            self.thought += str(thought)
            self._filter.first_tag = self._filter.first_tag or OPENING  # the server has taken the tags off
        tagged = self._filter.first_tag
        text = self._filter.push(_text(delta.get("content") or delta.get("refusal") or ""))
        if self._filter.first_tag == CLOSING and not tagged:
            self._reasoning.unopened = True
            self._texts, self._sent = [CLOSING] if self.released else [], 0  # the session drops what went out
        if text:
            self.begun = True
            self.cut = self._roomy and not self._doubtful and len(self._texts) >= self._limit
            self._texts += [] if self.cut else [text]
        return bool(text)

    def _gather(self, piece: dict[str, Any]) -> None:
        """A call's pieces share an index. Some servers send whole calls under one index, with their ids."""
        index, name, function = piece.get("index"), str(piece.get("id") or ""), piece.get("function") or {}
        call = next((call for call in reversed(self.calls) if call["index"] == index), None)
        if call is None or (function.get("name") and (index is None or name not in ("", call["id"]))):
            self.calls.append(call := {"index": index, "id": name, "name": "", "arguments": ""})
        arguments = function.get("arguments") or ""
        call["name"] = call["name"] or function.get("name") or ""
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
        call["extra_content"] = piece.get("extra_content") or call.get("extra_content")


def _counts_reasoning(usage: dict[str, Any]) -> bool:
    """Gemini counts it only in the total."""
    prompt, answer, total = (usage.get(f"{part}_tokens") or 0 for part in ("prompt", "completion", "total"))
    details = usage.get("completion_tokens_details") or {}
    return bool(details.get("reasoning_tokens") or total > prompt + answer > 0)


def _text(content: str | list[dict[str, Any]]) -> str:
    """Some servers send a list of parts, of which the reasoning has another type."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text")
