"""The history, and the ways in which it changes."""

from __future__ import annotations

from dataclasses import replace

from toolkit.errors import StateError
from toolkit.generation.chat import Chat
from toolkit.generation.message import Message, parse_messages


class History:
    """The one owner of a session's `chat`, and of the messages that `undo` can bring back to it."""

    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.news = ""  # the id of a tool's late result, which the assistant has still to speak of
        self._evicted: list[tuple[int, Message]] = []  # each with the turn in which it left

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.chat.history

    @property
    def has_news(self) -> bool:
        return bool(self.messages) and self.messages[-1].id == self.news

    def restart(self, chat: Chat) -> None:
        self.chat, self._evicted = chat, []

    def forget(self, count: int) -> None:
        """Drop the first messages for good. Those that the settings open with come back."""
        opening = parse_messages(self.chat.settings.messages)
        self.restart(replace(self.chat, history=opening + self.messages[count:]))

    def settled(self) -> int:
        """How many messages lead up to the last reply: none if that waits for a result, or was given."""
        last = max((i for i, m in enumerate(self.messages) if m.role == "assistant"), default=-1)
        opening = parse_messages(self.chat.settings.messages)
        if last < 0 or self.messages[last].calls or self.messages[: last + 1] == opening[: last + 1]:
            return 0
        return last + 1

    def put(self, history: tuple[Message, ...]) -> None:
        self.chat = replace(self.chat, history=history)

    def listen(self, listening: bool) -> None:
        self.chat = replace(self.chat, listening=listening)

    def commit(self, messages: tuple[Message, ...], before: tuple[Message, ...]) -> None:
        """Add a turn that began with the history `before`, ahead of what was appended meanwhile."""
        history, known = self.messages, {message.id for message in before}
        place = max((i + 1 for i, message in enumerate(history) if message.id in known), default=0)
        place = max(place, self.chat.pinned)
        self.put(history[:place] + messages + history[place:])

    def revise(self, messages: tuple[Message, ...]) -> None:
        """Replace those that are still in the history."""
        revised = {message.id: message for message in messages}
        self.put(tuple(revised.get(message.id, message) for message in self.messages))

    def remove(self, messages: tuple[Message, ...]) -> None:
        gone = {message.id for message in messages}
        self.put(tuple(message for message in self.messages if message.id not in gone))

    def evict(self, count: int, turn: int) -> None:
        """Speech is let go where there are words for it, so that a long call does not keep growing."""
        for message in self.messages[self.chat.pinned :][:count]:
            self._evicted.append(
                (turn, replace(message, audio=None, frames=None) if message.text else message)
            )
        self.chat = self.chat.without(count)

    def undo(self) -> list[int]:
        """Drop the last exchange, and bring back what was evicted since it began. Returns its turns."""
        history, pinned = self.messages, self.chat.pinned
        if len(history) == pinned and not self._evicted:
            raise StateError("there is no turn to undo")
        if len(history) == pinned:
            self._bring_back(self._evicted[-1][0])
            return self.undo()
        start = self.chat.exchanges()[-1]
        turns = sorted({message.turn for message in history[start:]} - {0})
        self.put(history[:start])
        if turns:
            self._bring_back(turns[0])
        return turns

    def _bring_back(self, since: int) -> None:
        history, pinned = self.messages, self.chat.pinned
        back = tuple(message for turn, message in self._evicted if turn >= since)
        del self._evicted[len(self._evicted) - len(back) :]
        self.put(history[:pinned] + back + history[pinned:])
