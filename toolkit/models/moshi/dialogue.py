"""One conversation with Moshi: a step for each frame heard, for as long as audio comes."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from toolkit import events as ev
from toolkit.errors import require
from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat
from toolkit.generation.sampling import Sampling
from toolkit.io.token_log import TokenLog
from toolkit.models.codecs.mimi import Mimi
from toolkit.models.moshi.backlog import Backlog
from toolkit.models.moshi.monologue import PADDING, Monologue
from toolkit.models.moshi.options import MoshiOptions
from toolkit.models.moshi.steps import Moment, Stepper


@dataclass(frozen=True, eq=False)
class Moshi:
    """What conversations share."""

    model: Any
    mimi: Mimi
    tokenizer: Any
    options: MoshiOptions
    info: Mapping[str, str]
    token_log: str | None = None  # a folder

    def dialogue(self) -> MoshiDialogue:
        return MoshiDialogue(self)


class MoshiDialogue:
    """Its memory is the audio of its sliding window, so the history and the system prompt never reach it.

    It ends a reply by itself once it has spoken and fallen quiet.
    """

    def __init__(self, moshi: Moshi) -> None:
        mimi, options = moshi.mimi, moshi.options
        self._moshi, self._frame_rate = moshi, mimi.rate / mimi.hop
        self.backlog = Backlog(mimi.rate, mimi.hop, options.max_lag)
        self._encoder, self._stepper = mimi.encoder(), Stepper(moshi.model, options.condition)
        self._encoded: list[int] | None = None  # a frame whose step has not succeeded yet
        self._asked = Sampling()
        self._samplers = options.samplers(self._asked)
        self._monologue = Monologue(moshi.tokenizer)
        self._outbox: deque[Event] = deque()  # so that a caller who stops pulling loses nothing
        self._turn_ends: list[int] = []  # the step by which each turn of the history was over
        self._log = (
            TokenLog(moshi.token_log, f"{options.instance}-", 2 * mimi.codebooks) if moshi.token_log else None
        )

    @property
    def length(self) -> int:
        return self._stepper.cache.length

    def begin_turn(self) -> None:
        self._monologue = Monologue(self._moshi.tokenizer)

    def hear(self, samples: Samples) -> None:
        self.backlog.add(samples)

    def prefill(self, chat: Chat) -> Iterator[Event]:
        yield from self._resume(chat)
        while self._waiting:
            self._step()
            if self._monologue.tokens and self._silent_for(self._moshi.options.quiet):
                self._end(ev.End("finished"))
            elif self._monologue.tokens >= self._stepper.cache.window:  # a turn's text is bounded too
                self._end(ev.End("limit", "it spoke for its whole context without a pause"))
            yield from self._deliver()

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        """Hear the rest, then silence, until Moshi has spoken and fallen quiet. It gives no transcript."""
        require(not text, "Moshi only listens: it cannot read a typed message")
        self._outbox = deque(event for event in self._outbox if not isinstance(event, ev.End))
        yield from self._resume(chat)
        while self._waiting:
            self._step()
            yield from self._deliver()
        yield ev.Transcript("", final=True)
        earlier, waited, end = self._monologue.tokens, 0, None
        while not end:
            self.backlog.pad()
            self._step()
            waited += 1
            yield from self._deliver()
            end = self._verdict(waited, self._monologue.tokens - earlier >= chat.settings.max_new_tokens)
        self._end(end)
        yield from self._deliver()

    def close(self) -> None:
        if self._log and self._stepper.cache.position:
            text, audio = (asdict(sampler.options) for sampler in self._samplers)
            details = {"models": dict(self._moshi.info), "text_sampling": text, "audio_sampling": audio}
            self._log.save(
                {
                    "frames": self._log.rows["text"],
                    "instance": self._moshi.options.instance,
                    "frame_rate": self._frame_rate,
                    **details,
                }
            )
        elif self._log:
            self._log.discard()
        self._log = None
        self._stepper, self._encoder = Stepper(self._moshi.model), self._moshi.mimi.encoder()

    @property
    def _waiting(self) -> bool:
        return bool(self.backlog.frames or self._encoded)

    def _verdict(self, waited: int, at_limit: bool) -> ev.End | None:
        options = self._moshi.options
        if at_limit:
            return ev.End("limit", "max_new_tokens")
        if self._monologue.tokens:
            return ev.End("finished") if self._silent_for(options.quiet) else None
        return (
            ev.End("finished", "Moshi stayed quiet")
            if waited >= options.patience * self._frame_rate
            else None
        )

    def _silent_for(self, seconds: float) -> bool:
        return self._monologue.silence >= seconds * self._frame_rate

    def _resume(self, chat: Chat) -> Iterator[Event]:
        if (asked := chat.settings.sampling) != self._asked:
            self._asked, self._samplers = asked, self._moshi.options.samplers(asked)
        turns = len(chat.history) // 2
        self._turn_ends = [*self._turn_ends, *[self._stepper.cache.position] * turns][:turns]
        yield from self._deliver()

    def _step(self) -> None:
        if self._encoded is None:
            self._encoded = self._encoder.encode(self.backlog.frames[0])[0].tolist()
            self.backlog.frames.popleft()
        full = self.length == self._stepper.cache.window
        moment = self._stepper.step(self._encoded, *self._samplers)
        self._encoded = None
        self._outbox.append(self._change("append"))  # first, so it is timed as the step
        if full:
            self._outbox.append(self._change("evict"))
        if moment:
            self._say(moment)

    def _say(self, moment: Moment) -> None:
        text, words = self._monologue.push(moment.text)
        if moment.text not in PADDING:
            self._outbox.append(ev.Token(moment.text, self.length))
        if text:
            self._outbox.append(ev.Text(text))
        self._outbox.append(ev.Frames(np.array([moment.own]), words))
        if self._log:
            self._log.add("text", np.array([moment.text]))
            self._log.add("audio", np.array([[*moment.own, *moment.user]]))

    def _change(self, action: Literal["append", "evict"]) -> ev.CacheChange:
        return ev.CacheChange(action, 1, self.length, self._stepper.cache.bytes, {"audio": self.length})

    def _end(self, end: ev.End) -> None:
        if text := self._monologue.flush():
            self._outbox.append(ev.Text(text))
        self._outbox.append(end)
        if self._monologue.characters:
            self._turn_ends.append(self._stepper.cache.position)
        self.begin_turn()

    def _deliver(self) -> Iterator[Event]:
        """Pass on all that is due. This follows every step, since a slow model's `prefill` never returns."""
        while self._outbox:
            yield self._outbox.popleft()
        if message := self.backlog.report():
            yield ev.Notice(message)
        cache = self._stepper.cache  # the history is bounded like the cache
        if gone := bisect_right(self._turn_ends, cache.position - cache.window):
            del self._turn_ends[:gone]
            yield ev.Forgotten(2 * gone, "the context is full")
