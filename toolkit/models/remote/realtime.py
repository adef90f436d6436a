"""Any server that speaks OpenAI's Realtime protocol, as an engine."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from toolkit.engine import Capabilities, Engine
from toolkit.errors import require
from toolkit.models.options import EngineOptions
from toolkit.models.remote.address import address
from toolkit.models.remote.dialogue import Waits
from toolkit.models.remote.realtime_client import KEY, RealtimeClient, Remote
from toolkit.models.remote.realtime_turns import OurTurns, ServerTurns
from toolkit.models.turn.silero import load_detector
from toolkit.options import option
from toolkit.redaction import public_address
from toolkit.wire.realtime import RATE, Json

PLURAL = ("gpt-transcribe", "gpt-live-transcribe")  # the models that take `languages`, and no `language`


@dataclass(frozen=True)
class RealtimeOptions(Waits):
    turn_detection: Literal["server", "server_vad", "semantic_vad", "ours"] = option(
        "server", "Who ends a turn: the server as it is set up, one of its two detectors, or this toolkit."
    )
    silence: float | None = option(
        None, "Seconds of silence that end a turn, for server_vad.", least=0, most=10
    )
    transcription: str = option("gpt-transcribe", "The server's model for the user's words, or none.")
    patience: float = option(25.0, "Seconds that a recording waits for its reply to begin.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.silence is None or self.turn_detection == "server_vad",
            "model.silence needs model.turn_detection=server_vad",
        )


def load(options: EngineOptions) -> Engine:
    require(options.url, "realtime needs --url, the address of a Realtime server: ws://HOST:PORT/v1/realtime")
    require(isinstance(options.voice, str | None), "a Realtime server speaks in its own voices: name one")
    own, model = options.part("model", RealtimeOptions), {"model": options.model} if options.model else {}
    url = address(options.url or "", ("ws", "wss"), "/v1/realtime", model)
    voice = {"voice": str(options.voice)} if options.voice else {}
    remote = Remote(url, _key(url), _audio(own, voice, options.language))
    ours = own.turn_detection == "ours"
    require(ours or not options.end_of_turn, "--end-of-turn needs --part-option model.turn_detection=ours")

    def dialogue() -> RealtimeClient:
        return (OurTurns if ours else ServerTurns)(remote, own)

    dialogue().check()
    info = {**model, **voice, "url": public_address(options.url or ""), "turn_detection": own.turn_detection}
    detector = None if ours else load_detector()  # marks the end of speech, for a trace's latency
    return Engine(
        dialogue,
        RATE,
        detector=detector,
        capabilities=Capabilities(duplex=not ours, remote=True, speaks=True, tools=True),
        info=info,
    )


def _key(url: str) -> str:
    key = os.environ.get(KEY, "").strip()
    require(key.isascii() and key.isprintable(), f"{KEY} holds a character that no key has")
    require(not (key and urlsplit(url).username), f"give either {KEY} or a password in --url, not both")
    return key


def _audio(options: RealtimeOptions, voice: Json, language: str) -> Json:
    """The `audio` field of the protocol's session."""
    heard: Json = {"format": {"type": "audio/pcm", "rate": RATE}}
    spoken = heard | voice
    if options.transcription.lower() != "none":
        hint = (
            {"languages": [language]} if options.transcription.startswith(PLURAL) else {"language": language}
        )
        heard["transcription"] = {"model": options.transcription, **hint}
    if options.turn_detection == "ours":
        heard["turn_detection"] = None
    elif options.turn_detection != "server":
        pause = {} if options.silence is None else {"silence_duration_ms": round(options.silence * 1000)}
        heard["turn_detection"] = {"type": options.turn_detection, **pause}
    return {"input": heard, "output": spoken}
