"""Takes turns with a live user: the mechanism. `turn_taking` decides how long to wait and when to stop."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import Any

from toolkit import events as ev
from toolkit.conversation.answering import Answering, logged
from toolkit.conversation.floor import Action, Start
from toolkit.conversation.live_reply import LiveReply
from toolkit.conversation.microphone import CHATTER, Microphone
from toolkit.conversation.overhearing import Overhearing
from toolkit.conversation.pause import Pause, UserTurn
from toolkit.session import StreamingSession
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.overlap import Decision, judge_overlap

# In seconds.
STALL = 2.5  # without any audio that count as silence
BACKGROUND = 1.0  # that prefilling can wait
IDLE = 5.0  # and work that is not needed yet
LEAD_UP = 1.8  # a backchannel that began this shortly before an interruption was its first word

RECENT_PAUSES = 8


class Turns(Answering):
    """The user's half: their speech, their buttons and the clock. There is an `_overlap` while judging."""

    def __init__(self, session: StreamingSession, options: TurnTaking, microphone: Microphone) -> None:
        super().__init__(session, options, microphone)
        self._overlap: Overhearing | None = None
        self._pauses: deque[float] = deque(maxlen=RECENT_PAUSES)  # seconds; a turn's end counts as 0
        self._backchannel = self._faint = -math.inf  # positions: where the last began, and was last heard
        self._anticipating = False  # the session may have work for idle time

    # Time, and the work that takes it.

    def due(self) -> float | None:
        reply, times = self._reply, []
        if self._must_read() or self._can_prefill() or self._must_begin() or (reply and reply.needs_verdict):
            return 0.0
        if reply and (work := reply.work_time()) is not None:
            times.append(work)
        elif reply and reply.ended and self.phase == "speaking":
            times.append(reply.player.ends)
        if self._awaits_silence():
            times.append(self._microphone.arrived + STALL)
        return max(0.0, min(times) - self._clock()) if times else None

    def deadline(self) -> float:
        now, reply = self._clock(), self._reply
        if reply and (not reply.ended or reply.needs_verdict):
            return min(reply.deadline(now), now if self._must_read() else math.inf)
        if self._must_read():
            return now
        return now + (BACKGROUND if self._has_prefill or self._must_begin() else IDLE)

    @property
    def waits(self) -> bool:
        reply = self._reply
        local = not reply or not reply.waits or reply.needs_verdict or self._must_read()
        return self.session.engine.remote or not local

    def step(self) -> None:
        now = self._clock()
        self._retire(now)
        reply = self._reply
        work = reply.work_time() if reply else None
        if self._awaits_silence() and now >= self._microphone.arrived + STALL:
            self._stall()
        elif self._overlap and self._overlap.due:
            self._read(self._overlap)
        elif reply and reply.pause and reply.needs_verdict:
            self._judge_pause(reply, reply.pause)
        elif reply and work is not None and now >= work:
            self._generate(reply)
        elif self._must_begin() and self.session.listening:
            self._close_turn(start=StreamingSession.greet)
        elif self._must_begin():
            self._act(StreamingSession.begin_turn)
        elif self._can_prefill():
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
        for _ in self._microphone.push(pcm, rate, arrived, lambda: self.phase != "waiting"):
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
        if self.phase != "hearing":
            self._open_turn(self._activity.position)
        self._turn.by_button = True

    def end_turn(self) -> None:
        if self._overlap:
            self._decide(self._overlap, "interruption")
        if self.phase == "hearing":
            self._end_speech()
            self._close_turn()
        elif self._reply and self.phase == "holding":
            self._reply.pause = None
            self._advance(self._reply)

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
            self._refused or self.phase == "hearing" or (self._reply and self._is_pending(self._reply))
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
        if self.phase == "hearing":
            self._listen()
        elif self._overlap:
            self._overlap.lengthen()
            self._judge_overlap(self._overlap)
        elif options.push_to_talk:
            activity.forget()
        elif activity.spoke and activity.start is not None:
            self._onset(activity.start)
        elif reply and reply.pause and self._doubts(reply.pause):
            self._hear_again(reply, reply.pause)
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
        self._close_turn(Pause(self._microphone, end, self._turn, asked, max(self._pauses, default=0.0)))

    def _doubts(self, pause: Pause) -> bool:
        """A remote part is not asked twice, as that may cost money."""
        quiet = self.phase == "holding" and self._activity.start is None
        return quiet and not self.session.engine.remote and pause.needs_second_hearing(self.options)

    def _hear_again(self, reply: LiveReply, pause: Pause) -> None:
        pause.hear_again()
        self._take_back(reply)
        self._feed(self._microphone.take())
        self._close_turn(pause)

    def _stall(self) -> None:
        """Answer what has come. The pause is on the audio's own timeline, so a backlog takes that back."""
        self._activity.active = False
        if self._overlap:
            self._decide(self._overlap, "interruption")
        if self.phase == "hearing":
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
            self._enter("judging")
            self._overlap = Overhearing(self._microphone, transcriber(), start)
            self._tell(ev.Overlap("undecided", self._microphone.time_of(start)))

    def _note_faint(self) -> None:
        """Tell of each stretch of faint talk over a reply once."""
        position = self._activity.position
        if self.phase == "speaking" and position - self._faint >= CHATTER * self._microphone.rate:
            self._tell(ev.Overlap("faint", self._microphone.time_of(position)))
        self._faint = position

    # A sound over the reply.

    def _read(self, overlap: Overhearing) -> None:
        try:
            overlap.read()
        except Exception as error:
            self._tell(ev.Notice(f"a sound over the reply could not be read: {logged(error)}"))
            self._decide(overlap, "interruption")
        else:
            self._judge_overlap(overlap)

    def _judge_overlap(self, overlap: Overhearing) -> None:
        reply = self._reply
        answers = reply and reply.has_played(self._clock()) and reply.text.rstrip().endswith(("?", "？"))
        if (decision := judge_overlap(replace(overlap.sound, answers=bool(answers)))) != "undecided":
            self._decide(overlap, decision)

    def _decide(self, overlap: Overhearing, decision: Decision) -> None:
        self._end_overlap(overlap, decision)
        if decision == "interruption":
            led_up = overlap.start - self._backchannel <= LEAD_UP * self._microphone.rate
            self._open_turn(overlap.start, int(self._backchannel) if led_up else None)
        else:
            self._backchannel = overlap.start if decision == "backchannel" else self._backchannel
            self._activity.forget()

    def _end_overlap(self, overlap: Overhearing, decision: Decision) -> None:
        at = self._microphone.time_of(overlap.start)
        self._tell(ev.Overlap(decision, at, overlap.sound.words or "", overlap.evidence))
        self._overlap = None
        self._enter("speaking")

    def _stop_reply(self) -> None:
        if self._overlap:
            self._end_overlap(self._overlap, "interruption")
        super()._stop_reply()

    # The user's turn.

    def _open_turn(self, start: int, first_word: int | None = None) -> None:
        self._retire(self._clock())
        reply, rate = self._reply, self._microphone.rate
        since = (start if first_word is None else first_word) - int(self.options.pre_roll * rate)
        if reply and reply.pause and self._resumes(start):
            since = reply.pause.start
            self._pauses.append((start - since) / rate)
            self._take_back(reply)
        else:
            self._stop_reply()
            self._pauses.append(0.0)
            self._turn.over_reply = reply is not None
        if not self._microphone.guarded:
            self._microphone.forget_level()
        if not self.session.listening:
            self._act(StreamingSession.begin_turn)
        self._enter("hearing")
        self._refused = 0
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
        if self.phase == "hearing":
            self._feed(self._microphone.take(flush=True))
            self._tell(ev.Speech(False, self._clock()))

    def _drop_turn(self) -> None:
        """Forget what the user has said and has not had answered. The session announces that."""
        if self.phase == "hearing":
            self._enter("waiting")
            self._microphone.take(flush=True)
            self._activity.forget()
        if self.session.listening and (self._turn.audio or self.session.audio_seconds):
            self._act(StreamingSession.begin_turn)
        self._turn = UserTurn()

    def _is_manual(self) -> bool:
        return self._turn.by_button and self.options.push_to_talk

    def _must_begin(self) -> bool:
        return self.phase == "waiting" and (self.session.greets or not self.session.listening)

    def _must_read(self) -> bool:
        return self._overlap is not None and self._overlap.due

    def _can_prefill(self) -> bool:
        done = self._reply is None or (self._reply.ended and self.phase == "speaking")
        return done and (self._has_prefill or self._anticipating)

    def _awaits_silence(self) -> bool:
        pause = self._reply and self._reply.tentative and self._reply.pause
        waiting = bool(pause and pause.seconds < math.inf) or self.phase == "judging"
        return waiting or (self.phase == "hearing" and not self._is_manual())
