"""A chat as token ids, through the model's own chat template."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from toolkit.errors import ModelError
from toolkit.generation.chat import Chat

HOLE = "\ue000"  # a private-use character, which stands in for content while the template runs
JOINT = "\u200b"  # a zero-width space


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    kinds: list[str]  # of each id: system, user, assistant or template


class ChatTemplate:
    """Renders chats for one tokenizer. Messages stay text: none can spell a special token."""

    def __init__(self, tokenizer: Any) -> None:
        if not getattr(tokenizer, "chat_template", None):
            raise ModelError(
                f"{tokenizer.name_or_path} has no chat template; choose an instruction-tuned model"
            )
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.values()
        special = [t.content for t in added if t.special or re.fullmatch(r"<.+>|\[.+\]", t.content)]
        starts = "|".join(f"{re.escape(t[0])}(?={re.escape(t[1:])})" for t in special if len(t) > 1)
        self._special = re.compile(starts or "(?!)")
        try:
            self._has_system = HOLE in self._apply([("system", HOLE), ("user", "x")], False)
        except TemplateError:
            self._has_system = False
        ending = self._apply([("user", "x"), ("assistant", HOLE)], False).partition(HOLE)[2]
        self.closing: list[int] = tokenizer.encode(ending, add_special_tokens=False)  # follows a reply

    def escape(self, text: str) -> str:
        return self._special.sub(rf"\g<0>{JOINT}", text.replace(HOLE, ""))

    def history(self, chat: Chat) -> Prompt:
        """The closed turns."""
        return self._render(chat, None) if chat.history else Prompt([], [])

    def listening(self, chat: Chat, words: str) -> Prompt:
        """The closed turns, then an open user turn that holds `words`."""
        return self._render(chat, self.escape(words) + HOLE)

    def answering(self, chat: Chat, words: str) -> Prompt:
        """The closed turns, the user's `words`, and the opening of the reply."""
        return self._render(chat, self.escape(words))

    def _render(self, chat: Chat, user: str | None) -> Prompt:
        messages: list[tuple[str, str]] = [(m.role, self.escape(m.text)) for m in chat.history]
        if user is not None:
            messages.append(("user", user))
        system = self.escape(chat.settings.system)
        if system and self._has_system:
            messages.insert(0, ("system", system))
        elif system:
            messages[0] = ("user", f"{system}\n\n{messages[0][1]}")
        text = self._apply(messages, user is not None).partition(HOLE)[0]
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        edges, kinds = _spans(text, messages)
        return Prompt(
            encoded["input_ids"], [kinds[bisect_right(edges, a)] for a, _ in encoded["offset_mapping"]]
        )

    def _apply(self, messages: list[tuple[str, str]], answer: bool) -> str:
        turns = [{"role": role, "content": content} for role, content in messages]
        text: str = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=answer, enable_thinking=False
        )
        return text


def _spans(text: str, messages: list[tuple[str, str]]) -> tuple[list[int], list[str]]:
    """The offsets in `text` at which the kind of token changes, and the kinds between them."""
    edges, kinds = [0], ["template", "template"]
    for role, content in messages:
        content = content.removesuffix(HOLE).strip()
        if content and (start := text.find(content, edges[-1])) >= 0:
            edges += [start, start + len(content)]
            kinds += [role, "template"]
    return edges, kinds
