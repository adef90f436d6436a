"""Loads the part that speaks, and tells it how to read."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from toolkit import languages
from toolkit.engine import SynthesisStream, Voice
from toolkit.errors import InputError, ModelError, require
from toolkit.languages import AUTO, Language
from toolkit.models.hub import fetch, loading, read_json
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.parts import describe, find, resolve
from toolkit.models.tts.pace import Pace
from toolkit.options import Options, declared, filled, option
from toolkit.parts.speaking import PlainVoice
from toolkit.streams.decoder import Codec
from toolkit.text.spoken.form import SpokenForm

ENGLISH = languages.language("en")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadingOptions(Options):
    """The part options that every voice has."""

    spoken_form: bool = option(True, "Read numbers, dates, units and signs as words.")
    normaliser: str | Callable[[str], str] | None = option(None, "A module:function that does so instead.")
    pronunciations: str | Mapping[str, str] | None = option(None, "A YAML or JSON file: written to spoken.")


def load(given: Any, options: EngineOptions) -> Voice:
    """None is the default voice of `options.language`."""
    if given is not None:
        return _load(given, options)
    if options.language == AUTO:
        return VoicesByLanguage(options)
    return _default(languages.language(options.language), options)


def spoken_form(options: EngineOptions, language: str, scripts: str | None) -> SpokenForm:
    """How `options` ask a voice to read."""
    values = {name: v for name, v in options.part_values("voice").items() if name in declared(ReadingOptions)}
    chosen = filled(ReadingOptions, values, "voice.")
    require(chosen.spoken_form or not chosen.normaliser, "voice.normaliser needs voice.spoken_form to be on")
    rules: Any = chosen.normaliser or chosen.spoken_form
    if isinstance(rules, str):
        with loading(rules):
            rules = find(rules)
    require(callable(rules) or not chosen.normaliser, "voice.normaliser must be a function from text to text")
    form = SpokenForm(language, rules, _pronunciations(chosen.pronunciations or {}), scripts)
    form.say("")  # so that the first reply need not compile the rules
    return form


class VoicesByLanguage:
    """Each language's default voice, loaded when someone first speaks it. The usual one is English."""

    def __init__(self, options: EngineOptions) -> None:
        self._options, self._loading = options, threading.Lock()
        first = _default(ENGLISH, options)
        self.codec, self.info, self.speaker = first.codec, first.info, first.speaker
        self._voices = {ENGLISH.code: first}

    def voice_for(self, language: str | None) -> Voice:
        known = languages.language(language) if language else ENGLISH
        if known.code not in self._voices:
            with self._loading:
                self._voices[known.code] = self._voices.get(known.code) or _default(known, self._options)
        return self._voices[known.code]


@dataclass(frozen=True)
class _Streaming:
    """A user's own streaming voice, with what the toolkit adds to it."""

    codec: Codec
    info: Mapping[str, str]
    speaker: Callable[[], SynthesisStream]
    spoken_form: SpokenForm


def _default(language: Language, options: EngineOptions) -> Voice:
    remedy = f"give --voice {_another(language)}"
    if options.language == AUTO:
        remedy += ", or set --language if the speaker's was misheard"
    if not language.voice:
        raise ModelError(f"there is no default voice for {language.name}; {remedy}")
    try:
        return _load(language.voice, replace(options, language=language.code))
    except ModelError as error:
        raise ModelError(
            f"cannot load {language.voice}, the voice for {language.name}: {str(error).rstrip('.')}. "
            f"If that cannot be mended, {remedy}"
        ) from error


