"""A hands-free reply: prepared in a pause, held until the turn is over, then paced by its player."""

from __future__ import annotations

from collections.abc import Iterator

from toolkit import events as ev
from toolkit.conversation.pause import Pause
from toolkit.events import Event
from toolkit.streams.player import Player
from toolkit.turn_taking import TurnTaking
from toolkit.turn_taking.phrases import closing_question

LONG_STEP = 0.15  # seconds; a prepared reply is not worked on this close to its release
SHORT_LEAD = 0.7  # seconds of audio made ahead while the pause may still prove a hesitation
MARGIN = 1.0  # seconds of audio in hand, below which a player goes before a user who waits for a reply
TAIL = 0.15  # seconds at the end of its audio that are as good as silence
EARLY_ANSWER = 2.5  # seconds before the end of a question from which people answer it
PHRASE_STEPS = 5  # a word, a longer phrase and its first chunk take about this many of the voice's steps


class LiveReply:
    """`first` is the kind of event that makes it ready. Without a `pause`, it is never taken back.

    One that is `metered` stops at its transcript, and asks its chat model only when the turn seems over.
    """

    def __init__(
        self,
        steps: Iterator[Event],
        options: TurnTaking,
        first: type[Event],
        pause: Pause | None,
        began: float,
        metered: bool,
    ) -> None:
        self.steps, self.pause, self.player = steps, pause, Player()
        self.released = self.transcribed = self.ended = False
        self.begun = False  # the user has been sent some of it
        self.unwanted = False  # it was cancelled, and goes on only until the user's words are safe
        self.waits = False  # its next step waits on a network or a tool
        self.text = ""
        self.paid = False  # a request that may cost money is on its way
        self._metered = metered
        self._words = False  # the user said some
        self._options, self._first, self._began = options, first, began
        self._held: list[Event] = []
        self._voice_step = 0.0  # seconds that the last phrase took
        self._in_phrase = False  # more of its frames are to come

    def take(self, event: Event) -> None:
        """Note an event of the reply, and hold it until `deliverable`."""
        self.paid |= self._metered and self._words
        self._words |= isinstance(event, ev.Transcript) and event.final and bool(event.text)
        self.transcribed |= _is_noticed(event)  # the transcript comes first, if there is one
        self.ended |= isinstance(event, ev.End)
        self.waits = isinstance(event, ev.Step) and event.waits
        if isinstance(event, ev.Text):
            self.text += event.text
        elif isinstance(event, ev.Frames):
            self._voice_step = event.duration + self._voice_step * self._in_phrase
            self._in_phrase = not event.last
        if self.pause:
            self.pause.note(event)
        self._held.append(event)

    def deliverable(self) -> list[Event]:
        """What may go to the user now: until the release, only what they would not notice."""
        if self._calls and self.released and not self.tentative:
            self.pause = None  # a tool is about to run
        going: list[Event] = []
        held, self._held = self._held, []
        for event in held:
            stays = (
                self.tentative if isinstance(event, ev.ToolCall) else _is_noticed(event) and not self.released
            )
            (self._held if stays else going).append(event)
        self.begun |= any(isinstance(event, self._first | ev.End) for event in going)
        return going

    def end_unanswered(self, end: ev.End) -> None:
        """Of all that is held, keep only the user's words."""
        self._held = [event for event in self._held if isinstance(event, ev.Transcript)]
        self.take(end)

    @property
    def tentative(self) -> bool:
        """Whether more speech would take it back."""
        return not self.released or (self.pause is not None and self.pause.may_be_hesitation(self._options))

    @property
    def ready(self) -> bool:
        return self.ended or any(isinstance(event, self._first | ev.ToolCall) for event in self._held)

    @property
    def needs_verdict(self) -> bool:
        """Judging waits for the reply, so that it never delays it, unless the reply waits for the verdict."""
        idle = not self.released and (self.ready or self._unpaid)
        return idle and bool(self.pause and self.pause.needs_look(self._options))

    def is_due(self) -> bool:
        """Whether to release it. Until it is ready there is no reason to hurry."""
        pause, options = self.pause, self._options
        if pause is None:
            return True
        if not self.ready or pause.rehearing:
            return pause.outlasts(options.max_patience)
        if self._calls and not self._held_seconds():
            return not (self.needs_verdict or pause.may_be_hesitation(options))
        return not self.needs_verdict and pause.outlasts(pause.patience(options))

    def work_time(self) -> float | None:
        """The clock time from which to generate more, or None for not until something changes."""
        if self.ended or self._calls:
            return None
        if self.pause and not self.released:
            if self._unpaid and not self.pause.seems_over(self._options):
                return None
            ahead, left = self._held_seconds(), self.pause.patience(self._options) - self.pause.seconds
            return self._began if not ahead or (ahead < SHORT_LEAD and left > LONG_STEP) else None
        return self.player.until - (
            min(SHORT_LEAD, self._options.lead) if self.tentative else self._options.lead
        )

    def deadline(self, now: float) -> float:
        """The clock time by which more must have been generated."""
        if self.player.sent:
            return self.player.until - MARGIN
        return now + ahead if (ahead := self._held_seconds()) and not self.needs_verdict else self._began

    def runs_low(self, now: float) -> bool:
        """Whether the next phrase must begin now to be on time. After a gap it may as well be whole."""
        return self._options.hurry and 0 < self.player.until - now < PHRASE_STEPS * self._voice_step

    def has_played(self, time: float) -> bool:
        """Whether the user had heard it all by then."""
        return self.ended and time >= self.player.until - TAIL

    def was_asking(self, time: float) -> bool:
        """Whether its closing question was being played then, and was near enough its end to be answered."""
        if not (self.ended and self.player.chunks and (question := closing_question(self.text))):
            return False
        seconds = sum(chunk.end - chunk.start for chunk in self.player.chunks)
        return self.player.until - time <= min(EARLY_ANSWER, seconds * len(question) / len(self.text) + TAIL)

    def is_over(self, now: float) -> bool:
        return self.released and self.ended and now >= self.player.ends

    @property
    def _unpaid(self) -> bool:
        """Whether the next step would send a request that may cost money."""
        return self._metered and self._words and not self.paid

    @property
    def _calls(self) -> bool:
        """Whether it stands at a tool call. The next step would run the tool."""
        return any(isinstance(event, ev.ToolCall) for event in self._held)

    def _held_seconds(self) -> float:
        return sum(len(event.samples) / event.rate for event in self._held if isinstance(event, ev.Audio))


def _is_noticed(event: Event) -> bool:
    final = isinstance(event, ev.Transcript) and event.final
    return final or isinstance(event, ev.Text | ev.Audio | ev.End)
