"""What all connections share."""

from __future__ import annotations

import threading
from dataclasses import replace
from pathlib import Path

from toolkit.engine import Engine, Voice
from toolkit.errors import StateError, require
from toolkit.generation.chat import Settings
from toolkit.turn_taking import TurnTaking
from toolkit.web.choices import Choices
from toolkit.web.gate import Gate
from toolkit.web.options import ServerOptions
from toolkit.web.recordings import Recordings

LOADING = "the models are still loading; try again in a moment"


class Service:
    """The engine once it has loaded, and the settings that a conversation starts with."""

    def __init__(self, options: ServerOptions, settings: Settings, turn_taking: TurnTaking) -> None:
        self.options, self.settings, self.turn_taking = options, settings, turn_taking
        self.gate, self.recordings = Gate(), Recordings()
        self._engine: Engine | None = None
        self._voices: dict[str, Voice] = {}
        self._loading = threading.Lock()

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
        if engine.voice:
            self._voices[label(engine.info.get("voice", "default"))] = engine.voice
        self._engine = engine

    @property
    def voices(self) -> list[str]:
        """The names that a caller may choose from, the engine's own first."""
        offered = [*self._voices][:1] + [label(name) for name in self.options.voices]
        return list(dict.fromkeys(offered)) if self.engine.voice else []

    @property
    def choices(self) -> Choices:
        return Choices(self.settings, self.turn_taking, next(iter(self.voices), None))

    def voice(self, name: object) -> Voice:
        """An offered voice. A caller's word is only ever compared with the list, never opened."""
        choices = ", ".join(self.voices) or "none, with this engine"
        require(name in self.voices, f"there is no voice {name!r:.60}; the choices are {choices}")
        if (chosen := str(name)) not in self._voices:
            from toolkit.models.loading import load_voice

            source = next(voice for voice in self.options.voices if label(voice) == chosen)
            with self._loading:
                self._voices[chosen] = self._voices.get(chosen) or load_voice(source)
        return self._voices[chosen]

    def engine_with(self, voice: str | None) -> Engine:
        if voice in (None, self.choices.voice):
            return self.engine
        chosen = self.voice(voice)
        return replace(self.engine, voice=chosen, info={**self.engine.info, **chosen.info})


def label(name: str) -> str:
    """A model's name without its owner or its folder."""
    return Path(name).name.removesuffix(".onnx")
