"""The one front for `Turns` and `Duplex`."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from typing import Any

from toolkit import events as ev
from toolkit.conversation.base import Action, Start
from toolkit.conversation.duplex import Duplex
from toolkit.conversation.microphone import Microphone
from toolkit.conversation.turns import Turns
from toolkit.errors import InputError, require
from toolkit.events import Event
from toolkit.generation.message import check_text
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking


class Conversation:
    """Talks with a live user. It has no thread: call `hear` with audio, and `step` when `due`.

    Every method returns the events that the user should now get. `Audio` is to be played at once or
    queued; `Interrupt` and `Retract` mean that the queue must be dropped. Only `step` runs large models.
    """

    def __init__(self, session: StreamingSession, options: TurnTaking | None = None) -> None:
        self.session, self.options = session, options or TurnTaking()
        self._announced: TurnTaking | None = None
        self._driver: Turns | Duplex
        if session.engine.capabilities.duplex:
            self._driver = Duplex(session, self.options)
        elif session.engine.detector:
            self._driver = Turns(session, self.options, Microphone(session.engine.detector()))
        else:
            raise InputError("hands-free use needs an engine with a voice detector")
        session.eager = False

    @property
    def state(self) -> str:
        """As a user would put it: waiting, listening, thinking or speaking."""
        return self._driver.state

    @property
    def phase(self) -> str:
        """Waiting, hearing, holding, speaking or judging. A duplex model is always listening."""
        return self._driver.phase

    @property
    def waits(self) -> bool:
        """Whether the next `step` waits on a network or a tool, and so needs none of this machine's cores."""
        job = self._current.next_job(self.session.clock())
        return self.session.engine.capabilities.remote or bool(job and job.waits)

    def hear(self, pcm: Any, rate: int, arrived: float | None = None) -> list[Event]:
        """Take microphone audio, silence included. `arrived` is when it came, if it was queued."""
        self._current.hear(pcm, rate, self.session.clock() if arrived is None else arrived)
        return self._driver.drain()

    def due(self) -> float | None:
        """Seconds until `step` has work: 0 for now, None for not before more input."""
        job = self._current.next_job(now := self.session.clock())
        return max(0.0, job.due - now) if job else None

    def deadline(self) -> float:
        """The clock time by which the next step is needed. Of several, the earliest should go first."""
        job = self._current.next_job(self.session.clock())
        return job.deadline if job else math.inf

    def step(self) -> list[Event]:
        """Do one small piece of work. If a model fails, that ends its turn and nothing more."""
        if (job := self._current.next_job(now := self.session.clock())) and job.due <= now:
            job.run()
        return self._driver.drain()

    def played(self, samples: int) -> None:
        """The client has played this many samples of the current reply."""
        require(samples >= 0, f"played samples must be 0 or more, not {samples}")
        self._current.played(samples)

    def say(self, text: str) -> list[Event]:
        """Answer a typed message, together with anything that the user has just said."""
        check_text(text, "the message")
        require(text.strip(), "the message is empty")
        self._turns("takes no typed messages").say(text)
        return self._driver.drain()

    def respond(self, start: Start) -> list[Event]:
        """Stop any reply and play another: `conversation.respond(lambda session: session.speak("Hi."))`."""
        self._turns("speaks when it chooses").respond(start)
        return self._driver.drain()

    def start_turn(self) -> list[Event]:
        """The talk button went down."""
        if isinstance(driver := self._current, Turns):
            driver.start_turn()
        return driver.drain()

    def end_turn(self) -> list[Event]:
        """The user has finished: answer without waiting for a pause."""
        if isinstance(driver := self._current, Turns):
            driver.end_turn()
        return driver.drain()

    def interrupt(self) -> list[Event]:
        """Stop the reply, keeping what has been played, and drop a turn that has not been answered."""
        self._current.interrupt()
        return self._driver.drain()

    def change(self, action: Action) -> list[Event]:
        """Stop a reply that is playing and act on the session: `conversation.change(StreamingSession.reset)`.

        A turn that was waiting for its answer still gets one, unless the action removes it.
        """
        self._current.change(action)
        return self._driver.drain()

    def undo(self) -> list[Event]:
        """Remove the user's last turn, whether it was answered, is pending or failed."""
        self._current.undo()
        return self._driver.drain()

    @property
    def _current(self) -> Turns | Duplex:
        """With the `options` now in force, which traces are told of."""
        if self.options is not self._announced:
            self._driver.options = self._announced = self.options
            self.session.emit(ev.TurnTakingChange(json.dumps(asdict(self.options))))
        return self._driver

    def _turns(self, refusal: str) -> Turns:
        if not isinstance(driver := self._current, Turns):
            raise InputError(f"a duplex model {refusal}")
        return driver
