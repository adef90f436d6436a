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
from toolkit.session.turn import ReplyPart, Turn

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
        owed = (
            self._utterance.drain(final=False) if self._engine.capabilities.duplex and self._utterance else ()
        )
        for cause in chain(owed, events):
            turn, chat = state()
            for event in self._follow(cause, turn, chat):
                if isinstance(event, Audio):
                    turn.part.samples += len(event.samples)
                yield event

    def hurry(self) -> None:
        if self._bridge:
            self._bridge.hurry()

    def _follow(self, event: Event, turn: Turn, chat: Chat) -> Iterator[Event]:
        bridge, part = self._bridge if chat.settings.mode != "text" else None, turn.part
        audio: Iterable[Event] = ()
        match event:
            case Transcript(final=True):
                turn.user = Message(
                    "user", event.text, "", event.audio, language=event.language, turn=turn.number
                )
            case Token():
                part.tokens += 1
            case Text():
                opens = len(turn.parts) > 1 and not part.text  # its space only parts it from the last
                text = event.text.lstrip(" ") if opens else event.text
                part.text += text
                audio = self._speak(bridge, text, turn, chat) if bridge else ()
            case Frames():
                audio = self._decode(event, part, chat)
            case Interrupt():  # a remote model heard the user cut in
                event = Interrupt(turn.stop_at(event.played), *turn.split_reply())
            case ToolCall():
                yield from self._finish(bridge, part)
                part.calls.append(Call(event.call_id, event.name, event.arguments))
            case End():
                yield from self._finish(bridge, part, broke_off=event.reason == "limit")
                event = replace(event, unspoken=part.text[part.spoken :])
                if bridge and part.hop and bridge.end and bridge.end.reason != "finished":
                    event = bridge.end
        yield event
        yield from audio

    def _speak(self, bridge: TextStreamBridge, text: str, turn: Turn, chat: Chat) -> Iterator[Event]:
        if not (part := turn.part).hop:
            bridge.begin(replace(chat, history=chat.history + turn.messages()[:-1], listening=False))
            part.words, part.hop = bridge.utterance.words, bridge.utterance.codec.hop
        if part.tokens + LAST_PHRASE >= (turn.max_tokens or chat.settings.max_new_tokens):
            bridge.wind_down()
        bridge.add(text)
        return bridge.speak(final=False)

    def _finish(
        self, bridge: TextStreamBridge | None, part: ReplyPart, broke_off: bool = False
    ) -> Iterator[Event]:
        if part.spoken is not None:
            return
        spoken = len(part.text)
        if part.hop and bridge:
            spoken = bridge.cut_short() if broke_off else spoken
            yield from bridge.speak(final=True)
        elif part.hop and self._utterance:
            yield from self._utterance.drain(final=not self._engine.capabilities.duplex)
        part.spoken = spoken

    def _decode(self, event: Frames, part: ReplyPart, chat: Chat) -> Iterator[Event]:
        codec, duplex = self._engine.codec, self._engine.capabilities.duplex
        assert codec is not None, "a dialogue that yields frames needs an engine with a codec"
        if self._utterance is None or not (duplex or part.hop):
            chunking = chat.settings.chunking
            if duplex and not chunking.chunk_frames:  # its frames come in real time, so each leaves at once
                chunking = replace(chunking, chunk_frames=1)
            self._utterance = Utterance(codec, chunking)
        if not part.hop:
            self._utterance.next_reply()
            part.words, part.hop = self._utterance.words, codec.hop
        if not duplex:
            part.frames.append(np.array(event.frames))
        return self._utterance.decode(event)
