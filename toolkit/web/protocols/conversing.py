"""The part of a protocol that holds a hands-free conversation."""

from __future__ import annotations

import logging
import time
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from toolkit import events as ev
from toolkit.conversation import Conversation
from toolkit.engine import Engine
from toolkit.errors import InputError
from toolkit.events import Event, Samples
from toolkit.generation.chat import Settings
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking
from toolkit.web.protocols.channel import Channel, Handler, Hangup
from toolkit.web.service.logs import ConversationLog

QUICK_AUDIO = 0.5  # seconds that may be heard while keeping a place in the scheduler
MAX_DEBT = 15.0  # seconds; only a message with many minutes of compressed audio gets there
log = logging.getLogger(__name__)


class ConversationHandler(Handler):
    """Owns the session and its logs. A protocol adds `receive`, `translate` and `error`.

    Pass what each method of `conversation` returns to `relay`, and give it audio through `hear`.
    """

    def __init__(
        self, channel: Channel, settings: Settings, turn_taking: TurnTaking, engine: Engine | None = None
    ) -> None:
        super().__init__(channel)
        with ExitStack() as stack:
            self.session = StreamingSession(engine or channel.service.engine, settings)
            stack.callback(self.session.close)
            self.conversation = Conversation(self.session, turn_taking)
            if folder := channel.service.options.log_dir:
                self._keep_log(folder, stack)
            self._cleanup = stack.pop_all()

    @abstractmethod
    def translate(self, event: Event) -> None:
        """Send the caller whatever this event means in the protocol."""

    def hear(self, samples: Samples, rate: int, arrived: float) -> None:
        if self.channel.audio.spend(len(samples) / rate) > MAX_DEBT:
            raise Hangup("rate_limit", "one message holds too much audio; send it in pieces")
        if len(samples) > QUICK_AUDIO * rate:
            self.channel.step_aside()
        if len(samples):
            self.relay(self.conversation.hear(samples, rate, arrived))

    def relay(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, ev.Speech | ev.Transcript | ev.Text):
                self.channel.active = time.perf_counter()
            self.translate(event)

    def due(self) -> float | None:
        return self.conversation.due()

    def deadline(self) -> float:
        return self.conversation.deadline()

    def waits(self) -> bool:
        return self.conversation.waits

    def step(self) -> None:
        self.relay(self.conversation.step())

    def close(self) -> None:
        self._cleanup.close()

    def _keep_log(self, folder: Path, stack: ExitStack) -> None:
        try:
            kept = ConversationLog(folder, self.session)
        except (OSError, InputError) as error:
            log.warning("A conversation goes unlogged: %s", error)
            return
        stack.callback(lambda: kept.close(self.channel.reason.code if self.channel.reason else "left"))
        stack.callback(self.conversation.interrupt)  # first, so that the log says how much was heard
