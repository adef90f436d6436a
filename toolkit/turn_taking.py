"""When to answer."""

from __future__ import annotations

from dataclasses import dataclass

from toolkit.errors import require

MAX_PATIENCE = 3.0  # seconds


@dataclass(frozen=True)
class TurnTaking:
    """Times are in seconds. A pause ends the turn sooner the more finished its words seem."""

    min_patience: float = 0.25  # the pause that ends a turn that is plainly finished
    max_patience: float = 0.9  # and one that plainly is not
    by_meaning: bool = True  # False waits halfway between the two, whatever was said
    speculate: bool = True  # prepare the reply from the first moment of silence
    barge_in: bool = True  # speech stops a reply
    push_to_talk: bool = False  # turns are marked by `start_turn` and `end_turn` alone
    pre_roll: float = 0.5  # audio kept from before speech was detected
    lead: float = 4.0  # how far synthesis may run ahead of the player
    max_turn: float = 180.0  # a turn this long is closed without waiting for a pause
    hurry: bool = True  # end a phrase early when the player would otherwise run dry

    def __post_init__(self) -> None:
        require(
            0 <= self.min_patience <= self.max_patience <= MAX_PATIENCE,
            f"patience needs 0 <= min_patience <= max_patience <= {MAX_PATIENCE} s, "
            f"not {self.min_patience} and {self.max_patience}",
        )
        require(0 <= self.pre_roll <= 2, f"pre_roll must be from 0 to 2 s, not {self.pre_roll}")
        require(self.lead > 0, f"lead must be above 0, not {self.lead}")
        require(
            0 < self.max_turn <= 1800, f"max_turn must be above 0 and at most 1800 s, not {self.max_turn}"
        )

    def patience(self, finished: float | None) -> float:
        """The pause to wait for, given a `Verdict`, or None from a model that gives none."""
        doubt = 1 - finished if self.by_meaning and finished is not None else 0.5
        return self.min_patience + doubt * (self.max_patience - self.min_patience)
