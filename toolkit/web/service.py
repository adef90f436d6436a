"""What all connections share."""

from __future__ import annotations

import threading
from dataclasses import replace
from pathlib import Path

from toolkit.engine import Engine, Voice
from toolkit.errors import StateError, require
from toolkit.generation.chat import Settings
from toolkit.turn_taking import TurnTaking
from toolkit.web.gate import Gate
from toolkit.web.options import ServerOptions


class Service:
    """The engine once it has loaded, and the settings that a conversation starts with."""

    def __init__(self, options: ServerOptions, settings: Settings, turn_taking: TurnTaking) -> None:
        self.options, self.settings, self.turn_taking = options, settings, turn_taking
        self.gate = Gate()
        self._engine: Engine | None = None
        self._voices: dict[str, Voice] = {}
        self._loading = threading.Lock()

    @property
    def ready(self) -> bool:
        return self._engine is not None

    @property
    def engine(self) -> Engine:
        if self._engine is None:
            raise StateError("the models are still loading; try again in a moment")
        return self._engine

    def open(self, engine: Engine) -> None:
        """Begin to take callers."""
        if engine.voice:
            self._voices[_label(engine.info.get("voice", "default"))] = engine.voice
        self._engine = engine

    @property
    def voices(self) -> list[str]:
        """The names that a caller may choose from, the engine's own first."""
        offered = [*self._voices][:1] + [_label(name) for name in self.options.voices]
        return list(dict.fromkeys(offered)) if self.engine.voice else []

    def voice(self, name: object) -> Voice:
        """An offered voice. A caller's word is only ever compared with the list, never opened."""
        choices = ", ".join(self.voices) or "none, with this engine"
        require(name in self.voices, f"there is no voice {name!r:.60}; the choices are {choices}")
        if (label := str(name)) not in self._voices:
            from toolkit.models.loading import load_voice

            with self._loading:
                if label not in self._voices:
                    self._voices[label] = load_voice(
                        next(v for v in self.options.voices if _label(v) == label)
                    )
        return self._voices[label]

    def engine_with(self, voice: str | None) -> Engine:
        if voice is None:
            return self.engine
        return replace(self.engine, voice=self.voice(voice), info={**self.engine.info, "voice": voice})


def _label(name: str) -> str:
    return Path(name).name.removesuffix(".onnx")
