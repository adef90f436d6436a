"""The adapter for an `EndOfTurn`: whatever it returns becomes a probability, or an error that names it."""

from __future__ import annotations

from dataclasses import dataclass

from toolkit.engine import EndOfTurn
from toolkit.errors import ModelError
from toolkit.events import Samples
from toolkit.streams.audio import to_array


@dataclass(frozen=True)
class CheckedJudge:
    part: EndOfTurn
    name: str

    def finished(self, samples: Samples, words: str) -> float:
        who = f"the end-of-turn judge {self.name}"
        try:
            given = self.part.finished(samples, words)
        except Exception as error:
            raise ModelError(f"{who} failed: {type(error).__name__}: {error}") from error
        wrong = ModelError(f"{who} returned {given!r:.60}, and not one number from 0 to 1")
        try:
            value = to_array(float(given) if isinstance(given, bool) else given).item()
            if 0 <= value <= 1:
                return float(value)
        except (TypeError, ValueError) as error:
            raise wrong from error
        raise wrong
