"""Puts models together into an engine."""

from __future__ import annotations

import logging
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from toolkit.bridge import TextStreamBridge
from toolkit.engine import Engine, Voice
from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.models.hub import fetch, read_json
from toolkit.models.options import EngineOptions
from toolkit.models.silero import load_detector
from toolkit.session import StreamingSession

PRESETS = {
    "fast": ("openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct", "en_US-ljspeech-medium"),
    "quality": ("openai/whisper-small", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "en_US-ljspeech-medium"),
}
FAMILIES = {  # each module has `load(options) -> Engine`
    "gemma": "gemma.engine",
    "lfm3": "lfm3.engine",
    "moshi": "moshi.engine",
    "moshi-remote": "remote.moshi",
    "minicpm": "remote.minicpm",
}
log = logging.getLogger(__name__)


def load_engine(engine: str | EngineOptions = "fast", **options: Any) -> Engine:
    """Load a preset of the cascade or a native family. Keywords are the fields of `EngineOptions`."""
    chosen = _options(engine, options)
    if chosen.engine in PRESETS:
        loaded = _cascade(chosen)
    else:
        loaded = import_module(f"toolkit.models.{FAMILIES[chosen.engine]}").load(chosen)
    if not loaded.duplex:
        loaded = replace(loaded, detector=load_detector())
        if loaded.codec is None:
            voice = load_voice(chosen, warm=False)
            loaded = replace(loaded, voice=voice, info={**loaded.info, **voice.info})
    loaded = replace(loaded, info={"engine": chosen.engine, **loaded.info})
    if chosen.warm and not loaded.duplex:
        _warm(loaded)
    return loaded


def load_voice(voice: str | EngineOptions | None = None, **options: Any) -> Voice:
    """Load a Piper voice or a MOSS-TTS-Realtime checkpoint on its own."""
    chosen = _options(voice if isinstance(voice, EngineOptions) else EngineOptions(voice=voice), options)
    name = chosen.voice or PRESETS.get(chosen.engine, PRESETS["fast"])[2]
    loaded: Voice
    if _is_moss(name):
        loaded = import_module("toolkit.models.moss.voice").load(chosen)
    else:
        from toolkit.models.piper.voice import PiperVoice

        require(not chosen.reference_voice, f"the Piper voice {name} cannot clone a reference voice")
        loaded = PiperVoice(name)
    if chosen.warm:
        next(TextStreamBridge(loaded).stream(["Hello there."]), None)
    return loaded


def _options(engine: str | EngineOptions, changes: dict[str, Any]) -> EngineOptions:
    try:
        options = replace(engine if isinstance(engine, EngineOptions) else EngineOptions(engine), **changes)
    except TypeError as error:
        raise InputError(f"unknown engine option among {', '.join(changes)}") from error
    names = [*PRESETS, *FAMILIES]
    require(options.engine in names, f"there is no engine {options.engine!r}; choose from {', '.join(names)}")
    return options


def _is_moss(name: str) -> bool:
    if ("/" not in name and not Path(name).is_dir()) or name.endswith(".onnx"):
        return False
    config = fetch(name, ["*.json"]) / "config.json"
    return config.exists() and read_json(config).get("model_type") == "moss_tts_realtime"


def _cascade(options: EngineOptions) -> Engine:
    from toolkit.models.cascade.dialogue import Cascade
    from toolkit.models.whisper.loading import load_whisper

    preset_asr, preset_llm, _ = PRESETS[options.engine]
    asr, llm = options.asr or preset_asr, options.llm or preset_llm
    if options.llm_url:
        model = import_module("toolkit.models.remote.chat_endpoint").load(options)
    else:
        fetch(llm)  # so that a wrong name is reported before anything slow
        from toolkit.models.cascade.chat_model import ChatModel

        model = ChatModel(llm, options)
    whisper = load_whisper(asr, options)
    return Engine(
        lambda: Cascade(whisper.transcriber, model.responder()),
        remote=bool(options.llm_url),
        info={"asr": asr, "asr_revision": whisper.revision, **model.info},
    )


def _warm(engine: Engine) -> None:
    """Take one short turn, on speech from the engine's own voice where it has one."""
    log.info("Warming up")
    with StreamingSession(engine, Settings(max_new_tokens=4)) as session:
        if engine.voice:
            bridge = TextStreamBridge(engine.voice)
            for chunk in bridge.stream(["Hello there."]):
                session.feed_audio(chunk, bridge.rate)
        if not engine.remote:
            list(session.generate("Hello."))
