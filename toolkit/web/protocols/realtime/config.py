"""The protocol's session object, as our own settings."""

from __future__ import annotations

from dataclasses import dataclass, replace

from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.turn_taking import MAX_PATIENCE, TurnTaking
from toolkit.web.protocols.realtime.tools import NO_TOOLS, Toolbox
from toolkit.web.protocols.sound import MAX_RATE, MIN_RATE
from toolkit.web.service.choices import OFFERED
from toolkit.wire import g711
from toolkit.wire.realtime import G711, PCM, RATE, Json, field, optional

OPENAI_VOICES = ("alloy", "ash", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse")
MAX_TOKENS = int(max(OFFERED["max_new_tokens"].range or ()))
LEAD = 60.0  # seconds; these clients queue audio, and expect it faster than it plays
SILENCE_MS = 500  # that ends a turn with server_vad, by the protocol's default
OLDER_FORMATS = {"pcm16": PCM, "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
BETA_FIELDS = ("modalities", "voice", "turn_detection", "input_audio_format", "input_audio_transcription")
OUR_EVENTS = "toolkit.*"  # in a session's `include`, or the query's


@dataclass(frozen=True)
class Format:
    encoding: str = PCM
    rate: int = RATE

    def describe(self) -> Json:
        return {"type": self.encoding, **({"rate": self.rate} if self.encoding == PCM else {})}


@dataclass(frozen=True)
class Config:
    settings: Settings
    detection: TurnTaking  # applies unless `manual`
    manual: bool = False
    input: Format = Format()
    output: Format = Format()
    voice: str | None = None
    toolbox: Toolbox = NO_TOOLS
    our_events: bool = False

    @property
    def turn_taking(self) -> TurnTaking:
        if self.manual:
            return replace(self.detection, push_to_talk=True, pre_roll=0.0, lead=LEAD, max_turn=1800.0)
        return replace(self.detection, push_to_talk=False, lead=LEAD)

    def updated(self, session: Json, defaults: TurnTaking) -> Config:
        """A copy with all of a `session.update`, or an `InputError`. Unknown fields are ignored."""
        refuse(session, "session", ("prompt", "ref_audio", "ref_audio_path"))
        require(session.get("type") in (None, "realtime"), "session.type must be realtime")
        voice = optional(session, "audio.output.voice", str)
        include = optional(session, "include", list)
        config = replace(
            self,
            settings=_settings(self.settings, session),
            input=_format(session, "input", self.input),
            output=_format(session, "output", self.output),
            toolbox=self.toolbox.updated(session),
            our_events=self.our_events if include is None else OUR_EVENTS in include,
            voice=self.voice if voice is None or voice in OPENAI_VOICES else voice,
        )
        for holder in (optional(session, "audio.input", dict) or {}, session):  # or its older place
            if "turn_detection" in holder:
                asked = optional(holder, "turn_detection", dict)
                detection = config.detection if asked is None else _detection(asked, defaults)
                return replace(config, manual=asked is None, detection=detection)
        return config

    def describe(self) -> Json:
        detection: Json = {"type": "semantic_vad", "eagerness": "auto"}
        if not self.detection.by_meaning:
            detection = {
                "type": "server_vad",
                "silence_duration_ms": round(self.detection.patience(None) * 1000),
            }
        detection |= {"create_response": True, "interrupt_response": self.detection.barge_in}
        limit = self.settings.max_new_tokens
        return {
            "type": "realtime",
            "object": "realtime.session",
            "instructions": self.settings.system,
            "output_modalities": ["text" if self.settings.mode == "text" else "audio"],
            "max_output_tokens": "inf" if limit == MAX_TOKENS else limit,
            **self.toolbox.describe(),
            "audio": {
                "input": {
                    "format": self.input.describe(),
                    "turn_detection": None if self.manual else detection,
                },
                "output": {"format": self.output.describe(), "voice": self.voice},
            },
        }


def opening(settings: Settings, limit: int | None, duplex: bool) -> Settings:
    """The server's settings, with the protocol's default of no limit unless the server was given one."""
    chosen = duplex or settings.max_new_tokens != Settings().max_new_tokens
    limit = limit or (settings.max_new_tokens if chosen else MAX_TOKENS)
    return replace(settings, mode="text" if settings.mode == "text" else "both", max_new_tokens=limit)


def is_beta(session: Json) -> bool:
    return "type" not in session and any(name in session for name in BETA_FIELDS)


def refuse(values: Json, owner: str, names: tuple[str, ...]) -> None:
    """For fields that cannot be ignored without misleading the caller."""
    for name in names:
        require(not values.get(name), f"{owner}.{name} is not supported by this server")


def wants_audio(values: Json) -> bool | None:
    """What a session or a response asks for, if anything."""
    if not (kinds := optional(values, "output_modalities", list) or optional(values, "modalities", list)):
        return None
    require(all(kind in ("text", "audio") for kind in kinds), "output_modalities may hold text and audio")
    return "audio" in kinds


def token_limit(values: Json) -> int | None:
    unlimited = values.get("max_output_tokens") == "inf"
    tokens = MAX_TOKENS if unlimited else optional(values, "max_output_tokens", int)
    require(
        tokens is None or 1 <= tokens <= MAX_TOKENS,
        f'max_output_tokens must be from 1 to {MAX_TOKENS}, or "inf"',
    )
    return tokens


def _settings(settings: Settings, session: Json) -> Settings:
    if (system := optional(session, "instructions", str)) is not None:
        settings = replace(settings, system=system)
    if (audio := wants_audio(session)) is not None:
        settings = replace(settings, mode="both" if audio else "text")
    return replace(settings, max_new_tokens=token_limit(session) or settings.max_new_tokens)


def _format(session: Json, side: str, old: Format) -> Format:
    kind = optional(session, f"audio.{side}.format.type", str) or optional(
        session, f"{side}_audio_format", str
    )
    encoding = OLDER_FORMATS.get(kind, kind) if kind else old.encoding
    known = [PCM, *G711]
    require(encoding in known, f"the {side} format is one of {', '.join(known)}, not {kind!r:.40}")
    rate = optional(session, f"audio.{side}.format.rate", int)
    if encoding in G711:
        require(rate in (None, g711.RATE), f"the {side} rate must be {g711.RATE} for {encoding}")
        return Format(encoding, g711.RATE)
    require(
        rate is None or MIN_RATE <= rate <= MAX_RATE, f"the {side} rate must be from {MIN_RATE} to {MAX_RATE}"
    )
    return Format(PCM, rate or (old.rate if old.encoding == PCM else RATE))


def _detection(asked: Json, defaults: TurnTaking) -> TurnTaking:
    creates = optional(asked, "create_response", bool) is not False
    require(
        creates, "create_response cannot be false; set turn_detection to null and commit the audio yourself"
    )
    detection = replace(defaults, barge_in=optional(asked, "interrupt_response", bool) is not False)
    if (kind := field(asked, "type", str)) == "semantic_vad":
        return replace(detection, by_meaning=True)
    if kind != "server_vad":
        raise InputError(f"turn_detection.type is server_vad or semantic_vad, not {kind!r:.40}")
    pause = optional(asked, "silence_duration_ms", int)
    pause, most = SILENCE_MS if pause is None else pause, round(MAX_PATIENCE * 1000)
    require(0 <= pause <= most, f"silence_duration_ms must be from 0 to {most}")
    return replace(detection, by_meaning=False, min_patience=pause / 1000, max_patience=pause / 1000)
