"""What all connections share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from toolkit.engine import Engine, Voice
from toolkit.errors import StateError, require
from toolkit.generation.chat import Settings
from toolkit.turn_taking import TurnTaking
from toolkit.web.options import ServerOptions
from toolkit.web.service.choices import Choices
from toolkit.web.service.logs import prepare
from toolkit.web.service.recordings import Recordings
from toolkit.web.service.scheduler import Scheduler
from toolkit.web.service.variants import Variants

LOADING = "the models are still loading; try again in a moment"


class Service:
    """The engine once it has loaded, and the settings that a conversation starts with."""

    def __init__(
        self,
        engine: Engine | None,
        options: ServerOptions,
        settings: Settings | None,
        turn_taking: TurnTaking | None,
    ) -> None:
        if options.log_dir:
            prepare(options.log_dir)
        self.options = options
        self.settings, self.turn_taking = settings or Settings(), turn_taking or TurnTaking()
        self.scheduler, self.recordings = Scheduler(), Recordings()
        # The part options that a caller may set, each with what turns the caller's text into a safe value.
        self.part_options: Mapping[str, Callable[[str], Any]] = {}
        self._engine: Engine | None = None
        self._sources: dict[str, str | None] = {}  # of the voices, by name; the engine's own has none
        if engine:
            self.open(engine)

    @property
    def ready(self) -> bool:
        return self._engine is not None

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise StateError(LOADING)
        return self._engine

    def open(self, engine: Engine) -> None:
        """Begin to take callers."""
        own = {label(engine.info.get("voice", "default")): None}
        offered = {label(source): source for source in self.options.voices}
        self._sources = {**own, **offered, **own} if engine.voice else {}
        self._variants = Variants(engine, len(offered))
        self.scheduler = Scheduler.of(engine, self.options.lanes)
        self._engine = engine

    @property
    def voices(self) -> list[str]:
        """The names that a caller may choose from, the engine's own first."""
        return list(self._sources)

    @property
    def choices(self) -> Choices:
        return Choices(self.settings, self.turn_taking, next(iter(self.voices), None))

    def voice(self, name: object, parts: Mapping[str, Any] | None = None) -> Voice:
        voice = self.engine_with(str(name), parts).voice
        assert voice is not None
        return voice

    def engine_with(self, voice: str | None, parts: Mapping[str, Any] | None = None) -> Engine:
        """This may load a model. A caller's word for a voice is only compared with the list, never opened."""
        choices = ", ".join(self.voices) or "none, with this engine"
        require(voice in (None, *self.voices), f"there is no voice {voice!r:.60}; the choices are {choices}")
        return self._variants.engine(self._sources.get(voice or ""), parts or {})

    def parts_in(self, query: Mapping[str, str]) -> dict[str, Any]:
        return {name: read(query[name]) for name, read in self.part_options.items() if name in query}


def label(name: str) -> str:
    """A model's name without its owner or its folder."""
    return Path(name).name.removesuffix(".onnx")
