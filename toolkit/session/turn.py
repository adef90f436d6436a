"""What one turn has heard and said so far."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from toolkit.events import FrameArray, Samples, Word
from toolkit.generation.message import Call, Message, new_id


@dataclass
class ReplyPart:
    """One message of the assistant. A reply has another after each round of tool calls."""

    id: str = field(default_factory=new_id)
    text: str = ""
    tokens: int = 0
    frames: list[FrameArray] = field(default_factory=list)  # the dialogue's own; a voice's are not kept
    samples: int = 0  # of audio made
    spoken: int | None = None  # characters that became audio, once no more will
    words: list[Word] = field(default_factory=list)  # in samples
    hop: int = 0  # of the codec, once there are frames
    calls: list[Call] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    @property
    def empty(self) -> bool:
        return not (self.text or self.frames or self.calls)

    def message(self, played: int | None, turn: int) -> Message:
        frames = np.concatenate(self.frames) if self.frames else None
        if frames is not None and played is not None and self.hop:
            frames = frames[: played // self.hop]
        cut = self._heard_characters(played)
        heard, unheard, calls = self.text[:cut], self.text[cut:], tuple(self.calls)
        return Message("assistant", heard, unheard, frames=frames, calls=calls, id=self.id, turn=turn)

    def _heard_characters(self, played: int | None) -> int:
        """A word counts as heard once half of it has played."""
        if self.spoken is not None and (played is None or played >= self.samples):
            return self.spoken
        if played is None:
            return len(self.text)
        words = self.words or self._even_words()
        return max((w.text_end for w in words if played and (w.start + w.end) // 2 <= played), default=0)

    def _even_words(self) -> list[Word]:
        """For a model without word times: the text spread evenly over the audio."""
        pace = self.samples / max(len(self.text), 1)
        spans = (match.span() for match in re.finditer(r"\S+", self.text))
        return [Word(end, int(start * pace), int(end * pace)) for start, end in spans]


@dataclass
class Turn:
    number: int
    heard: list[Samples] = field(default_factory=list)  # the user's audio, at the engine's rate
    user: Message | None = None
    unprompted: bool = False  # the reply needs no user's message
    max_tokens: int = 0  # of the reply, once it is asked for
    parts: list[ReplyPart] = field(default_factory=lambda: [ReplyPart()])
    acted: bool = False  # a tool has run, which cannot be taken back
    played: int | None = None  # where the reply was interrupted
    acknowledged: int | None = None  # how far the player is known to be

    @property
    def part(self) -> ReplyPart:
        return self.parts[-1]

    @property
    def samples(self) -> int:
        """Of reply audio made."""
        return sum(part.samples for part in self.parts)

    def stop_at(self, played: int | None) -> int:
        """Cut the reply. A second cut cannot bring back what the first removed."""
        played = self.acknowledged if played is None else played
        self.played = int(min(n for n in (played, self.played, self.samples) if n is not None))
        return self.played

    def asked(self) -> tuple[Message, ...]:
        """The user's message, if they said anything."""
        return (self.user,) if self.user and (self.user.text or self.user.audio is not None) else ()

    def messages(self) -> tuple[Message, ...]:
        """The turn's part of the history: none if nobody said anything."""
        first, *later = self.parts
        if first.empty and not self.asked():
            return ()
        if not (self.user or self.unprompted):  # a duplex model's turn, which may have no transcript
            self.user = Message("user", "", turn=self.number)
        messages, played = (
            [self.user] if self.user and (self.asked() or not self.unprompted) else [],
            self.played,
        )
        for part in (first, *(part for part in later if not part.empty)):
            messages += [part.message(played, self.number), *part.results]
            played = played and max(0, played - part.samples)
        return tuple(messages)

    def split_reply(self) -> tuple[str, str]:
        """The words that were heard, and those that were not."""
        said = [message for message in self.messages() if message.role == "assistant"]
        heard, unheard = [message.text for message in said], [message.unheard for message in said]
        return " ".join(filter(None, heard)), " ".join(filter(None, unheard))
