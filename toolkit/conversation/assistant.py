"""The assistant's half of `Turns`: a reply is prepared, held, released, and played out or stopped."""

from __future__ import annotations

import logging
from dataclasses import replace

from toolkit import events as ev
from toolkit.conversation.base import ConversationBase, Start
from toolkit.conversation.live_reply import LiveReply
from toolkit.conversation.microphone import Microphone
from toolkit.conversation.pause import Pause, UserTurn, language_of
from toolkit.conversation.phases import Holding, Judging, Listening, Phase, Speaking, Waiting
from toolkit.errors import explain
from toolkit.redaction import redact
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.phrases import asks_for_silence

log = logging.getLogger(__name__)


class AssistantTurns(ConversationBase):
    def __init__(self, session: StreamingSession, options: TurnTaking, microphone: Microphone) -> None:
        super().__init__(session, options)
        self._phase: Phase = Waiting()
        self._microphone, self._activity = microphone, microphone.activity
        self._turn = UserTurn()  # kept for as long as its reply can be taken back
        self._refused = 0  # the last turn's number, if it failed and so is not in the history

    @property
    def phase(self) -> str:
        return self._phase.name

    @property
    def state(self) -> str:
        if self._reply:
            return "speaking" if self._reply.player.sent else "thinking"
        return "listening" if self._phase == Listening() else "waiting"

    @property
    def _reply(self) -> LiveReply | None:
        return self._phase.reply if isinstance(self._phase, Holding | Speaking | Judging) else None

    def _close_turn(self, pause: Pause | None = None, start: Start | None = None) -> LiveReply:
        steps = start(self.session) if start else self.session.generate(self._turn.typed or None)
        first = ev.Text if self.session.settings.mode == "text" else ev.Audio
        reply = LiveReply(
            steps, self.options, first, pause, self._clock(), self.session.engine.capabilities.endpoint
        )
        reply.transcribed = bool(start) and not self._turn.audio  # then there are no words to lose
        self._phase, self._refused = Holding(reply), 0
        self._restart_prefill()
        self._activity.forget()
        self._advance(reply)
        return reply

    def _generate(self, reply: LiveReply) -> None:
        try:
            event = next(reply.steps, None) or self._end("cancelled")  # none is left after a Ctrl-C
        except Exception as error:
            event = self._end("invalid", logged(error))
            self._refused = 0 if self.session.core.answered else self.session.turn
        reply.take(event)
        if isinstance(event, ev.Transcript) and event.final:
            if reply.unwanted:
                self._advance(reply)
                self._stop_reply()
                return
            if self._turn.over_reply and asks_for_silence(event.text, language_of(event)):
                self._leave_unanswered(reply, self._end("finished", "asked for silence"))
        elif isinstance(event, ev.Token) and reply.runs_low(self._clock()):
            self.session.hurry()
        self._advance(reply)

    def _judge_pause(self, reply: LiveReply, pause: Pause) -> None:
        started = self._clock()
        try:
            self._tell(replace(pause.look(self.options), duration=self._clock() - started))
        except Exception as error:
            reply.pause = None
            self.session.emit(ev.Notice(redact(str(error))))
            self._leave_unanswered(reply, self._end("invalid", logged(error)))
        self._advance(reply)

    def _leave_unanswered(self, reply: LiveReply, end: ev.End) -> None:
        self.session.interrupt(0)  # the history keeps the user's words
        reply.end_unanswered(end)

    def _advance(self, reply: LiveReply) -> None:
        """Release the reply if its time has come, and pass on what the user may have of it."""
        quiet = not self._activity.active or self.options.push_to_talk or not reply.pause
        if self._phase == Holding(reply) and quiet and reply.is_due():
            reply.released = True
            if reply.pause and reply.ended and not self.session.core.answered:  # it was only a noise
                self._out += [
                    e for e in reply.deliverable() if isinstance(e, ev.End) and e.reason == "invalid"
                ]
                self._microphone.forget_level()
                self._forget_reply()
                return
            self._phase = Speaking(reply)
            self._tell(ev.Release())
        for event in reply.deliverable():
            if isinstance(event, ev.Audio):
                reply.player.send(len(event.samples), event.rate, self._clock())
                self._microphone.echo.play(event.samples, event.rate)
            self._out.append(event)

    def _is_pending(self, reply: LiveReply) -> bool:
        """Whether its turn has still to be answered, or its audio to be transcribed."""
        return not reply.released or not (reply.ended or reply.transcribed or not self._turn.audio)

    def _stop_reply(self) -> None:
        """Keep what was heard of it. A turn that is still pending is open again afterwards."""
        self._retire(self._clock())
        if not (reply := self._reply):
            return
        if self._is_pending(reply):
            self._take_back(reply)
            return
        while not (reply.ended or reply.transcribed):  # typed words, which take no model
            self._generate(reply)
        played = reply.player.played(self._clock())
        self._forget_reply()
        self._silence(
            reply, self.session.interrupt(played) or [self.session.emit(ev.Interrupt(played, "", ""))]
        )

    def _take_back(self, reply: LiveReply) -> None:
        turn = self._turn
        self._forget_reply()
        self._turn, events = turn, self.session.resume_turn()
        if reply.released:  # else the user never knew of it
            self._silence(reply, events)

    def _silence(self, reply: LiveReply, events: list[ev.Event]) -> None:
        self._microphone.echo.stop()
        self._out += events
        if not reply.ended:
            self._out.append(self._end("cancelled"))

    def _retire(self, now: float) -> None:
        if isinstance(self._phase, Speaking) and self._phase.reply.is_over(now):
            self._forget_reply()

    def _forget_reply(self) -> None:
        self._phase, self._turn = Waiting(), UserTurn()
        self._restart_prefill()

    def _end(self, reason: ev.Reason, detail: str = "") -> ev.End:
        """For the user. The session has already told its observers."""
        return ev.End(reason, detail, time=self._clock(), turn=self.session.turn)


def logged(error: Exception) -> str:
    log.error("A turn failed: %s", explain(error))
    return redact(str(error))
