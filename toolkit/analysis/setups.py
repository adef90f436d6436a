"""One combination of all the options, and how results show it."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from toolkit import languages
from toolkit.analysis.conditions import Conditions
from toolkit.analysis.manifest import Clip
from toolkit.generation.chat import Settings
from toolkit.models.options import EngineOptions
from toolkit.options import declared
from toolkit.redaction import public, public_address
from toolkit.turn_taking import TurnTaking

Flat = TypeVar("Flat", EngineOptions, TurnTaking, Conditions)


@dataclass(frozen=True)
class Setup:
    """All that decides how a conversation goes."""

    models: EngineOptions = field(default_factory=EngineOptions)
    settings: Settings = field(default_factory=Settings)
    turn_taking: TurnTaking = field(default_factory=TurnTaking)
    conditions: Conditions = field(default_factory=Conditions)

    def values(self) -> dict[str, Any]:
        """Every option by its flat name. That of a part is `role.name`."""
        flat = vars(self.models) | self.settings.flat() | vars(self.turn_taking) | vars(self.conditions)
        return {name: flat[name] for name in OPTIONS} | dict(self.models.part_options)

    def updated(self, values: Mapping[str, Any]) -> Setup:
        def changed(owner: Flat) -> Flat:
            return replace(owner, **{n: v for n, v in values.items() if n in vars(owner)})

        parts: Any = dict(self.models.part_options) | {n: v for n, v in values.items() if "." in n}
        return Setup(
            replace(changed(self.models), part_options=parts),
            self.settings.updated({n: v for n, v in values.items() if n in declared(Settings)}),
            changed(self.turn_taking),
            changed(self.conditions),
        )

    def language(self, clip: Clip, *detected: str | None) -> str:
        """The code of the language that a clip is spoken and scored in."""
        found = (languages.find(name) for name in (clip.language, self.models.language, *detected) if name)
        return next((language.code for language in found if language), "en")

    def types(self, clip: Clip) -> bool:
        return clip.typed or self.conditions.typed


OPTIONS = {name: option for name, option in declared(Setup).items() if name != "part_options"}


class Point(NamedTuple):
    """One combination of a grid's values."""

    values: dict[str, Any]  # as `shown`
    setup: Setup

    @property
    def engine(self) -> dict[str, Any]:
        """Those of its values that decide which models are loaded."""
        return {name: value for name, value in self.values.items() if loads_models(name)}


def loads_models(name: str) -> bool:
    return "." in name or name in declared(EngineOptions)


def shown(name: str, value: Any) -> Any:
    """An option's value as results hold it: without secrets, and an object as the name of its class."""
    if isinstance(value, str) and name in OPTIONS and OPTIONS[name].secret:
        return value and public_address(value)
    return public(_plain(value), name) if loads_models(name) else _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, str | os.PathLike):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"


def label(values: Mapping[str, Any]) -> str:
    """The name of one point of a grid, such as `draft=true top_k=5`."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) and value.split() == [value] else json.dumps(value)

    return " ".join(f"{name}={text(values[name])}" for name in sorted(values)) or "bench"


def numbered(name: str, values: Iterable[Any]) -> list[tuple[str, Any, Any]]:
    """Each of an option's values after its name and how it is shown, with a number if another looks alike."""
    counts: Counter[str] = Counter()
    axis = []
    for value in values:
        counts[key := label({name: (seen := shown(name, value))})] += 1
        axis.append((name, seen if counts[key] == 1 else f"{seen}({counts[key]})", value))
    return axis
