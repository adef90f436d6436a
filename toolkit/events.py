"""The frozen values that flow between stages. The stream of them is the trace."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Samples: TypeAlias = "NDArray[np.float32]"  # mono, full scale is 1
FrameArray: TypeAlias = "NDArray[Any]"  # [T, C] latents or codes
Clock: TypeAlias = Callable[[], float]  # seconds
Reason: TypeAlias = Literal["finished", "limit", "cancelled", "invalid"]

AUDIBLE = 0.01  # of full scale


class Word(NamedTuple):
    """When a word is spoken: in frames within a `Frames` event, in samples within a reply."""

    text_end: int  # characters of the reply's text, up to the end of this word
    start: int
    end: int


@dataclass(frozen=True, kw_only=True)
class Event:
    """One finished step. Models leave these three fields alone; the session fills them in."""

    kind: ClassVar[str]
    time: float = 0.0  # the session's clock when the step ended
    duration: float = 0.0  # seconds of compute that the step took
    turn: int = 0  # from 1; 0 before the first turn


@dataclass(frozen=True)
class TurnStart(Event):
    """The session began to listen."""

    kind = "turn_start"


@dataclass(frozen=True)
class UserAudio(Event):
    """Audio reached the session."""

    kind = "user_audio"
    samples: Samples = field(repr=False, compare=False)
    rate: int


@dataclass(frozen=True)
class Speech(Event):
    """The user began or stopped speaking, at the clock time `at`, which precedes its detection."""

    kind = "speech"
    active: bool
    at: float


@dataclass(frozen=True)
class TurnEnd(Event):
    """The user's turn was closed, perhaps on speculation, and work on the reply began."""

    kind = "turn_end"


@dataclass(frozen=True)
class Step(Event):
    """Part of the work towards a `Transcript`. Between two steps, more urgent work can go first."""

    kind = "step"
    name: str
    waits: bool = False  # the next step waits on a network or a tool, not on this machine's cores


@dataclass(frozen=True)
class Transcript(Event):
    """The user's words so far. A final one closes the user's turn."""

    kind = "transcript"
    text: str
    final: bool = False
    # On a final one: the turn's speech, which the history keeps for models that listen to it.
    audio: Samples | None = field(default=None, repr=False, compare=False)
    language: str = ""  # its code, if the recogniser knows
    closed: float | None = field(default=None, compare=False)  # the recogniser's belief in a sentence's end
    confidence: float | None = field(default=None, compare=False)  # and in its words
    embedding: FrameArray | None = field(default=None, repr=False, compare=False)  # of the last sound


@dataclass(frozen=True)
class Verdict(Event):
    """How likely it is that the user has finished.

    A model's verdict is evidence. The conversation's own has the `patience`: the seconds of silence that
    it will wait for.
    """

    kind = "verdict"
    finished: float
    patience: float | None = None
    why: str = ""  # the weightiest reason, for people
    evidence: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Overlap(Event):
    """The user made a sound over a reply, from the clock time `at`. Only an interruption stops the reply."""

    kind = "overlap"
    decision: Literal["undecided", "backchannel", "noise", "faint", "interruption"]
    at: float
    words: str = ""
    evidence: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall(Event):
    """The reply asks for a tool, which has not run yet."""

    kind = "tool_call"
    call_id: str
    name: str
    arguments: str  # a JSON object


@dataclass(frozen=True)
class ToolResult(Event):
    """What a tool returned or, if it `failed`, why."""

    kind = "tool_result"
    call_id: str
    name: str
    output: str
    failed: bool = False


@dataclass(frozen=True)
class CacheChange(Event):
    """`tokens` entered or left the KV cache, which now holds `length`."""

    kind = "cache"
    action: Literal["append", "rewind", "evict"]
    tokens: int
    length: int
    bytes: int = 0
    counts: Mapping[str, int] = field(default_factory=dict)  # `length` by kind of token


@dataclass(frozen=True)
class Forgotten(Event):
    """The oldest `messages` left the history. Eviction passes over the system messages that open it."""

    kind = "forgotten"
    messages: int
    reason: str


@dataclass(frozen=True)
class Token(Event):
    """A generated text token; the cache then held `length` positions in `bytes`."""

    kind = "token"
    id: int
    length: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Text(Event):
    """The next characters of the reply."""

    kind = "text"
    text: str


@dataclass(frozen=True)
class Frames(Event):
    """Speech frames for the codec. `last` ends a run that is decoded on its own, such as a phrase."""

    kind = "frames"
    frames: FrameArray = field(repr=False, compare=False)
    words: tuple[Word, ...] = ()
    last: bool = False


@dataclass(frozen=True)
class Audio(Event):
    """The next samples of the reply."""

    kind = "audio"
    samples: Samples = field(repr=False, compare=False)
    rate: int


@dataclass(frozen=True)
class End(Event):
    """The reply is over."""

    kind = "end"
    reason: Reason
    detail: str = ""
    unspoken: str = ""  # the end of the text, if a limit broke it off in mid-clause


@dataclass(frozen=True)
class Release(Event):
    """The turn was judged over: a reply prepared ahead may be played from now on."""

    kind = "release"


@dataclass(frozen=True)
class Retract(Event):
    """The reply so far is thrown away and the same turn continues: the user went on, or was misheard."""

    kind = "retract"


@dataclass(frozen=True)
class Interrupt(Event):
    """The player stopped after `played` samples, and the history keeps only `heard`."""

    kind = "interrupt"
    played: int
    heard: str
    unheard: str


@dataclass(frozen=True)
class Checkpoint(Event):
    """A snapshot was taken or restored, with `length` tokens in the cache."""

    kind = "checkpoint"
    action: Literal["snapshot", "restore"]
    length: int


@dataclass(frozen=True)
class Undone(Event):
    """The turn with the number `undone` was taken out of the history."""

    kind = "undone"
    undone: int


@dataclass(frozen=True)
class Reset(Event):
    """All earlier turns were taken out of the history."""

    kind = "reset"


@dataclass(frozen=True)
class VoiceChange(Event):
    """Later replies have another voice."""

    kind = "voice_change"
    voice: str  # its `info`, as JSON


@dataclass(frozen=True)
class TurnTakingChange(Event):
    """Turns are taken by other options from now on."""

    kind = "turn_taking"
    settings: str  # as JSON


@dataclass(frozen=True)
class Notice(Event):
    """Something the user should know, such as audio dropped by a full queue."""

    kind = "notice"
    message: str


def timed(events: Iterable[Event], clock: Clock, turn: Callable[[], int] = lambda: 0) -> Iterator[Event]:
    """Stamp each event with the time spent making it. Time spent by the consumer is left out."""
    started = clock()
    for event in events:
        now = clock()
        yield replace(event, time=now, duration=now - started, turn=turn())
        started = clock()
