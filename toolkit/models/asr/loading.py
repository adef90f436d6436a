"""Loads the part that hears."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from huggingface_hub import metadata_load

from toolkit.engine import Recogniser
from toolkit.errors import ModelError, require
from toolkit.languages import AUTO, find, language
from toolkit.models.asr.whisper.passes import graphs
from toolkit.models.hub import fetch, fetch_checkpoint, loading, read_json, revision
from toolkit.models.options import EngineOptions, NoOptions
from toolkit.models.parts import describe, is_own, resolve
from toolkit.models.turn.silero import load_detector
from toolkit.parts.hearing import StreamingRecogniser

MULTILINGUAL, CANTONESE = "openai/whisper-base", "openai/whisper-large-v3"
log = logging.getLogger(__name__)


def load(given: Any, options: EngineOptions | None = None) -> StreamingRecogniser:
    """A recogniser, given as an object, a name or `module:factory`, on the adapter that makes it stream."""
    options = options or EngineOptions()
    part = resolve("asr", given, options, _by_name)
    hearing = StreamingRecogniser(part, load_detector(), options.language, describe("asr", given, part))
    _check_language(hearing.name, getattr(part, "languages", None), options.language)
    return hearing


@contextmanager
def converting(given: Any, options: EngineOptions) -> Iterator[None]:
    """Convert a Whisper, if that is still to do, beside the body. Any failure is left to `load`."""
    with ThreadPoolExecutor(1) as pool:
        if not is_own(given) and not options.uses_torch():
            folder, is_whisper = _checkpoint(name := os.fspath(given), options)
            if is_whisper:
                pool.submit(graphs, name, folder)
        yield


def _checkpoint(name: str, options: EngineOptions) -> tuple[Path, bool]:
    """Its folder, and whether it is a Whisper."""
    folder = fetch_checkpoint(name, options.trust_remote_code)
    return folder, read_json(folder / "config.json").get("model_type") == "whisper"


def _by_name(name: str, options: EngineOptions) -> Recogniser:
    folder, is_whisper = _checkpoint(name, options)
    with loading(name):
        if is_whisper:
            part = import_module("toolkit.models.asr.whisper.loading").load(name, folder, options)
        else:
            options.part("asr", NoOptions)
            require(options.backend != "int8", f"only Whisper runs in int8, not {name}; use --backend auto")
            part = import_module("toolkit.models.asr.checkpoints").load(name, folder, options)
        if not hasattr(part, "languages"):
            part.languages = _card_languages(name)
    part.info = {"asr_revision": revision(folder), **getattr(part, "info", {})}
    recogniser: Recogniser = part
    return recogniser


def _card_languages(name: str) -> list[str] | None:
    """The codes that a checkpoint's model card lists, if it has one that we understand."""
    try:
        listed = (metadata_load(fetch(name, ["README.md"]) / "README.md") or {}).get("language") or []
    except (ModelError, OSError, ValueError):
        return None
    known = [find(str(code)) for code in ([listed] if isinstance(listed, str) else listed)]
    return [entry.code for entry in known if entry] if known and all(known) else None


def _check_language(name: str, known: Collection[str] | None, wanted: str) -> None:
    remedy = f"--asr {CANTONESE if wanted == 'yue' else MULTILINGUAL} can"
    if wanted == AUTO:
        require(AUTO in (known or ()), f"{name} cannot tell which language is spoken; {remedy}")
    elif known is not None:
        hears = ", ".join(list(known)[:8])
        require(wanted in known, f"{name} cannot hear {language(wanted).name} (it has {hears}); {remedy}")
    elif wanted != "en":
        log.warning("Assuming that %s hears %s, as it lists no `languages`", name, language(wanted).name)
