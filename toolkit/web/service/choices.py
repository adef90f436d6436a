"""The settings that a caller may choose, in a query or an event."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from toolkit.errors import require
from toolkit.generation.chat import Settings
from toolkit.options import declared, option
from toolkit.turn_taking import TurnTaking

MOSHI_NAMES = {
    "text_temperature": "temperature",
    "text_topk": "top_k",
    "text_seed": "seed",
    "repetition_penalty_context": "repetition_window",
}


@dataclass(frozen=True)
class Choices:
    settings: Settings
    turn_taking: TurnTaking
    voice: str | None = option(None, "One of the voices that the server offers.", socket=True)

    def updated(self, values: Mapping[str, Any]) -> Choices:
        """A copy with all of the changes, or an `InputError`."""
        changes = {name: checked(name, value) for name, value in values.items()}
        voice = changes.pop("voice", self.voice)
        turns = {name: changes.pop(name) for name in asdict(self.turn_taking) if name in changes}
        return Choices(self.settings.updated(changes), replace(self.turn_taking, **turns), voice)

    def from_query(self, query: Mapping[str, str]) -> Choices:
        """Parameters that are not settings are ignored."""
        values = {ours: query[theirs] for theirs, ours in MOSHI_NAMES.items() if query.get(theirs)}
        if values.get("repetition_window") == "0":  # Moshi's way to say that nothing is penalised
            query = {**query, "repetition_penalty": "1"}
            del values["repetition_window"]
        if values.get("seed") == "-1":
            del values["seed"]
        values |= {name: query[name] for name in OFFERED if name in query}
        return self.updated(values)

    def as_dict(self) -> dict[str, Any]:
        values = {**self.settings.flat(), **asdict(self.turn_taking), "voice": self.voice}
        return {name: values[name] for name in OFFERED}


OFFERED = {name: own for name, own in declared(Choices).items() if own.socket}


def checked(name: str, value: Any) -> Any:
    require(name in OFFERED, f"there is no setting {name!r:.40}")
    own = OFFERED[name]
    require(name != "voice" or value is not None, "voice must be a string, not None")
    value = own.convert(value)
    if own.range and value is not None:
        require(value <= own.range[1], f"{name} must be at most {own.range[1]} here, not {value}")
    return value
