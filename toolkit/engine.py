"""What a model implements: one of the four plain parts, or the protocols of a model that streams by nature.

An engine holds weights and is shared; state is per conversation. Any part may have `info`, a mapping of
names and revisions for traces and results.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from toolkit.events import Event, Samples
from toolkit.generation.chat import Chat
from toolkit.generation.tools import Tool
from toolkit.streams.decoder import Codec


class Recogniser(Protocol):
    """Speech-to-text. Its adapter adds segments, partial transcripts and stable words."""

    rate: int

    def transcribe(self, samples: Samples) -> str: ...


class Replier(Protocol):
    """A chat model. Its adapter keeps the history within the context."""

    def reply(self, messages: list[dict[str, str]]) -> Iterable[str]:
        """Each message's `role` and `content` in, text deltas out."""


class Synthesiser(Protocol):
    """Text-to-speech. Its adapter adds the spoken form, phrases, word times and hurrying."""

    rate: int

    def synthesise(self, text: str) -> Samples: ...


class EndOfTurn(Protocol):
    """Endpointing: a judge of whether a pause is the end of the user's turn."""

    def finished(self, samples: Samples, words: str) -> float:
        """From 0 to 1, given the turn so far, at 16 kHz, with the silence since its last word."""


class Dialogue(Protocol):
    """Hears one conversation and answers it. It owns the KV cache; the session owns the history.

    Both generators yield after each small step and may be abandoned, or hit by an exception, at any
    point. The next call must then recover, which it can because `Chat` says all that the cache
    should hold. Either yields `Forgotten` when it drops old messages to make room.
    """

    @property
    def length(self) -> int:
        """Positions in the cache."""

    def begin_turn(self) -> None:
        """Forget the audio of the last turn. It is kept until now, since the user may go on."""

    def hear(self, samples: Samples) -> None:
        """Store audio at the engine's rate. This runs no model."""

    def prefill(self, chat: Chat) -> Iterator[Event]:
        """Bring the cache up to date with `chat` and with the audio heard. Yield nothing if it is.

        A duplex model does all its work here, and yields `Text`, `Frames` or `Audio` as it goes.
        """

    def reply(self, chat: Chat, text: str | None) -> Iterator[Event]:
        """Close the user's turn, which is `text` if they typed, and answer it.

        Yield a final `Transcript`, then `Token`, `Text` and any `Frames` or `Audio`, then `End`.
        A turn without speech has an empty transcript, with no audio, and no answer unless
        `chat.unprompted`.
        """

    def close(self) -> None:
        """Free whatever the conversation held."""


class CapableDialogue(Dialogue, Protocol):
    """What a dialogue may add. Each method is called only if the engine's `Capabilities` say so."""

    def anticipate(self) -> Event | None:
        """Once `prefill` has ended, one small step towards answering sooner. None if there is no more."""

    def require_fit(self, chat: Chat, what: str) -> None:
        """Raise an `InputError` about `what` if `chat` leaves no room for a reply. This runs no model."""

    def played(self, samples: int, stopped: bool) -> None:
        """`samples` of the latest reply have been played. If `stopped`, the rest never will be."""


@runtime_checkable
class Rehears(Protocol):
    """A dialogue that can transcribe a closed turn again, and leave its reply as it is."""

    def rehear(self) -> Iterator[Event]:
        """Ends with the final `Transcript` of all the turn's audio, with what has come since it closed."""


class SynthesisStream(Protocol):
    """One conversation's state of a `Voice`."""

    def begin(self, chat: Chat) -> None:
        """Start an utterance, dropping whatever is left of the last one.

        The history ends with what this answers, and is empty for plain speech.
        """

    def push(self, text: str) -> None:
        """Store text to be spoken. This runs no model."""

    def frames(self, final: bool) -> Iterator[Event]:
        """Yield `Frames` for as much of the stored text as allows; with `final`, for all of it.

        Yield `End` on stopping short, with the unspoken text in its detail.
        """


@runtime_checkable
class Hurries(Protocol):
    """A speaker that gathers text before it speaks, and can make do with less."""

    def hurry(self) -> None:
        """The listener is about to run out of audio. This runs no model."""


class Voice(Protocol):
    """Text in, frames out."""

    @property
    def codec(self) -> Codec: ...

    @property
    def info(self) -> Mapping[str, str]:
        """Model names and revisions, for traces."""

    def speaker(self) -> SynthesisStream: ...


class Transcriber(Protocol):
    """The words of one turn."""

    @property
    def stable(self) -> str:
        """The words so far that are unlikely to be revised."""

    def hear(self, samples: Samples) -> None: ...

    def partial(self) -> Iterator[Event]:
        """A partial `Transcript`, if one is due."""

    def final(self) -> Iterator[Event]:
        """Ends with the final `Transcript` of all that was heard. More may still be heard afterwards."""


class Detector(Protocol):
    """Voice activity in one stream of audio."""

    rate: int
    hop: int

    def push(self, samples: Samples) -> list[float]:
        """The probability of speech in each `hop` samples that are now complete."""


@dataclass(frozen=True)
class Capabilities:
    """What an engine's dialogues do beyond the plain `Dialogue`."""

    duplex: bool = False  # it answers while it listens, and takes turns by itself
    remote: bool = False  # it runs on a server, which keeps the history and is told what was `played`
    endpoint: bool = False  # only its chat model is elsewhere, where each reply may cost money
    speaks: bool = False  # it yields `Audio` itself, and needs no voice or codec
    tools: bool = False  # it may yield a `ToolCall` for `chat.tools`
    drafts: bool = False  # it can `anticipate` in idle time, which changes nothing that it says
    measures: bool = False  # it can `require_fit`
    parallel: bool = False  # several sessions' steps may run at once, on threads


@dataclass(frozen=True, eq=False)
class Engine:
    """Loaded models, ready for any number of sessions."""

    dialogue: Callable[[], Dialogue]
    rate: int = 16_000  # of the audio that the dialogue hears
    voice: Voice | None = None  # speaks the dialogue's text
    codec: Codec | None = None  # decodes the dialogue's own frames
    detector: Callable[[], Detector] | None = None  # needed for hands-free turn-taking
    transcriber: Callable[[], Transcriber] | None = None  # reads what is said over a reply
    end_of_turn: EndOfTurn | None = None  # in place of the default judge
    capabilities: Capabilities = Capabilities()
    tools: tuple[Tool, ...] = ()  # that a session's replies may call, unless it is given others
    info: Mapping[str, str] = field(default_factory=dict)  # model names and revisions, for traces
    options: object | None = field(default=None, repr=False)  # the `EngineOptions` that it was loaded with

    @property
    def waits(self) -> bool:
        """Whether some of its steps wait on a network or a tool."""
        return self.capabilities.remote or self.capabilities.endpoint or bool(self.tools)
