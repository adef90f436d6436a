"""How a reply becomes audio."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from toolkit.bridge import TextStreamBridge, Utterance
from toolkit.engine import Engine
from toolkit.events import Audio, End, Event, Frames, Interrupt, Text, Token, ToolCall, Transcript
from toolkit.generation.chat import Chat
from toolkit.generation.message import Call, Message
from toolkit.session.turn import Saying, Turn

LAST_PHRASE = 32  # tokens before the limit, in which the voice's longest phrase may begin


class ReplySpeech:
    """One session's way from a dialogue's text or frames to audio."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._bridge = TextStreamBridge(engine.voice) if engine.voice else None
        self._utterance: Utterance | None = None

    def add_to(self, events: Iterable[Event], state: Callable[[], tuple[Turn, Chat]]) -> Iterator[Event]:
        """Note each event in the current turn, and follow it with the audio that it makes possible."""
        # A duplex model has moved on from frames whose audio an earlier caller did not wait for.
        owed = self._utterance.drain(final=False) if self._engine.duplex and self._utterance else ()
        for cause in chain(owed, events):
            turn, chat = state()
            for event in self._follow(cause, turn, chat):
                if isinstance(event, Audio):
                    turn.saying.samples += len(event.samples)
                yield event

    def hurry(self) -> None:
        if self._bridge:
            self._bridge.hurry()

    def _follow(self, event: Event, turn: Turn, chat: Chat) -> Iterator[Event]:
        bridge, saying = self._bridge if chat.settings.mode != "text" else None, turn.saying
        audio: Iterable[Event] = ()
        match event:
            case Transcript(final=True):
                turn.user = Message(
                    "user", event.text, "", event.audio, language=event.language, turn=turn.number
                )
            case Token():
                saying.tokens += 1
            case Text():
                opens = len(turn.sayings) > 1 and not saying.text  # its space only parts it from the last
                text = event.text.lstrip(" ") if opens else event.text
                saying.text += text
                audio = self._speak(bridge, text, turn, chat) if bridge else ()
            case Frames():
                audio = self._decode(event, saying, chat)
            case Interrupt():  # a remote model heard the user cut in
                event = Interrupt(turn.stop_at(event.played), *turn.split_reply())
            case ToolCall():
                yield from self._finish(bridge, saying)
                saying.calls.append(Call(event.call_id, event.name, event.arguments))
            case End():
                yield from self._finish(bridge, saying, broke_off=event.reason == "limit")
                event = replace(event, unspoken=saying.text[saying.spoken :])
                if bridge and saying.hop and bridge.end and bridge.end.reason != "finished":
                    event = bridge.end
        yield event
        yield from audio

    def _speak(self, bridge: TextStreamBridge, text: str, turn: Turn, chat: Chat) -> Iterator[Event]:
        if not (saying := turn.saying).hop:
            bridge.begin(replace(chat, history=chat.history + turn.messages()[:-1], listening=False))
            saying.words, saying.hop = bridge.utterance.words, bridge.utterance.codec.hop
        if saying.tokens + LAST_PHRASE >= (turn.max_tokens or chat.settings.max_new_tokens):
            bridge.wind_down()
        bridge.add(text)
        return bridge.speak(final=False)

    def _finish(
        self, bridge: TextStreamBridge | None, saying: Saying, broke_off: bool = False
    ) -> Iterator[Event]:
        if saying.spoken is not None:
            return
        spoken = len(saying.text)
        if saying.hop and bridge:
            spoken = bridge.cut_short() if broke_off else spoken
            yield from bridge.speak(final=True)
        elif saying.hop and self._utterance:
            yield from self._utterance.drain(final=not self._engine.duplex)
        saying.spoken = spoken

    def _decode(self, event: Frames, saying: Saying, chat: Chat) -> Iterator[Event]:
        codec, duplex = self._engine.codec, self._engine.duplex
        assert codec is not None, "a dialogue that yields frames needs an engine with a codec"
        if self._utterance is None or not (duplex or saying.hop):
            chunking = chat.settings.chunking
            if duplex and not chunking.chunk_frames:  # its frames come in real time, so each leaves at once
                chunking = replace(chunking, chunk_frames=1)
            self._utterance = Utterance(codec, chunking)
        if not saying.hop:
            self._utterance.next_reply()
            saying.words, saying.hop = self._utterance.words, codec.hop
        if not duplex:
            saying.frames.append(np.array(event.frames))
        return self._utterance.decode(event)
