"""Keeps the server's copy of a conversation and the caller's up to date, so that either can stand in."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from toolkit.conversation import Conversation
from toolkit.generation.chat import Chat, Settings
from toolkit.generation.message import Message
from toolkit.generation.snapshot import Snapshot
from toolkit.web.service.recordings import Recording

RELEASED = ("speaking", "judging")  # the phases in which the user is being given a reply
INTERVAL = 0.2  # seconds between reports of that reply, while only its unheard part grows


class Keeper:
    def __init__(
        self, conversation: Conversation, recording: Recording, tell: Callable[[str, dict[str, Any]], None]
    ) -> None:
        self.recording, self._conversation, self._tell = recording, conversation, tell
        self._history = conversation.session.history  # as the caller knows it
        self._playing: tuple[Message, ...] = ()
        self._told = 0.0

    def update(self, settings: Settings, played: int) -> None:
        """`played` counts the samples of the current reply that the listener has heard."""
        session, phase = self._conversation.session, self._conversation.phase
        if phase == "holding":  # the reply may be speculation
            return
        heard, shown = (session.reply_so_far(n) if phase in RELEASED else () for n in (played, None))
        self.recording.saved = self._snapshot(settings, heard)
        self.recording.shown = self._snapshot(settings, shown)
        more = [message.text for message in heard] != [message.text for message in self._playing]
        due = more or time.perf_counter() - self._told >= INTERVAL
        if session.history != self._history:
            self._history, due = session.history, True
            self._tell("kept", {"messages": [message.plain() for message in self._history]})
        if due and heard != self._playing:
            self._playing, self._told = heard, time.perf_counter()
            self._tell("playing", {"messages": [message.plain() for message in heard]})

    def _snapshot(self, settings: Settings, turn: tuple[Message, ...]) -> Snapshot:
        """Unlike `session.snapshot`, this leaves a reply running."""
        session = self._conversation.session
        history = {message.id: message for message in (*session.history, *turn)}
        return Snapshot(Chat(settings, tuple(history.values())), session.length, session.engine.rate)
