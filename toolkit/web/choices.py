"""The settings that a caller may choose, in a query or an event, and their ranges."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from toolkit.errors import InputError, require
from toolkit.generation.chat import Settings
from toolkit.turn_taking import MAX_PATIENCE, TurnTaking

# Whole bounds mean a whole number. The upper ones keep any caller's model steps short.
RANGES: dict[str, tuple[float, float]] = {
    "temperature": (0.0, 100.0),
    "top_k": (0, 1_000_000),
    "top_p": (0.0, 1.0),
    "repetition_penalty": (0.01, 100.0),
    "repetition_window": (1, 1_000_000),
    "seed": (0, 2**64 - 1),
    "max_new_tokens": (1, 100_000),
    "first_phrase_words": (1, 100),
    "first_chunk_frames": (1, 512),
    "chunk_frames": (1, 512),
    "context_frames": (0, 64),
    "overlap_frames": (0, 64),
    "min_patience": (0.0, MAX_PATIENCE),
    "max_patience": (0.0, MAX_PATIENCE),
}
SWITCHES = ("history", "prefill", "by_meaning", "speculate", "hurry", "barge_in", "push_to_talk")
WORDS = ("system", "mode", "fade", "voice")
MOSHI_NAMES = {
    "text_temperature": "temperature",
    "text_topk": "top_k",
    "text_seed": "seed",
    "repetition_penalty_context": "repetition_window",
}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Choices:
    settings: Settings
    turn_taking: TurnTaking
    voice: str | None = None

    def updated(self, values: Mapping[str, Any]) -> Choices:
        """A copy with all of the changes, or an `InputError`."""
        changes = {name: _checked(name, value) for name, value in values.items()}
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
        values |= {name: query[name] for name in (*RANGES, *SWITCHES, *WORDS) if name in query}
        return self.updated({name: parse(name, text) for name, text in values.items()})

    def as_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = {**asdict(self.settings), **asdict(self.turn_taking), "voice": self.voice}
        values |= values["sampling"] | values["chunking"]
        return {name: values[name] for name in (*WORDS, *SWITCHES, *RANGES)}


def parse(name: str, text: str) -> Any:
    """A query's text as the setting's type, or unchanged if it is not one."""
    if name in SWITCHES:
        return TRUTH.get(text.lower(), text)
    try:
        return type(RANGES[name][0])(text) if name in RANGES else text
    except ValueError:
        return text


def _checked(name: str, value: Any) -> Any:
    if name in RANGES:
        low, high = RANGES[name]
        whole = isinstance(low, int)
        valid = type(value) in ((int,) if whole else (int, float)) and low <= value <= high
        wanted = f"a {'whole ' * whole}number from {low} to {high}"
    elif name in SWITCHES:
        valid, wanted = isinstance(value, bool), "true or false"
    elif name in WORDS:
        valid, wanted = isinstance(value, str), "a string"
    else:
        raise InputError(f"there is no setting {name!r:.40}")
    require(valid, f"{name} must be {wanted}, not {value!r:.40}")
    return value
