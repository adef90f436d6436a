"""Takes turns with a live user: the mechanism. `turn_taking` decides how long to wait and when to stop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from toolkit import events as ev
from toolkit.conversation.assistant import AssistantTurns, logged
from toolkit.conversation.barge_in import BargeInDetector
from toolkit.conversation.base import Action, Start
from toolkit.conversation.live_reply import LiveReply
from toolkit.conversation.microphone import CHATTER, Microphone
from toolkit.conversation.pause import Pause, UserTurn
from toolkit.conversation.phases import Holding, Job, Judging, Listening, Speaking, Waiting
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.overlap import Decision, judge_overlap

# In seconds.
STALL = 2.5  # without any audio that count as silence
BACKGROUND = 1.0  # that prefilling can wait
IDLE = 5.0  # and work that is not needed yet
LEAD_UP = 1.8  # a backchannel that began this shortly before an interruption was its first word


class Turns(AssistantTurns):
    """The user's half: their speech, their buttons and the clock."""

    def __init__(self, session: StreamingSession, options: TurnTaking, microphone: Microphone) -> None:
        super().__init__(session, options, microphone)
        self._backchannel = self._faint = -math.inf  # positions: where the last began, and was last heard
        self._anticipating = False  # the session may have work for idle time

    # Time, and the work that takes it.

    def _jobs(self, now: float) -> Iterator[Job]:
        phase, reply, session = self._phase, self._reply, self.session
        if self._awaits_silence():
            stalls = self._microphone.arrived + STALL
            yield Job(self._stall, stalls, stalls)
        if isinstance(phase, Judging) and phase.overlap.due:
            yield Job(partial(self._read, phase), now, now)
        if isinstance(phase, Holding) and (pause := phase.reply.pause) and pause.rehearing:
            yield Job(partial(self._rehear, phase.reply, pause), now, now)
        if reply and reply.pause and reply.needs_verdict:
            yield Job(partial(self._judge_pause, reply, reply.pause), now, reply.deadline(now))
        if reply and (work := reply.work_time()) is not None:
            yield Job(partial(self._generate, reply), work, reply.deadline(now), reply.waits)
        if isinstance(phase, Speaking) and phase.reply.ended:
            yield Job(lambda: self._retire(self._clock()), phase.reply.player.ends, now)
        if phase == Waiting() and not session.listening:
            yield Job(partial(self._act, StreamingSession.begin_turn), now, now + BACKGROUND)
        elif phase == Waiting() and (session.greets or session.core.history.has_news):
            start = StreamingSession.greet if session.greets else StreamingSession.respond
            yield Job(partial(self._close_turn, start=start), now, now + BACKGROUND)
        if not reply or (isinstance(phase, Speaking) and reply.ended):
            if (result := session.core.runner.due()) is not None:
                yield Job(partial(self._work_ahead, restart=True), now + result, now + BACKGROUND)
            if self._has_prefill or self._anticipating:
                yield Job(self._work_ahead, now, now + (BACKGROUND if self._has_prefill else IDLE))

    def _work_ahead(self, restart: bool = False) -> None:
        """One step of prefilling, which begins by taking in late results, or else of work for idle time."""
        if restart:
            self._restart_prefill()
        try:
            if self._has_prefill:
                self._prefill()
                self._anticipating = True
            else:
                self._anticipating = self.session.anticipate()
        except Exception as error:
            self._background, self._stale, self._anticipating = None, False, False
            self._tell(ev.Notice(f"prefilling failed: {logged(error)}"))

    # What the user does. None of this runs a large model.

    def hear(self, pcm: Any, rate: int, arrived: float) -> None:
        for _ in self._microphone.push(pcm, rate, arrived, lambda: self._phase != Waiting()):
            self._follow()

    def played(self, samples: int) -> None:
        if self._reply and self._reply.released:
            self._reply.player.reported = samples
        self.session.acknowledge(samples)

    def say(self, text: str) -> None:
        self._stop_reply()
        self._end_speech()
        self._turn.typed = f"{self._turn.typed} {text}".strip()
        self._close_turn()

    def respond(self, start: Start) -> None:
        self._stop_reply()
        self._end_speech()
        try:
            self._close_turn(start=start)
        finally:
            if not self._reply and self._turn.audio:  # it was refused, and the user still needs an answer
                self._close_turn()

    def start_turn(self) -> None:
        if self._phase != Listening():
            self._open_turn(self._activity.position)
        self._turn.by_button = True

    def end_turn(self) -> None:
        if isinstance(self._phase, Judging):
            self._decide(self._phase, "interruption")
        if self._phase == Listening():
            self._end_speech()
            self._close_turn()
        elif isinstance(self._phase, Holding):
            self._phase.reply.pause = None
            self._advance(self._phase.reply)

    def interrupt(self) -> None:
        if self._reply and self._reply.released and self._is_pending(self._reply):
            self._reply.unwanted = True
            return
        self._stop_reply()
        self._drop_turn()

    def change(self, action: Action) -> None:
        """A turn that was waiting for its answer still gets one, unless `action` removes it."""
        pending = self._reply if self._reply and self._is_pending(self._reply) else None
        self._stop_reply()
        try:
            self._act(action)
        finally:
            if not self.session.listening:
                self._drop_turn()
            elif pending:
                self._close_turn(pending.pause).unwanted = pending.unwanted

    def undo(self) -> None:
        unanswered = (
            self._refused or self._phase == Listening() or (self._reply and self._is_pending(self._reply))
        )
        self._stop_reply()
        if unanswered:
            self.session.emit(ev.Undone(self._refused or self.session.turn))
        self._drop_turn()
        self._refused = 0
        if not unanswered:
            self._act(StreamingSession.undo)

    # The microphone.

    def _follow(self) -> None:
        """Act on one more frame."""
        activity, options, reply = self._activity, self.options, self._reply
        if reply and reply.pause:
            reply.pause.lengthen()
        if self._microphone.faint:
            self._note_faint()
        if self._phase == Listening():
            self._listen()
        elif isinstance(self._phase, Judging):
            self._phase.overlap.lengthen()
            self._judge_overlap(self._phase)
        elif options.push_to_talk:
            activity.forget()
        elif activity.spoke and activity.start is not None:
            self._onset(activity.start)
        elif reply and reply.pause and self._doubts(reply, reply.pause):
            self._begin_rehearing(reply.pause)
        if reply and reply is self._reply:
            self._advance(reply)

    def _listen(self) -> None:
        activity, options = self._activity, self.options
        self._microphone.note_level()
        self._feed(self._microphone.take())
        paused = not activity.active and activity.silence >= (
            0.0 if options.speculate else options.min_patience
        )
        if self.session.audio_seconds >= options.max_turn:
            self._close_turn()
        elif paused and not self._is_manual():
            self._pause()

    def _pause(self) -> None:
        end, history = self._activity.end, self.session.history
        self._tell(ev.Speech(False, self._microphone.time_of(end)))
        asked = history[-1].text if history else ""
        self._close_turn(Pause(self._microphone, end, self._turn, asked, self.session.engine))

    def _doubts(self, reply: LiveReply, pause: Pause) -> bool:
        """A remote part is not asked twice, as that may cost money."""
        quiet = self._phase == Holding(reply) and self._activity.start is None
        return (
            quiet
            and not (reply.paid or self.session.engine.capabilities.remote)
            and pause.needs_second_hearing(self.options)
        )

    def _begin_rehearing(self, pause: Pause) -> None:
        self._turn.audio.append(silence := self._microphone.take())
        pause.begin_rehearing(self.session.rehear(silence, self._microphone.rate))

    def _rehear(self, reply: LiveReply, pause: Pause) -> None:
        """One step of it. The reply is kept if it still answers the same words."""
        try:
            changed = pause.rehear()
        except Exception as error:
            changed = False
            self._tell(ev.Notice(f"the turn could not be heard a second time: {logged(error)}"))
        if changed:
            self._take_back(reply)
            self._feed(self._microphone.take())
            self._close_turn(pause)
        else:
            self._advance(reply)

    def _stall(self) -> None:
        """Answer what has come. The pause is on the audio's own timeline, so a backlog takes that back."""
        self._activity.active = False
        if isinstance(self._phase, Judging):
            self._decide(self._phase, "interruption")
        if self._phase == Listening():
            self._pause()
        if self._reply and self._reply.pause:
            self._reply.pause.seconds = math.inf
            self._advance(self._reply)

    def _onset(self, start: int) -> None:
        reply, options, transcriber = self._reply, self.options, self.session.engine.transcriber
        if not reply or not reply.released or reply.is_over(self._clock()):
            self._open_turn(start)
        elif not options.barge_in:
            self._activity.forget()
        elif (
            options.overlap == "stop"
            or not transcriber
            or self._resumes(start)
            or reply.has_played(self._microphone.time_of(start))
        ):
            self._open_turn(start)
        else:
            self._phase = Judging(reply, BargeInDetector(self._microphone, transcriber(), start))
            self._tell(ev.Overlap("undecided", self._microphone.time_of(start)))

    def _note_faint(self) -> None:
        """Tell of each stretch of faint talk over a reply once."""
        position = self._activity.position
        if isinstance(self._phase, Speaking) and position - self._faint >= CHATTER * self._microphone.rate:
            self._tell(ev.Overlap("faint", self._microphone.time_of(position)))
        self._faint = position

    # A sound over the reply.

    def _read(self, phase: Judging) -> None:
        try:
            phase.overlap.read()
        except Exception as error:
            self._tell(ev.Notice(f"a sound over the reply could not be read: {logged(error)}"))
            self._decide(phase, "interruption")
        else:
            self._judge_overlap(phase)

    def _judge_overlap(self, phase: Judging) -> None:
        reply, overlap = phase.reply, phase.overlap
        answers = reply.was_asking(self._microphone.time_of(overlap.start))
        sound = replace(overlap.sound, answers=answers, played=reply.has_played(self._clock()))
        if (decision := judge_overlap(sound)) != "undecided":
            self._decide(phase, decision)

    def _decide(self, phase: Judging, decision: Decision) -> None:
        self._end_overlap(phase, decision)
        start = phase.overlap.start
        if decision == "interruption":
            led_up = start - self._backchannel <= LEAD_UP * self._microphone.rate
            self._open_turn(start, int(self._backchannel) if led_up else None)
        else:
            self._backchannel = start if decision == "backchannel" else self._backchannel
            self._activity.forget()

    def _end_overlap(self, phase: Judging, decision: Decision) -> None:
        overlap, self._phase = phase.overlap, Speaking(phase.reply)
        at = self._microphone.time_of(overlap.start)
        self._tell(ev.Overlap(decision, at, overlap.sound.words or "", overlap.evidence))

    def _stop_reply(self) -> None:
        if isinstance(self._phase, Judging):
            self._end_overlap(self._phase, "interruption")
        super()._stop_reply()

    # The user's turn.

    def _open_turn(self, start: int, first_word: int | None = None) -> None:
        self._retire(self._clock())
        reply, rate = self._reply, self._microphone.rate
        since = (start if first_word is None else first_word) - int(self.options.pre_roll * rate)
        if reply and reply.pause and self._resumes(start):
            since = reply.pause.start
            self._take_back(reply)
        else:
            self._stop_reply()
            self._turn.over_reply = reply is not None
        if not self._microphone.guarded:
            self._microphone.forget_level()
        if not self.session.listening:
            self._act(StreamingSession.begin_turn)
        self._phase, self._refused = Listening(), 0
        self._tell(ev.Speech(True, self._microphone.time_of(start)))
        self._feed(self._microphone.take(since))

    def _resumes(self, start: int) -> bool:
        """Whether speech from `start` shows that the pause was a hesitation, even if the reply has begun."""
        reply = self._reply
        if not (reply and reply.pause):
            return False
        return not reply.begun or reply.pause.may_be_hesitation(self.options, start)

    def _feed(self, samples: ev.Samples) -> None:
        self._turn.audio.append(samples)
        self._out += self.session.feed_audio(samples, self._microphone.rate)
        self._stale = True

    def _end_speech(self) -> None:
        if self._phase == Listening():
            self._feed(self._microphone.take(flush=True))
            self._tell(ev.Speech(False, self._clock()))

    def _drop_turn(self) -> None:
        """Forget what the user has said and has not had answered. The session announces that."""
        if self._phase == Listening():
            self._phase = Waiting()
            self._microphone.take(flush=True)
            self._activity.forget()
        if self.session.listening and (self._turn.audio or self.session.audio_seconds):
            self._act(StreamingSession.begin_turn)
        self._turn = UserTurn()

    def _is_manual(self) -> bool:
        return self._turn.by_button and self.options.push_to_talk

    def _awaits_silence(self) -> bool:
        pause = self._reply and self._reply.tentative and self._reply.pause
        waiting = bool(pause and pause.seconds < math.inf) or isinstance(self._phase, Judging)
        return waiting or (self._phase == Listening() and not self._is_manual())
