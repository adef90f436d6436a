"""Puts models together into an engine."""

from __future__ import annotations

import logging
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

from toolkit.bridge import TextStreamBridge
from toolkit.engine import Engine, Synthesiser, Voice
from toolkit.errors import InputError, ToolkitError, require
from toolkit.generation.chat import Settings
from toolkit.models.asr import loading as recognisers
from toolkit.models.families import FAMILIES, check_options
from toolkit.models.hub import fetch
from toolkit.models.llm import loading as repliers
from toolkit.models.options import DEFAULT_ENGINE, EngineOptions
from toolkit.models.parts import is_own
from toolkit.models.tts import loading as voices
from toolkit.models.turn import loading as judges
from toolkit.models.turn.silero import load_detector
from toolkit.parts.cascade import Cascade
from toolkit.session import StreamingSession

PRESETS = {  # the recogniser and the chat model; the voice goes by the language
    "fast": ("openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "balanced": ("openai/whisper-base", "ibm-granite/granite-4.0-350m"),
    "quality": ("openai/whisper-small", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
}
log = logging.getLogger(__name__)


def load_engine(engine: str | EngineOptions = DEFAULT_ENGINE, **options: Any) -> Engine:
    """Load a preset of the cascade or a native family. Keywords are the fields of `EngineOptions`."""
    chosen = _options(engine, options)
    check_options(chosen)
    tools = repliers.load_tools(chosen.tools)
    if chosen.engine in PRESETS:
        loaded = _cascade(chosen)
    else:
        loaded = import_module(f"toolkit.models.{FAMILIES[chosen.engine].module}").load(chosen)
    if not loaded.capabilities.duplex:
        judge, info = judges.load(chosen.end_of_turn, chosen, loaded.info.get("asr", ""))
        loaded = replace(loaded, detector=load_detector(), end_of_turn=judge, info={**loaded.info, **info})
        if loaded.codec is None and not loaded.capabilities.speaks and chosen.voice != "none":
            voice = load_voice(chosen, warm=False)
            loaded = replace(loaded, voice=voice, info={**loaded.info, **voice.info})
    else:
        judged = chosen.end_of_turn or chosen.part_values("end_of_turn")
        require(not judged, f"--engine {chosen.engine} takes its own turns, and no --end-of-turn")
    if chosen.warm and not (loaded.capabilities.duplex or loaded.capabilities.speaks):
        _warm(loaded, chosen)
    capabilities = replace(loaded.capabilities, parallel=_is_thread_safe(chosen, loaded))
    return replace(
        loaded,
        capabilities=capabilities,
        info={"engine": chosen.engine, **loaded.info},
        tools=tools,
        options=chosen,
    )


def load_voice(voice: str | Synthesiser | Voice | EngineOptions | None = None, **options: Any) -> Voice:
    """Load a voice on its own."""
    chosen = _options(voice if isinstance(voice, EngineOptions) else EngineOptions(voice=voice), options)
    loaded = voices.load(chosen.voice, chosen)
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


def _cascade(options: EngineOptions) -> Engine:
    hears, answers = PRESETS[options.engine]
    asr, llm = options.asr or hears, options.llm or (None if options.llm_url else answers)
    if isinstance(llm, str) and not (options.llm_url or is_own(llm)):
        fetch(llm, ["config.json"])  # so that a wrong name is refused before any conversion
    with recognisers.converting(asr, options):
        model = repliers.load(llm, options)
    ears = recognisers.load(asr, options)
    return Engine(
        lambda: Cascade(ears.turns(), model.adapter()),
        capabilities=model.capabilities,
        info={**ears.info, **model.info},
        transcriber=ears.transcriber,
    )


def _is_thread_safe(options: EngineOptions, engine: Engine) -> bool:
    """That is known only of our own cascade on the CPU, without a native voice and its codec."""
    own = any(map(is_own, (options.asr, options.llm, options.voice, options.end_of_turn)))
    return options.engine in PRESETS and not own and not options.uses_torch() and "codec" not in engine.info


def _warm(engine: Engine, options: EngineOptions) -> None:
    """Take one short turn, on speech from the engine's own voice where it has one.

    A chat model that may cost money is not asked, and a fault in the user's own part is left to a real turn.
    """
    log.info("Warming up")
    own = is_own(options.asr) or is_own(options.voice)
    with (
        suppress(ToolkitError) if own else nullcontext(),
        StreamingSession(engine, Settings(max_new_tokens=4)) as session,
    ):
        if engine.voice:
            bridge = TextStreamBridge(engine.voice)
            for chunk in bridge.stream(["Hello there."]):
                session.feed_audio(chunk, bridge.rate)
        if not (engine.capabilities.remote or options.llm_url or is_own(options.llm)):
            list(session.generate("Hello."))
