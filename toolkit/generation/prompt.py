"""A chat as token ids, through the model's own chat template."""

from __future__ import annotations

import functools
import re
from bisect import bisect_right
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from jinja2 import TemplateError

from toolkit.errors import ModelError
from toolkit.events import ToolCall
from toolkit.generation.chat import Chat
from toolkit.generation.message import new_id
from toolkit.generation.reading import ResponseReader, TextReader
from toolkit.generation.roles import Entry, alternating, arguments_of, entries, escaped
from toolkit.generation.tools import Tool

HOLE = "\ue000"  # a private-use character, which stands in for content while the template runs
JOINT = "\u200b"  # a zero-width space
FORMS = ("qwen2", "qwen3_5", "gemma4")  # model types whose form of tool call transformers can read
PROBE = "a_probe"  # a tool's name


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    kinds: list[str]  # of each id: system, user, assistant or template


class ChatTemplate:
    """Renders chats for one tokenizer. Messages stay text: none can spell a special token.

    Tools need a `model_type`, by which transformers knows the form of calls where the tokenizer does not.
    """

    def __init__(self, tokenizer: Any, model_type: str | None = None) -> None:
        if not getattr(tokenizer, "chat_template", None):
            raise ModelError(
                f"{tokenizer.name_or_path} has no chat template; choose an instruction-tuned model"
            )
        self.tokenizer, self._model_type = tokenizer, model_type
        added = tokenizer.added_tokens_decoder.values()
        special = [t.content for t in added if t.special or re.fullmatch(r"<.+>|\[.+\]", t.content)]
        starts = "|".join(f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in special if len(t) > 1)
        self._special = re.compile(starts or "(?!)")
        self._has_system = self._shows("system", "user")
        self._any_order = self._shows("system") and self._shows("assistant", "system", "user", "user")
        ending = self._apply([_said("user", "x"), _said("assistant", HOLE)], False).partition(HOLE)[2]
        self.closing: list[int] = tokenizer.encode(ending, add_special_tokens=False)  # follows a reply
        self._opening = self._apply([_said("user", HOLE)], True).partition(HOLE)[2]  # precedes one

    @functools.cached_property
    def shows_tools(self) -> bool:
        try:
            return PROBE in self._apply([_said("user", "x")], True, [Tool(PROBE).schema()])
        except TemplateError:
            return False

    @functools.cached_property
    def takes_tools(self) -> bool:
        """Whether transformers can also read the model's calls. Finding that out imports torch."""
        try:
            return self.shows_tools and self._model_type is not None and self._responses is not None
        except TemplateError:
            return False

    def escape(self, text: str) -> str:
        return self._special.sub(rf"\g<0>{JOINT}", text.replace(HOLE, ""))

    def history(self, chat: Chat) -> Prompt:
        """The closed turns."""
        return self._render(chat, None) if len(chat.history) > chat.pinned else Prompt([], [])

    def listening(self, chat: Chat, words: str) -> Prompt:
        """The closed turns, then an open user turn that holds `words`."""
        return self._render(chat, words or HOLE, still_open=True)

    def answering(self, chat: Chat, words: str) -> Prompt:
        """The closed turns, the user's `words` if there are any, and the opening of the reply."""
        return self._render(chat, words)

    def reader(self, chat: Chat) -> TextReader | ResponseReader:
        """For the tokens of one reply."""
        own = self._model_type and getattr(self.tokenizer, "response_template", None)
        if (tools := self._tools(chat)) or own:
            return ResponseReader(self.tokenizer, self._opening, own or self._responses, tools)
        return TextReader(self.tokenizer, self._opening)

    @functools.cached_property
    def _responses(self) -> Any:
        """The model's own response template, or another that reads a call as the chat template writes it."""
        from transformers.cli.serving.utils import get_response_template  # this imports torch

        configs: list[Any] = [SimpleNamespace(model_type=name) for name in (self._model_type, *FORMS)]
        own, *others = (get_response_template(self.tokenizer, config) for config in configs)
        if own:
            return own if "tool_calls" in own.get("fields", ()) else None
        return next(filter(self._reads_calls, others), None)

    def _reads_calls(self, form: Any) -> bool:
        call = {"id": new_id(), "type": "function", "function": {"name": PROBE, "arguments": {"a": "b"}}}
        text = self._apply([_said("user", HOLE), _said("assistant", "") | {"tool_calls": [call]}], False)
        reader = ResponseReader(self.tokenizer, self._opening, form, [Tool(PROBE).schema()])
        ids = self.tokenizer.encode(text.partition(HOLE)[2], add_special_tokens=False)
        try:
            return ToolCall("", PROBE, '{"a": "b"}') in [e for token in ids for e in reader.push(token)]
        except ModelError:
            return False

    def _tools(self, chat: Chat) -> list[dict[str, Any]]:
        return [tool.schema() for tool in chat.tools] if chat.tools and self.takes_tools else []

    def _render(self, chat: Chat, words: str | None, still_open: bool = False) -> Prompt:
        tools = escaped(self._tools(chat), self.escape)
        listed = [self._safe(entry) for entry in entries(chat, words, bool(tools))]
        if still_open:
            listed[-1]["content"] += HOLE
        shaped = (
            listed if self._any_order and listed else alternating(listed, words is not None, self._has_system)
        )
        text = self._apply(shaped, words is not None, tools).partition(HOLE)[0]
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        edges, kinds = _spans(text, listed)
        return Prompt(
            encoded["input_ids"], [kinds[bisect_right(edges, a)] for a, _ in encoded["offset_mapping"]]
        )

    def _safe(self, entry: Entry) -> Entry:
        """Templates take a call's arguments as an object, where servers take them as text."""
        for call in entry.get("tool_calls", ()):
            call["function"]["arguments"] = arguments_of(call)
            call["function"] = escaped(call["function"], self.escape)
        return entry | {"content": self.escape(entry["content"])}

    def _shows(self, *roles: str) -> bool:
        """Whether messages in this order are all rendered."""
        try:
            return self._apply([_said(role, HOLE) for role in roles], True).count(HOLE) == len(roles)
        except TemplateError:
            return False

    def _apply(self, listed: list[Entry], answer: bool, tools: list[dict[str, Any]] | None = None) -> str:
        text: str = self.tokenizer.apply_chat_template(
            listed, tools=tools or None, tokenize=False, add_generation_prompt=answer, enable_thinking=False
        )
        return text


def _said(role: str, content: str) -> Entry:
    return {"role": role, "content": content}


def _spans(text: str, listed: list[Entry]) -> tuple[list[int], list[str]]:
    """The offsets in `text` at which the kind of token changes, and the kinds between them."""
    edges, kinds = [0], ["template", "template"]
    for entry in listed:
        content = entry["content"].removesuffix(HOLE).strip()
        if content and (start := text.find(content, edges[-1])) >= 0:
            edges += [start, start + len(content)]
            kinds += ["system" if entry["role"] == "tool" else entry["role"], "template"]
    return edges, kinds
