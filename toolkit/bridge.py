"""Text deltas in, audio chunks out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Protocol, runtime_checkable

from toolkit.engine import Engine, Hurries, SynthesisStream, Voice
from toolkit.errors import InputError
from toolkit.events import Audio, End, Event, Frames, Notice, Samples, Text, Word
from toolkit.generation.chat import Chat, Settings
from toolkit.streams.decoder import AudioStreamDecoder, Chunking, Codec
from toolkit.text.detokenizer import TextDeltaDecoder
from toolkit.text.spoken.form import SpokenForm
from toolkit.text.spoken.reading import SpokenText
from toolkit.text.spoken.stage import GLUE

Delta = str | int | Sequence[int]


@runtime_checkable
class FollowsLanguage(Protocol):
    """A voice that stands for one voice in each language."""

    def voice_for(self, language: str | None) -> Voice:
        """Raise `ModelError` if there is none. None asks for the usual one."""


@runtime_checkable
class SpeaksPhrases(Protocol):
    """A speaker that cuts its text into phrases, though never at a no-break space. These run no model."""

    def wind_down(self) -> None:
        """The text may soon break off, so begin no clause that is not complete."""

    def cut_short(self) -> int:
        """Drop what follows the last clause end, if it is all unspoken. Returns the characters kept."""


class Utterance:
    """Decodes the frames of one reply, and notes when each word sounds."""

    def __init__(self, codec: Codec, chunking: Chunking) -> None:
        self.codec = codec
        self.words: list[Word] = []  # in samples
        self._decoder = AudioStreamDecoder.of(codec, chunking)
        self._frames = 0

    def next_reply(self) -> None:
        """Count words from here. A duplex model's audio is one stream through all its replies."""
        self.words, self._frames = [], 0

    def decode(self, event: Frames) -> Iterator[Audio]:
        """Store the frames at once, then decode a chunk a pull. A word's later time replaces its earlier."""
        hop, first = self.codec.hop, self._frames
        while event.words and self.words and self.words[-1].text_end >= event.words[0].text_end:
            self.words.pop()
        self.words += [Word(w.text_end, (first + w.start) * hop, (first + w.end) * hop) for w in event.words]
        self._frames += len(event.frames)
        self._decoder.add(event.frames)
        return self.drain(event.last)

    def drain(self, final: bool) -> Iterator[Audio]:
        return (Audio(chunk, self.codec.rate) for chunk in self._decoder.chunks(final=final))


class TextStreamBridge:
    """Speaks text while it is still being written. Ids need the `tokenizer` that made them.

    Use `stream` on any iterator of deltas, or `push` and `flush`. `end` says how the last utterance ended.
    The voice is given the text in its `spoken_form`, or else in the English one. Word times refer to the
    text as it was written.
    """

    def __init__(
        self, voice: Voice | Engine, settings: Settings | None = None, tokenizer: Any = None
    ) -> None:
        chosen = voice.voice if isinstance(voice, Engine) else voice
        if chosen is None:
            raise InputError("this engine has no voice that takes text")
        self._voices = chosen
        self._use(chosen.voice_for(None) if isinstance(chosen, FollowsLanguage) else chosen)
        self._settings, self._tokenizer = settings or Settings(), tokenizer
        self._open = False
        self.utterance = Utterance(self._codec, self._settings.chunking)
        self.end: End | None = None

    def stream(self, deltas: Iterable[Delta]) -> Iterator[Samples]:
        """One utterance as audio chunks. A delta is read only when the audio before it has been taken."""
        return (event.samples for event in self.events(deltas) if isinstance(event, Audio))

    def events(self, deltas: Iterable[Delta]) -> Iterator[Event]:
        """One utterance as `Text`, `Frames` and `Audio` events, then `End`."""
        self.begin()
        try:
            for delta in deltas:
                if text := self.add(delta):
                    yield Text(text)
                yield from self.speak(final=False)
                if self.end:
                    break
            yield from self.speak(final=True)
        finally:
            self._open, self.end = False, self.end or End("cancelled")
        yield self.end

    def push(self, delta: Delta) -> list[Samples]:
        self.add(delta)
        return [event.samples for event in self.speak(final=False) if isinstance(event, Audio)]

    def flush(self) -> list[Samples]:
        return [event.samples for event in self.speak(final=True) if isinstance(event, Audio)]

    def begin(self, chat: Chat | None = None) -> None:
        """Start an utterance, as the next message of `chat` if there is one."""
        chat = chat or Chat(self._settings)
        if isinstance(self._voices, FollowsLanguage):
            voice = self._voices.voice_for(chat.language)
            if voice is not self._voice:
                self._use(voice)
        self._reading = SpokenText(getattr(self._voice, "spoken_form", SpokenForm()).following(chat.language))
        self._speaker.begin(chat)
        self._ids = (
            None if self._tokenizer is None else TextDeltaDecoder(self._tokenizer, skip_special_tokens=True)
        )
        self.utterance, self.end, self._open = Utterance(self._codec, chat.settings.chunking), None, True

    def add(self, delta: Delta) -> str:
        """Store a delta without running a model. Returns its text."""
        if not self._open:
            self.begin()
        if not isinstance(delta, str):
            if self._ids is None:
                raise InputError("to speak token ids, give the bridge the tokenizer that made them")
            ids: Any = [delta] if isinstance(delta, Integral) else delta
            delta = self._ids.push([int(i) for i in ids])
        self._push(self._reading.push(delta))
        return delta

    def hurry(self) -> None:
        """End the phrase in hand early, if the voice can."""
        if isinstance(self._speaker, Hurries):
            self._speaker.hurry()

    def wind_down(self) -> None:
        """The text is close to a limit, so `cut_short` may follow."""
        if isinstance(self._speaker, SpeaksPhrases):
            self._speaker.wind_down()

    def cut_short(self) -> int:
        """The text broke off: end at its last clause end, if the voice can. Returns the characters kept."""
        self._push(self._reading.flush())
        if isinstance(self._speaker, SpeaksPhrases):
            return self._reading.written_end(self._speaker.cut_short())
        return self._reading.written

    def speak(self, final: bool) -> Iterator[Event]:
        """`Frames` and `Audio` for what is stored, a step at a time. `final` ends the utterance."""
        if not self._open:
            return
        if final:
            self._push(self._reading.push(self._ids.flush() if self._ids else "") + self._reading.flush())
        for event in () if self.end else self._speaker.frames(final):
            if isinstance(event, End):
                self.end = replace(event, detail=f"{event.detail} {self._reading.held}".strip())
                break
            audio: Iterable[Audio] = ()
            if isinstance(event, Frames):
                event = replace(event, words=tuple(self._reading.written_words(event.words)))
                audio = self.utterance.decode(event)
            yield event
            yield from audio
        if final or self.end:
            yield from self.utterance.drain(final=True)
        if final:
            self._open, self.end = False, self.end or End("finished")
            if notice := self._reading.reader.notice:
                yield Notice(notice)

    def _push(self, spoken: str) -> None:
        if spoken:
            self._speaker.push(spoken if self._keeps_glue else spoken.replace(GLUE, " "))

    def _use(self, voice: Voice) -> None:
        self._voice, self._codec, self.rate = voice, voice.codec, voice.codec.rate
        self._speaker: SynthesisStream = voice.speaker()
        self._keeps_glue = isinstance(self._speaker, SpeaksPhrases)