def _load(given: Any, options: EngineOptions) -> Voice:
    wanted = options.language
    spoken_form(options, ENGLISH.code, None)  # so that a wrong option is reported before anything slow
    own = [
        pair
        for pair in options.part_options
        if pair[0].removeprefix("voice.") not in declared(ReadingOptions)
    ]
    rest = replace(options, part_options=tuple(own))
    unused = [] if isinstance(given, str) else list(rest.part_values("voice"))
    require(not unused, f"a voice given as an object takes no part option voice.{', voice.'.join(unused)}")
    part = resolve("voice", given, rest, _by_name)
    info = describe("voice", given, part)
    if hasattr(part, "speaker") and hasattr(part, "codec"):
        voice = part
    else:
        require(
            callable(getattr(part, "synthesise", None)) and not isinstance(part, type),
            f"the voice {info['voice']} must be an object with a `rate` and a method `synthesise(text)`",
        )
        voice = PlainVoice(part, info)
    if not (own_language := getattr(voice, "language", None)):
        return _reading(voice, spoken_form(options, wanted, None), info)
    known = languages.find(own_language)
    _check_language(info["voice"], known.name if known else own_language, wanted)
    code, scripts = (known.code, known.script) if known else (own_language, None)
    return _reading(voice, spoken_form(options, code, scripts), info)


def _reading(voice: Any, form: SpokenForm, info: Mapping[str, str] | None = None) -> Voice:
    """A copy of `voice` that reads by `form`. The weights are shared."""
    if not hasattr(voice, "reading"):
        return _Streaming(voice.codec, info or voice.info, voice.speaker, form)
    reading: Voice = voice.reading(form)
    return reading


def _check_language(name: str, speaks: str, wanted: str) -> None:
    """English is only the default, so a voice of another language may be chosen without saying which."""
    if wanted == AUTO:
        log.warning("The voice %s speaks only %s; without --voice, each language gets its own", name, speaks)
    elif (language := languages.language(wanted)).name != speaks:
        remedy = f"--voice {language.voice} can" if language.voice else f"give --voice {_another(language)}"
        require(language is ENGLISH, f"the voice {name} speaks {speaks}, not {language.name}; {remedy}")
        log.warning("The voice %s speaks %s; --language sets the rest of the engine to match", name, speaks)


def _another(language: Language) -> str:
    return f"a model that speaks {language.name}: a Piper .onnx file, one of facebook/mms-tts-*, or your own"


def _by_name(name: str, options: EngineOptions) -> Any:
    kind = _model_type(name)
    if kind == "moss_tts_realtime":
        options.part("voice", NoOptions)
        return import_module("toolkit.models.moss.voice").load(replace(options, voice=name))
    require(not options.reference_voice, f"the voice {name} cannot clone a reference voice")
    if kind == "vits":
        return import_module("toolkit.models.tts.vits").Vits(name, options)
    if kind == "style_text_to_speech_2":
        from toolkit.models.tts.kokoro import Kokoro, KokoroOptions

        chosen = options.part("voice", KokoroOptions)
        if name.startswith("kokoro:"):
            return Kokoro(name.removeprefix("kokoro:"), chosen)
        return Kokoro("af_heart", replace(chosen, model=name))
    if kind:
        raise ModelError(f"{name} is a {kind} model; a voice is Piper, Kokoro, VITS, MOSS or module:factory")
    from toolkit.models.tts.piper.voice import PiperVoice

    return PiperVoice(name, options.part("voice", Pace).speed)


def _model_type(name: str) -> str | None:
    """None for Piper, whose voices have no such config."""
    if name.startswith("kokoro:"):
        return "style_text_to_speech_2"
    if ("/" not in name and not Path(name).is_dir()) or name.endswith(".onnx"):
        return None
    config = fetch(name, ["*.json"]) / "config.json"
    return read_json(config).get("model_type") if config.exists() else None


def _pronunciations(given: Any) -> dict[str, str]:
    """From a mapping, or from a file of one."""
    table = given
    if not isinstance(given, Mapping):
        try:
            table = yaml.load(Path(given).expanduser().read_bytes(), yaml.BaseLoader) or {}
        except (OSError, yaml.YAMLError) as error:
            raise InputError(
                f"cannot read the pronunciations in {given}: {' '.join(str(error).split())}"
            ) from error
    valid = isinstance(table, Mapping) and all(isinstance(s, str) for pair in table.items() for s in pair)
    require(valid and all(map(str.strip, table)), "pronunciations map text to text, as in `Siobhan: Shivawn`")
    return {" ".join(written.split()): spoken for written, spoken in table.items()}
