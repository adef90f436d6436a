"""The engine with another voice or other part options, loaded as the engine itself was."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from toolkit.engine import Engine, Voice
from toolkit.errors import require
from toolkit.models.options import EngineOptions

T = TypeVar("T")
SPARE = 3  # variants that stay loaded, beyond one for each offered voice


class Variants:
    def __init__(self, engine: Engine, offered: int) -> None:
        self._engine, self._room = engine, offered + SPARE
        self._options = engine.options if isinstance(engine.options, EngineOptions) else EngineOptions()
        self._loaded: dict[Hashable, Any] = {}
        self._loading = threading.Lock()

    def engine(self, voice: str | None, parts: Mapping[str, Any]) -> Engine:
        """`voice` is a source to load, or None for the engine's own. Other roles' options load it all."""
        from toolkit.models.loading import load_engine

        require(self._engine.options or not parts, "part options need an engine from load_engine")
        own_voice = {n: value for n, value in parts.items() if n.startswith("voice.") and self._engine.voice}
        others = {name: value for name, value in parts.items() if name not in own_voice}
        engine = self._engine
        if others:
            options = _with(self._options, others)
            engine = self._load(tuple(others.items()), lambda: load_engine(options))
        if voice or own_voice:
            chosen = self._voice(voice, own_voice)
            engine = replace(engine, voice=chosen, info={**engine.info, **chosen.info})
        return engine

    def _voice(self, source: str | None, parts: Mapping[str, Any]) -> Voice:
        from toolkit.models.loading import load_voice

        options = self._options
        if source:  # a reference and part options that were given for one voice may not suit another
            options = replace(options, voice=source, reference_voice=None, part_options=())
        return self._load((source, *parts.items()), lambda: load_voice(_with(options, parts)))

    def _load(self, key: Hashable, load: Callable[[], T]) -> T:
        found: T | None = self._loaded.get(key)
        if found is None:
            with self._loading:
                found = self._loaded[key] = self._loaded.get(key) or load()
                if len(self._loaded) > self._room:
                    del self._loaded[next(iter(self._loaded))]
        return found


def _with(options: EngineOptions, parts: Mapping[str, Any]) -> EngineOptions:
    return replace(options, part_options=(*options.part_options, *parts.items()))
