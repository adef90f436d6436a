"""A chat template whose messages may hold slots other than text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolkit.generation.chat import Chat
from toolkit.generation.message import Message
from toolkit.generation.prompt import ChatTemplate, Prompt
from toolkit.models.audio_chat.recording import Slot, Sound

INSERT = "\ue001"  # a private-use character, which marks where a message's slots go


@dataclass(frozen=True)
class Layout:
    slots: list[Slot]
    kinds: list[str]  # of each slot: those of a `Prompt`, audio (the user's) or speech (the model's)

    def __len__(self) -> int:
        return len(self.slots)

    def extended(self, slots: Sequence[Slot], ids: str = "template") -> Layout:
        """With more slots at the end. Token ids among them are of the kind `ids`."""
        kinds = [
            "audio" if isinstance(s, Sound) else "speech" if isinstance(s, tuple) else ids for s in slots
        ]
        return Layout([*self.slots, *slots], self.kinds + kinds)


class AudioTemplate(ChatTemplate):
    """Renders a message's slots as one `placeholder` token, then puts them in its place.

    A user's slots come before what they typed. An assistant's stand for the whole message.
    """

    def __init__(self, tokenizer: Any, placeholder: str) -> None:
        self._placeholder, self._placeholder_id = placeholder, tokenizer.convert_tokens_to_ids(placeholder)
        super().__init__(tokenizer)

    def escape(self, text: str) -> str:
        return super().escape(text).replace(INSERT, self._placeholder)

    def encode(self, text: str) -> list[int]:
        """The ids of plain text, none of them special."""
        ids: list[int] = self.tokenizer.encode(super().escape(text), add_special_tokens=False)
        return ids

    def layout(
        self, chat: Chat, slots_of: Callable[[Message], Sequence[Slot]], user: Message | None = None
    ) -> Layout:
        """The closed turns; then `user` and the opening of the reply, or else an open turn if listening."""
        messages = [*chat.history, *([user] if user else [])]
        inserts = [slots_of(message) for message in messages]
        marked = tuple(
            _marked(message, bool(slots)) for message, slots in zip(messages, inserts, strict=True)
        )
        settings = replace(chat.settings, system=chat.settings.system.replace(INSERT, ""))
        instructions = chat.instructions.replace(INSERT, "")
        closed = replace(
            chat, settings=settings, history=marked[: len(chat.history)], instructions=instructions
        )
        if user:
            prompt = self.answering(closed, marked[-1].text)
        else:
            prompt = self.listening(closed, "") if chat.listening else self.history(closed)
        return self._filled(prompt, [(m.role, s) for m, s in zip(messages, inserts, strict=True) if s])

    def _filled(self, prompt: Prompt, inserts: list[tuple[str, Sequence[Slot]]]) -> Layout:
        places = [index for index, id_ in enumerate(prompt.ids) if id_ == self._placeholder_id]
        layout, start = Layout([], []), 0
        for place, (role, slots) in zip(places, inserts, strict=True):
            layout = Layout(
                [*layout.slots, *prompt.ids[start:place]], layout.kinds + prompt.kinds[start:place]
            )
            layout, start = layout.extended(slots, "template" if role == "user" else role), place + 1
        return Layout([*layout.slots, *prompt.ids[start:]], layout.kinds + prompt.kinds[start:])


def _marked(message: Message, has_slots: bool) -> Message:
    text = message.text.replace(INSERT, "")
    if has_slots:
        text = INSERT + text if message.role == "user" else INSERT
    return replace(message, text=text)
